"""Runs one real architecture in three usual ways, for `make suites` to import.

It runs on torch's meta device, which has shapes and no values, so no weights are fetched and no GPU is needed.
"""

import sys
from contextlib import nullcontext
from itertools import pairwise

import torch
import torchvision.models as vision
import transformers as hub
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


class UNet(nn.Module):
    """Ronneberger's layout, with padded convolutions and batch norm. It goes up by turns in the two usual ways."""

    def __init__(self, widths=(64, 128, 256, 512, 1024)):
        super().__init__()
        pairs = list(pairwise(widths))
        self.stem = self.block(3, widths[0])
        self.down = nn.ModuleList(nn.Sequential(nn.MaxPool2d(2), self.block(few, many)) for few, many in pairs)
        self.up = nn.ModuleList(self.upward(many, few, level % 2) for level, (few, many) in enumerate(pairs[::-1]))
        self.merge = nn.ModuleList(self.block(many, few) for few, many in pairs[::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    @staticmethod
    def block(before, after):
        convolutions = (nn.Conv2d(width, after, 3, padding=1, bias=False) for width in (before, after))
        return nn.Sequential(*(layer for conv in convolutions for layer in (conv, nn.BatchNorm2d(after), nn.ReLU())))

    @staticmethod
    def upward(before, after, is_bilinear):
        if is_bilinear:
            return nn.Sequential(nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(before, after, 1))
        return nn.ConvTranspose2d(before, after, 2, stride=2)

    def forward(self, x):
        skips = [self.stem(x)]
        for down in self.down:
            skips.append(down(skips[-1]))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


class BiLstm(nn.Module):
    """A speech recogniser in the manner of Deep Speech 2."""

    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(80, 256, 11, stride=2, padding=5), nn.BatchNorm1d(256), nn.ReLU())
        self.lstm = nn.LSTM(256, 512, num_layers=3, bidirectional=True)
        self.head = nn.Linear(1024, 32)

    def forward(self, x):
        return self.head(self.lstm(self.front(x).permute(2, 0, 1))[0])


class KeepChannelsLast(TorchDispatchMode):
    """Real kernels hand channels_last on from layer to layer. The meta device's forget it."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if not any(word in func.__name__ for word in ("convolution", "batch_norm", "pool", "upsample", "cat.")):
            return result
        return tree_map_only(
            torch.Tensor, lambda x: x.to(memory_format=LAST[x.dim()]) if x.dim() in LAST else x, result
        )


def whisper():
    sizes = {"d_model": 384, "encoder_layers": 4, "decoder_layers": 4}
    heads = {"encoder_attention_heads": 6, "decoder_attention_heads": 6}
    return hub.WhisperForConditionalGeneration(hub.WhisperConfig(**sizes, **heads))


def wav2vec2():
    return hub.Wav2Vec2Model(hub.Wav2Vec2Config(apply_spec_augment=False, layerdrop=0.0))


# By name: the model, and the shape of each of its inputs. A name that ends in "ids" takes tokens.
MODELS = {
    "resnet50": (vision.resnet50, {"x": (32, 3, 224, 224)}),
    "convnext": (vision.convnext_tiny, {"x": (32, 3, 224, 224)}),
    "mobilenet": (vision.mobilenet_v3_large, {"x": (32, 3, 224, 224)}),
    "unet": (UNet, {"x": (4, 3, 256, 256)}),
    "r3d18": (vision.video.r3d_18, {"x": (4, 3, 16, 112, 112)}),
    "whisper": (whisper, {"input_features": (4, 80, 3000), "decoder_input_ids": (4, 64)}),
    "wav2vec2": (wav2vec2, {"input_values": (4, 80000)}),
    "bilstm": (BiLstm, {"x": (16, 80, 400)}),
    "vit": (lambda: hub.ViTModel(hub.ViTConfig()), {"pixel_values": (32, 3, 224, 224)}),
    "bert": (lambda: hub.BertModel(hub.BertConfig()), {"input_ids": (16, 128)}),
    "gpt2": (lambda: hub.GPT2LMHeadModel(hub.GPT2Config()), {"input_ids": (4, 512)}),
}
# A dtype, whether images are channels_last, and whether it trains.
WAYS = [(torch.float32, False, True), (torch.float16, True, True), (torch.bfloat16, False, False)]


def run(name, dtype, channels_last, training):
    make, shapes = MODELS[name]
    with torch.device("meta"):
        model = make().to(dtype).train(training)
        inputs = {key: torch.zeros(s, dtype=torch.long if key.endswith("ids") else dtype) for key, s in shapes.items()}
    layout = channels_last and LAST.get(max(map(len, shapes.values())))
    if layout:
        model.to(memory_format=layout)
        inputs = {key: x.to(memory_format=layout) for key, x in inputs.items()}
    with torch.set_grad_enabled(training), KeepChannelsLast() if layout else nullcontext():
        output = model(**inputs)
        output = output if isinstance(output, torch.Tensor) else output[0]
        if training:
            output.backward(torch.ones_like(output))


if __name__ == "__main__":
    for way in WAYS:
        run(sys.argv[1], *way)
