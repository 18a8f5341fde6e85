"""Takes training steps of a well-known architecture with random weights, in bfloat16 autocast with AdamW.

usage: models.py NAME [--steps N] [--images N] [--compile] [--channels-last] [--small] [--debug-mode].
It runs on a GPU if there is one, and needs transformers or timm.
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
    elif name == "t5":
        model = t.T5ForConditionalGeneration(t.T5Config(decoder_start_token_id=0))
    else:
        model = t.WhisperForConditionalGeneration(t.WhisperConfig())
        given = {"input_features": torch.randn(batch, 80, 3000, device=DEVICE), "labels": tokens(batch, length // 4)}
    return model, lambda model: model(**given).loss


@contextlib.contextmanager
def hashing():
    from torch.utils._debug_mode import DebugMode

    with DebugMode(), DebugMode.log_tensor_hashes():
        yield


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("name", choices=["llama", "t5", "whisper", *IMAGE_MODELS])
    parser.add_argument("--steps", type=int, default=1)
    parser.add_argument("--images", type=int, default=8)
    for flag in ("--compile", "--channels-last", "--small", "--debug-mode"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()
    torch.manual_seed(0)
    model, loss_of = (of_images if options.name in IMAGE_MODELS else of_text)(options.name, options)
    optimizer = torch.optim.AdamW(model.to(DEVICE).train().parameters())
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
