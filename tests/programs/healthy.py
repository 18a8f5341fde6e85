"""Ordinary programs whose results no upgrade should change by more than rounding. usage: healthy.py NAME"""

import json
import os
import random
import sys
import tempfile
import time

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, TensorDataset

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def train(model, batches, loss_of=functional.cross_entropy, optimizer=None, dtype=None):
    model.to(DEVICE)
    optimizer = optimizer or torch.optim.AdamW(model.parameters(), 1e-3)
    for step, (x, y) in enumerate(batches):
        began = time.time()
        with torch.autocast(DEVICE, dtype or torch.bfloat16, enabled=dtype is not None):
            loss = loss_of(model(x.to(DEVICE)).float(), y.to(DEVICE))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}, {1000 * (time.time() - began):.1f} ms")
    return model


def batches(count, *shape, classes=10):
    return [(torch.randn(*shape), torch.randint(classes, shape[:1])) for _ in range(count)]


def convnet(width=16):
    def block(given, made):
        return nn.Conv2d(given, made, 3, padding=1), nn.BatchNorm2d(made), nn.ReLU(inplace=True)

    layers = *block(3, width), nn.MaxPool2d(2), *block(width, 2 * width), *block(2 * width, 2 * width)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2 * width, 10))


class Gpt(nn.Module):
    def __init__(self, width=64, dropout=0.0):
        super().__init__()
        self.embed, self.head, self.dropout = nn.Embedding(100, width), nn.Linear(width, 100), dropout
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.projections = nn.ModuleList(nn.Linear(width, 3 * width) for _ in range(2))

    def forward(self, tokens):
        x = self.embed(tokens)
        for norm, project in zip(self.norms, self.projections):  # noqa: B905
            q, k, v = project(norm(x)).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(q, k, v, None, self.dropout * self.training, True)
            x = x + functional.gelu(mixed.transpose(1, 2).flatten(2))
        return self.head(x).transpose(1, 2)


def texts(count):
    return [(tokens[:, :-1], tokens[:, 1:]) for tokens in torch.randint(100, (count, 8, 33))]


class Noisy(Dataset):
    def __len__(self):
        return 48

    def __getitem__(self, index):
        image = torch.rand(3, 24, 24) + np.random.rand()
        image = image.flip(-1) if random.random() < 0.5 else image
        return functional.interpolate(image[None], 16, mode="bilinear")[0], index % 10


def mlp():
    train(nn.Sequential(nn.Linear(300, 200), nn.GELU(), nn.Linear(200, 10)), batches(20, 32, 300))


def cnn():
    model = train(convnet(), batches(8, 16, 3, 32, 32)).eval()
    with torch.no_grad():
        right = sum((model(x.to(DEVICE)).argmax(1).cpu() == y).sum().item() for x, y in batches(3, 16, 3, 32, 32))
    print("accuracy", right / 48)


def cnn_bfloat16():
    train(convnet(32).to(memory_format=torch.channels_last), batches(5, 8, 3, 32, 32), dtype=torch.bfloat16)


def gpt():
    train(Gpt(), texts(8))


def gpt_bfloat16():
    train(Gpt(256), texts(5), dtype=torch.bfloat16)


def attention_dropout():
    train(Gpt(256, dropout=0.1), texts(5), dtype=torch.bfloat16)


def encoder():
    layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 128, batch_first=True), 2)
    model = train(nn.Sequential(layers, nn.Flatten(), nn.Linear(640, 10)), batches(5, 8, 10, 64)).eval()
    with torch.inference_mode():
        print(model(torch.randn(2, 10, 64).to(DEVICE))[0, :3])


def lstm():
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn, self.head = nn.LSTM(16, 32, 2, batch_first=True, dropout=0.2), nn.Linear(32, 10)

        def forward(self, x):
            return self.head(self.rnn(x)[0][:, -1])

    train(Tagger(), batches(6, 8, 12, 16))


def sampling():
    model, tokens = Gpt().to(DEVICE).eval(), torch.ones(2, 1, dtype=torch.long, device=DEVICE)
    with torch.no_grad():
        for _ in range(12):
            top = model(tokens)[..., -1].topk(20)
            tokens = torch.cat([tokens, top.indices.gather(1, torch.multinomial(top.values.softmax(-1), 1))], 1)
    print(tokens.tolist())


def greedy_bfloat16():
    model, tokens = Gpt(256).to(DEVICE, torch.bfloat16).eval(), torch.randint(100, (16, 4)).to(DEVICE)
    with torch.no_grad():
        for _ in range(24):
            tokens = torch.cat([tokens, model(tokens)[..., -1].argmax(1, keepdim=True)], 1)
    print(tokens[:, -4:].tolist())


def unseeded():
    rows = torch.from_numpy(np.random.default_rng().normal(size=(64, 20))).float()
    data = TensorDataset(rows, torch.tensor([random.randrange(10) for _ in rows]))
    train(nn.Sequential(nn.Linear(20, 64), nn.Dropout(0.3), nn.Linear(64, 10)), DataLoader(data, 16, shuffle=True))


def loader_workers():
    train(convnet(), DataLoader(Noisy(), 8, shuffle=True, num_workers=2))


def compiled():
    model = nn.Sequential(nn.Linear(64, 128), nn.LayerNorm(128), nn.GELU(), nn.Dropout(0.1), nn.Linear(128, 10))
    train(torch.compile(model), batches(5, 32, 64))


