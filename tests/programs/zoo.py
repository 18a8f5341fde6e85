"""Runs a real model, and counts its layer calls by the ATen operators that torch's profiler sees."""

import json
import sys
from collections import Counter

import torch

# An operator, and the op that it counts as. One that runs within another of these is part of that one.
OPERATORS = {
    "conv1d": "conv1d",
    "conv2d": "conv2d",
    "linear": "linear",
    "addmm": "linear",
    "matmul": "matmul",
    "batch_norm": "batch_norm",
    "layer_norm": "layer_norm",
    "scaled_dot_product_attention": "sdpa",
}


def resnet18():
    import torchvision

    model = torchvision.models.resnet18()
    with torch.autocast("cpu", torch.bfloat16):
        return torch.nn.functional.cross_entropy(model(torch.randn(4, 3, 64, 64)), torch.arange(4))


def whisper():
    from transformers import WhisperForConditionalGeneration

    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    with torch.no_grad():
        model(torch.randn(1, 80, 3000), decoder_input_ids=torch.tensor([[50258, 50259, 50359, 50363]]))


def gpt2():
    from transformers import GPT2LMHeadModel

    model = GPT2LMHeadModel.from_pretrained("openai-community/gpt2")
    with torch.no_grad():
        past = model(torch.arange(300, 312)[None]).past_key_values
        model(torch.tensor([[13]]), past_key_values=past)


def is_outermost(event):
    while event := event.cpu_parent:
        if event.name.removeprefix("aten::") in OPERATORS:
            return False
    return True


torch.manual_seed(int(sys.argv[2]))
with torch.profiler.profile() as profile:
    loss = globals()[sys.argv[1]]()
if loss is not None:
    loss.backward()
names = (event.name.removeprefix("aten::") for event in profile.events() if is_outermost(event))
with open("counted.json", "w") as file:
    json.dump(Counter(OPERATORS[name] for name in names if name in OPERATORS), file)
