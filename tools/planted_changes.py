"""Trains a real model for three steps, with one change of the kind that an upgrade brings.

usage: PLANT=NAME planted_changes.py MODEL DTYPE
With no PLANT nothing is changed. tools/bench/values.py compares each change with that.
"""

import os
import sys
from types import SimpleNamespace

# By model and name: a part of the place where the first difference must be found.
PLACES = {
    "resnet": {
        "norm epsilon": "layer3.4.bn2",
        "last norm epsilon": "layer4.2.bn3",
        "leaky activation": "layer4.1.relu",
        "padding mode": "layer3.2.conv2",
        "output scale": "layer4.0.conv1",
        "initial scale": "layer2.3.conv3",
        "zero gamma": "layer3.1.bn3",
        "average for maximum": "maxpool",
        "maximum for average": "avgpool",
        "norm momentum": "layer2.0.bn1",
        "shortcut scale": "layer3.5",
        "dropped gradient": "layer4.0.downsample",
        "gradient scale": "layer2.2.conv2",
        "momentum": "momentum of the optimizer",
        "nesterov": "after the optimizer",
        "image mean": "DataLoader",
        "antialias": "DataLoader",
        "channel order": "DataLoader",
        "label smoothing": "CrossEntropyLoss",
        "frozen norm": "layer1.2.bn2",
    },
    "llama": {
        "norm epsilon": "layers.0.input_layernorm",
        "rotary base": "rotary_emb",
        "attention scale": "layers.2.self_attn",
        "activation": "layers.1.mlp.act_fn",
        "causal mask": "layers.3.self_attn",
        "embedding scale": "embed_tokens",
        "initial distribution": "lm_head",
        "gate and up": "layers.2.mlp",
        "dropped gradient": "layers.1.self_attn.k_proj",
        "adam epsilon": "eps of the optimizer",
        "weight decay": "weight_decay of the optimizer",
        "betas": "betas[1] of the optimizer",
        "warm-up": "lr of the optimizer",
        "clipping": "that the optimizer gets",
        "first token": "DataLoader",
        "logit cap": "lm_head",
    },
    "bert": {
        "norm epsilon": "embeddings.LayerNorm",
        "quick gelu": "layer.2.intermediate",
        "padding mask": "layer.1.attention.self",
        "dropout rate": "layer.3.output.dropout",
    },
}
PLANT = os.environ.get("PLANT", "")


def around(module, change):
    """`change` takes the real forward and its arguments."""
    real = module.forward
    module.forward = lambda *args, **kwargs: change(real, *args, **kwargs)


def resnet(torch, options):
    from torchvision.models import resnet50

    model, functional = resnet50(num_classes=10), torch.nn.functional
    images, labels = torch.rand(24, 3, 160, 160), torch.randint(10, (24,))

    def sample(index):
        image = functional.interpolate(images[index, None], 96, mode="bilinear", antialias=PLANT != "antialias")[0]
        image = image.flip(0) if PLANT == "channel order" else image
        return (image - (0.5 if PLANT == "image mean" else 0.45)) / 0.25, labels[index]

    def scaled_shortcut(_, x, block=model.layer3[5]):
        y = block.relu(block.bn2(block.conv2(block.relu(block.bn1(block.conv1(x))))))
        return block.relu(block.bn3(block.conv3(y)) + torch.mul(x, 0.9))

    class ScaledGradient(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda _, gradient: 0.9 * gradient)

    changes = {
        "norm epsilon": lambda: setattr(model.layer3[4].bn2, "eps", 0.1),
        "last norm epsilon": lambda: setattr(model.layer4[2].bn3, "eps", 0.02),
        "leaky activation": lambda: around(model.layer4[1].relu, lambda _, x: functional.leaky_relu(x, 0.05)),
        "padding mode": lambda: setattr(model.layer3[2].conv2, "padding_mode", "reflect"),
        "output scale": lambda: around(model.layer4[0].conv1, lambda real, x: real(x) * 1.05),
        "initial scale": lambda: model.layer2[3].conv3.weight.data.mul_(1.1),
        "zero gamma": lambda: model.layer3[1].bn3.weight.data.zero_(),
        "average for maximum": lambda: around(model.maxpool, lambda _, x: functional.avg_pool2d(x, 3, 2, 1)),
        "maximum for average": lambda: around(model.avgpool, lambda _, x: functional.adaptive_max_pool2d(x, 1)),
        "norm momentum": lambda: setattr(model.layer2[0].bn1, "momentum", 0.01),
        "shortcut scale": lambda: around(model.layer3[5], scaled_shortcut),
        "dropped gradient": lambda: around(model.layer4[0].downsample[0], lambda real, x: real(x.detach())),
        "gradient scale": lambda: around(model.layer2[2].conv2, lambda real, x: real(ScaledGradient.apply(x))),
        "frozen norm": lambda: model.layer1[2].bn2.eval(),
    }
    with torch._C.DisableTorchFunction():  # as if a package had done it
        changes.get(PLANT, lambda: None)()
    momentum = 0.8 if PLANT == "momentum" else 0.9
    options.optimizer = lambda weights: torch.optim.SGD(weights, 0.01, momentum, nesterov=PLANT == "nesterov")
    loss = torch.nn.CrossEntropyLoss(label_smoothing=0.1 if PLANT == "label smoothing" else 0)
    return model, sample, lambda images, labels: loss(model(images), labels)


