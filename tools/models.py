"""Takes training steps of a well-known architecture with random weights, in bfloat16 autocast with AdamW.

usage: models.py NAME [--steps N] [--images N] [--compile] [--fsdp] [--channels-last] [--small] [--debug-mode].
It runs on a GPU if there is one, and needs transformers, timm or torchvision. --fsdp shards it over torchrun's ranks.
--debug-mode hashes each tensor with torch's DebugMode.
"""

import argparse
import contextlib
import time

import torch
import torch.nn.functional as F

IMAGE_MODELS = {"resnet50": 224, "convnext_tiny": 224, "swin_tiny_patch4_window7_224": 224, "inception_v3": 299}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def tokens(batch, length):
    return torch.randint(3, 8000, (batch, length), device=DEVICE)


def of_images(name, options):
    import timm

    layout = torch.channels_last if options.channels_last else torch.contiguous_format
    batch, size = 2 if options.small else options.images, IMAGE_MODELS[name]
    images = torch.randn(batch, 3, size, size, device=DEVICE).to(memory_format=layout)
    labels = torch.randint(1000, (batch,), device=DEVICE)
    return timm.create_model(name).to(memory_format=layout), lambda model: F.cross_entropy(model(images), labels)


def of_text(name, options):
    import transformers as t

    batch, length, width = (2, 32, 128) if options.small else (4, 512, 1024)
    given = {"input_ids": (ids := tokens(batch, length)), "labels": ids}
    if name == "llama":
        sizes = {"hidden_size": width, "intermediate_size": 3 * width, "num_hidden_layers": 4}
        model = t.LlamaForCausalLM(t.LlamaConfig(**sizes, num_attention_heads=8, num_key_value_heads=4))
    elif name == "experts":
        sizes = {"hidden_size": width, "moe_intermediate_size": width // 2, "num_hidden_layers": 2, "vocab_size": 8000}
        model = t.Qwen3MoeForCausalLM(t.Qwen3MoeConfig(**sizes, num_experts=8, num_experts_per_tok=2))
    elif name == "bert":
        model = t.BertForMaskedLM(t.BertConfig(num_hidden_layers=2 if options.small else 12))
    elif name == "t5":
        model = t.T5ForConditionalGeneration(t.T5Config(decoder_start_token_id=0))
    else:
        model = t.WhisperForConditionalGeneration(t.WhisperConfig())
        given = {"input_features": torch.randn(batch, 80, 3000, device=DEVICE), "labels": tokens(batch, length // 4)}
    return model, lambda model: model(**given).loss


def of_boxes(name, options):
    import torchvision

    size = 128 if options.small else 640
    model = torchvision.models.get_model(name, weights_backbone=None, min_size=size, max_size=size)
    boxes = torch.tensor([[0.1, 0.1, 0.5, 0.6], [0.4, 0.3, 0.9, 0.8]], device=DEVICE) * size
    masks = torch.randint(2, (2, size, size), dtype=torch.uint8, device=DEVICE)
    target = {"boxes": boxes, "labels": torch.tensor([1, 2], device=DEVICE), "masks": masks}
    images = list(torch.rand(2, 3, size, size, device=DEVICE))
    return model, lambda model: sum(model(images, [target, target]).values())


def of_flex_attention(name, options):
    """A transformer block with a sliding window and ALiBi."""
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    length, heads, width = 256 if options.small else 2048, 8, 512
    window = create_block_mask(lambda b, h, q, k: (k <= q) & (q - k < length // 4), None, None, length, length, DEVICE)
    slopes, x = 0.5 ** torch.arange(1, heads + 1, device=DEVICE), torch.randn(4, length, width, device=DEVICE)

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.mix, self.out = torch.nn.Linear(width, 3 * width), torch.nn.Linear(width, width)

        def forward(self, x):
            given = self.mix(x).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
            y = flex_attention(*given, lambda score, b, h, q, k: score + slopes[h] * (k - q), window)
            return x + self.out(y.transpose(1, 2).flatten(2))

    return torch.nn.Sequential(Block(), Block()), lambda model: F.mse_loss(model(x), x.roll(1, 1))


def shard(model):
    from torch.distributed.fsdp import fully_shard

    torch.distributed.init_process_group("nccl" if DEVICE == "cuda" else "gloo")
    for part in (*model.model.layers, model):
        fully_shard(part)


MODELS = {
    **dict.fromkeys(("llama", "experts", "bert", "t5", "whisper"), of_text),
    **dict.fromkeys(IMAGE_MODELS, of_images),
    "maskrcnn_resnet50_fpn": of_boxes,
    "flex_attention": of_flex_attention,
}


@contextlib.contextmanager
def hashing():
    from torch.utils._debug_mode import DebugMode

    with DebugMode(), DebugMode.log_tensor_hashes():
        yield


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("name", choices=MODELS)
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--images", type=int, default=8)
    for flag in ("--compile", "--fsdp", "--channels-last", "--small", "--debug-mode"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    torch.manual_seed(0)
    model, loss_of = MODELS[options.name](options.name, options)
    model.to(DEVICE).train()
    if options.fsdp:
        shard(model)
    optimizer = torch.optim.AdamW(model.parameters())
    forward = torch.compile(model) if options.compile else model
    for _ in range(options.steps):
        start = time.perf_counter()
        with hashing() if options.debug_mode else contextlib.nullcontext():
            with torch.autocast(DEVICE, torch.bfloat16):
                loss = loss_of(forward)
            loss.backward()
            optimizer.step()
        optimizer.zero_grad()
        print(f"loss {loss.item():.6f}, step took {time.perf_counter() - start:.4f} s")


main()