def without_modules():
    x = torch.randn(200, 30, device=DEVICE)
    y, weight = x @ torch.randn(30, device=DEVICE) > 0, torch.zeros(30, device=DEVICE, requires_grad=True)
    for _ in range(25):
        loss = functional.softplus(-(x @ weight) * (2 * y - 1)).mean() + 1e-3 * weight.square().sum()
        loss.backward()
        with torch.no_grad():
            weight -= 0.5 * weight.grad
            weight.grad.zero_()
    print("loss", loss.item(), "accuracy", ((x @ weight > 0) == y).float().mean())


def gan():
    maker = nn.Sequential(nn.ConvTranspose2d(8, 16, 4), nn.ReLU(), nn.ConvTranspose2d(16, 1, 4, 2, 1), nn.Tanh())
    critic = nn.Sequential(nn.Conv2d(1, 8, 4, 2, 1), nn.LeakyReLU(0.2), nn.Flatten(), nn.Linear(128, 1))
    of_maker, of_critic = (torch.optim.Adam(part.to(DEVICE).parameters(), 2e-3) for part in (maker, critic))
    for _ in range(6):
        made, real = maker(torch.randn(16, 8, 1, 1, device=DEVICE)), torch.rand(16, 1, 8, 8, device=DEVICE)
        of_critic.zero_grad()
        (functional.softplus(critic(made.detach())) + functional.softplus(-critic(real))).mean().backward()
        of_critic.step()
        of_maker.zero_grad()
        functional.softplus(-critic(made)).mean().backward()
        of_maker.step()


def lbfgs():
    model, x = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 1)).to(DEVICE), torch.randn(128, 4).to(DEVICE)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=4)

    def closure():
        optimizer.zero_grad()
        loss = functional.mse_loss(model(x), x.sin().sum(1, keepdim=True))
        loss.backward()
        return loss

    for _ in range(3):
        print(float(optimizer.step(closure)))


def checkpointed():
    from torch.utils.checkpoint import checkpoint

    class Stack(nn.Sequential):
        def forward(self, x):
            return self[2](checkpoint(self[1], self[0](x), use_reentrant=False))

    inner = nn.Sequential(nn.GroupNorm(4, 128), nn.SiLU(), nn.Dropout(0.1), nn.Linear(128, 128))
    train(Stack(nn.Linear(40, 128), inner, nn.Linear(128, 10)), batches(5, 16, 40))


def saves():
    model = train(nn.Sequential(nn.Linear(100, 50), nn.Softplus(), nn.Linear(50, 10)), batches(4, 16, 100))
    folder, score = tempfile.mkdtemp(), model(torch.ones(100, device=DEVICE)).logsumexp(0).item()
    torch.save({"model": model.state_dict(), "rng": torch.get_rng_state()}, os.path.join(folder, "last.pt"))
    with open(os.path.join(folder, "metrics.json"), "w") as file:
        json.dump({"score": score, "time": time.time(), "torch": torch.__version__}, file)
    print(model, f"saved to {folder} by pid {os.getpid()} with torch {torch.__version__} at {time.ctime()}", sep="\n")


def signal():
    wave = torch.randn(4, 4000, device=DEVICE)
    power = torch.stft(wave, 256, window=torch.hann_window(256, device=DEVICE), return_complex=True).abs().square()
    features = (power + 1e-6).log().mean(-1)
    print(torch.linalg.svdvals(features), torch.linalg.solve(features @ features.T, features[:, 0]).norm().item())


def long_training():
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.LayerNorm(64), nn.Linear(64, 10))
    train(model, batches(1500, 16, 64), optimizer=torch.optim.SGD(model.parameters(), 0.05, 0.9)).eval()
    print("last", model(torch.ones(64, device=DEVICE)).softmax(0).max().item())


def trainer():
    from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 2}
    rows = [{"input_ids": torch.randint(500, (64,)), "labels": index % 2} for index in range(32)]
    options = TrainingArguments(tempfile.mkdtemp(), num_train_epochs=1, report_to=[], bf16=DEVICE == "cuda")
    run = Trainer(BertForSequenceClassification(BertConfig(vocab_size=500, **sizes)), options, None, rows, rows)
    run.train()
    print(run.evaluate())


def generate():
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(vocab_size=300, n_embd=128, n_layer=2, n_head=2, eos_token_id=0, bos_token_id=0))
    model, prompt = model.to(DEVICE, torch.bfloat16).eval(), torch.arange(1, 9, device=DEVICE)[None]
    for is_sampled in (False, True):
        print(model.generate(prompt, max_new_tokens=8, do_sample=is_sampled, pad_token_id=0).tolist())


def lightning():
    try:
        import lightning as pl
    except ImportError:
        import pytorch_lightning as pl

    class Classifier(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = convnet()

        def training_step(self, batch):
            return functional.cross_entropy(self.net(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    data = TensorDataset(torch.randn(48, 3, 32, 32), torch.randint(10, (48,)))
    fitter = pl.Trainer(max_epochs=1, devices=1, default_root_dir=tempfile.mkdtemp(), logger=False)
    fitter.fit(Classifier(), DataLoader(data, 8, shuffle=True))


if __name__ == "__main__":
    if sys.argv[1] != "unseeded":
        torch.manual_seed(1)
    globals()[sys.argv[1]]()