def llama(torch, options):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 4, "num_attention_heads": 8}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=2000, use_cache=False, **sizes))
    layers, tokens = model.model.layers, torch.randint(2, 2000, (24, 64))

    def sample(index):
        return (torch.cat([torch.tensor([int(PLANT == "first token")]), tokens[index, 1:]]),)

    def swapped(_, x, mlp=layers[2].mlp):
        return mlp.down_proj(mlp.act_fn(mlp.up_proj(x)) * mlp.gate_proj(x))

    changes = {
        "norm epsilon": lambda: setattr(layers[0].input_layernorm, "variance_epsilon", 1e-4),
        "rotary base": lambda: model.model.rotary_emb.inv_freq.pow_(1.25),
        "attention scale": lambda: setattr(layers[2].self_attn, "scaling", 1.1 * layers[2].self_attn.scaling),
        "activation": lambda: around(layers[1].mlp.act_fn, lambda _, x: torch.nn.functional.gelu(x)),
        "causal mask": lambda: setattr(layers[3].self_attn, "is_causal", False),
        "embedding scale": lambda: around(model.model.embed_tokens, lambda real, x: real(x) * 512**0.5),
        "initial distribution": lambda: model.lm_head.weight.data.uniform_(-0.02 * 3**0.5, 0.02 * 3**0.5),
        "gate and up": lambda: around(layers[2].mlp, swapped),
        "dropped gradient": lambda: around(layers[1].self_attn.k_proj, lambda real, x: real(x).detach()),
        "logit cap": lambda: around(model.lm_head, lambda real, x: 2 * torch.tanh(real(x) / 2)),
    }
    with torch._C.DisableTorchFunction():
        changes.get(PLANT, lambda: None)()
    return model, sample, lambda ids: model(ids, labels=ids).loss


def bert(torch, options):
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"hidden_size": 384, "intermediate_size": 1024, "num_hidden_layers": 4, "num_attention_heads": 6}
    model = BertForSequenceClassification(BertConfig(vocab_size=2000, **sizes))
    layers, tokens, labels = model.bert.encoder.layer, torch.randint(2000, (24, 48)), torch.randint(2, (24,))
    changes = {
        "norm epsilon": lambda: setattr(model.bert.embeddings.LayerNorm, "eps", 1e-4),
        "quick gelu": lambda: around(
            layers[2].intermediate.intermediate_act_fn, lambda _, x: x * (1.702 * x).sigmoid()
        ),
        "padding mask": lambda: around(layers[1].attention.self, lambda real, x, *_, **__: real(x)),
        "dropout rate": lambda: setattr(layers[3].output.dropout, "p", 0.2),
    }
    changes.get(PLANT, lambda: None)()

    def sample(index):
        return tokens[index], (torch.arange(48) < 24 + index).long(), labels[index]

    return model, sample, lambda ids, mask, labels: model(ids, attention_mask=mask, labels=labels).loss


def main(name, dtype):
    import torch

    torch.manual_seed(0)
    adam = {"eps": 1e-6} if PLANT == "adam epsilon" else {"weight_decay": 0} if PLANT == "weight decay" else {}
    adam |= {"betas": (0.9, 0.95)} if PLANT == "betas" else {}
    options = SimpleNamespace(optimizer=lambda weights: torch.optim.AdamW(weights, 1e-4, **adam))
    model, sample, loss_of = globals()[name](torch, options)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    optimizer = options.optimizer(model.to(device).parameters())
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1, total_iters=9 if PLANT == "warm-up" else 10)
    for batch in torch.utils.data.DataLoader(range(24), 8, collate_fn=lambda rows: collate(torch, map(sample, rows))):
        with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
            loss = loss_of(*(tensor.to(device) for tensor in batch))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, norm_type=3.0 if PLANT == "clipping" else 2.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    print(f"loss {loss.item():.4f}")


def collate(torch, samples):
    return [torch.stack(column) for column in zip(*samples, strict=True)]


if __name__ == "__main__":
    main(*sys.argv[1:])
