"""Triages public regressions of other packages than torch, and counts how often each program is run.

usage: packages.py FOLDER [NAME...]
The environments are made in FOLDER, over the stack torch-cpu-2.3.1.
The first run fetches the releases that it tries. Plain delta debugging is counted from the known answer.
"""

import json
import math
import random
import shutil
import statistics
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from packaging.version import Version

from layerlab.stacks import build
from layerlab.stacks.catalog import Catalog
from layerlab.stacks.index import Index
from layerlab.util.folder import Folder

# Each package's old and new version. "-" stands for a package that is not installed.
UPGRADE = """
numpy 1.26.4 2.2.6  scipy 1.10.1 1.14.1  pandas 1.5.3 2.2.3  scikit-learn 1.2.2 1.5.2  pillow 9.4.0 11.0.0
einops 0.6.0 0.8.0  timm 0.5.4 0.9.16  torchvision 0.15.2 0.15.2  transformers 4.41.2 4.46.3  tokenizers 0.19.1 0.20.3
huggingface-hub 0.23.0 0.26.2  safetensors 0.4.3 0.4.5  regex 2023.12.25 2024.11.6  tqdm 4.65.0 4.67.1
pyyaml 6.0 6.0.2  packaging 23.0 24.2  requests 2.28.2 2.32.3  urllib3 1.26.15 2.2.3  idna 3.4 3.10
certifi 2022.12.7 2024.8.30  charset-normalizer 3.1.0 3.4.0  joblib 1.2.0 1.4.2  threadpoolctl 3.1.0 3.5.0
python-dateutil 2.8.2 2.9.0.post0  pytz 2023.3 2024.2  tzdata - 2024.2  six 1.16.0 1.17.0  attrs 22.2.0 24.2.0
click 8.1.3 8.1.7  rich 13.3.3 13.9.4  pygments 2.14.0 2.18.0  markdown-it-py 2.2.0 3.0.0  mdurl 0.1.1 0.1.2
tabulate 0.8.10 0.9.0  toml 0.10.2 -  platformdirs 3.2.0 4.3.6  psutil 5.9.4 6.1.0
"""
# transformers 4.42 refuses numpy 2, so its regression needs an upgrade of its own.
OWN_UPGRADES = {"neox_cache": "numpy 1.24.4 1.26.4  transformers 4.39.3 4.42.4  tokenizers 0.15.2 0.19.1"}
# For each program: the package at fault, its last good and its first bad release, and the code.
CASES = {
    "numpy_promotion": (  # NEP 50: an unsigned byte plus one now wraps around
        ("numpy", "1.26.4", "2.0.0"),
        """
        import numpy as np, torch
        pixels = np.random.RandomState(0).randint(0, 256, (64, 32)).astype(np.uint8)
        x = torch.tensor(pixels).float() / float((pixels.max() + 1) / 2) - 1
        model = torch.nn.Linear(32, 1)
        optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
        for _ in range(20):
            optimizer.zero_grad()
            (model(x) - x[:, :1]).square().mean().backward()
            optimizer.step()
        """,
    ),
    "neox_cache": (  # transformers#31943
        ("transformers", "4.41.2", "4.42.0"),
        """
        import torch, transformers
        sizes = dict(vocab_size=64, hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64)
        model = transformers.GPTNeoXModel(transformers.GPTNeoXConfig(**sizes)).eval().requires_grad_(False)
        torch.manual_seed(0)
        for weight in model.parameters():
            weight.normal_(0, 0.3)
        tokens = torch.arange(12)[None]
        cache = model(tokens[:, :8], use_cache=True).past_key_values
        print(model(tokens[:, 8:], past_key_values=cache).last_hidden_state[0, -1, :3].tolist())
        """,
    ),
    "timm_features": (  # pytorch-image-models#1406
        ("timm", "0.5.4", "0.6.5"),
        """
        import timm, torch
        backbone = timm.create_model("mobilenetv3_large_100").eval().requires_grad_(False)
        print(torch.nn.Linear(1280, 8)(backbone.forward_features(torch.randn(1, 3, 64, 64)).flatten(1)).shape)
        """,
    ),
    "pillow_antialias": (  # nuplan-devkit#349
        ("pillow", "9.5.0", "10.0.0"),
        """
        import numpy, torch
        from PIL import Image
        small = Image.linear_gradient("L").resize((8, 8), Image.ANTIALIAS)
        print(torch.tensor(numpy.array(small)).float().mean().item())
        """,
    ),
    "pandas_dummies": (  # pandas#48022: the columns are bool now, so the table's array has the dtype object
        ("pandas", "1.5.3", "2.0.0"),
        """
        import pandas, torch
        table = pandas.get_dummies(pandas.DataFrame({"age": [31.0, 45.0, 27.0], "city": ["a", "b", "a"]}))
        print(torch.nn.Linear(3, 1)(torch.tensor(table.values).float()).shape)
        """,
    ),
    "scipy_mode": (  # sdcflows#372. Release 1.11.0 is yanked
        ("scipy", "1.10.1", "1.11.1"),
        """
        import torch
        from scipy import stats
        votes = torch.nn.Linear(4, 3)(torch.randn(9, 4)).argmax(1)
        print(stats.mode(votes.numpy())[0][0])
        """,
    ),
    "sklearn_kmeans": (  # scikit-learn#30643: the same seed gives other clusters
        ("scikit-learn", "1.2.2", "1.3.0"),
        """
        import torch
        from sklearn.cluster import KMeans
        features = torch.randn(200, 4)
        labels = KMeans(5, n_init=1, random_state=1234).fit_predict(features.numpy())
        print(torch.nn.functional.cross_entropy(torch.nn.Linear(4, 5)(features), torch.tensor(labels).long()).item())
        """,
    ),
    "einops_recipe": (  # factorizer#2
        ("einops", "0.6.1", "0.7.0"),
        """
        import torch
        from einops.layers.torch import Rearrange
        patches = Rearrange("b (h p) -> b h p", p=2)
        print(patches(torch.ones(1, 4)).shape, type(patches.recipe()).__name__)
        """,
    ),
}
COUNTING = "with open('runs.txt', 'a') as runs: runs.write('x')\n"


def versions(case):
    words = f"{UPGRADE} {OWN_UPGRADES.get(case, '')}".split()
    return {name: (old, new) for name, old, new in zip(words[::3], words[1::3], words[2::3], strict=True)}


def make_environments(root, case):
    stack = Catalog(Folder()).resolve_one("torch-cpu-2.3.1")
    build.build(stack, Folder())
    uv, base = [sys.executable, "-m", "uv", "--quiet"], build.prefix(stack, Folder()) / "bin/python"
    for side, name in enumerate(("old", "new")):
        if not (root / name).exists():
            pins = [f"{package}=={pair[side]}" for package, pair in versions(case).items() if pair[side] != "-"]
            subprocess.run([*uv, "venv", "--no-project", "--system-site-packages", "-p", base, root / name], check=True)
            subprocess.run([*uv, "pip", "install", "--no-deps", "-p", root / name, *pins], check=True)


def delta_debugging_runs(changed, culprit):
    """Zeller's ddmin over the packages in this order, if every mix can be run and one run decides it."""
    fails = cache(lambda upgraded: culprit in upgraded)
    left, count = tuple(changed), 2
    while len(left) > 1:
        parts = [left[len(left) * i // count : len(left) * (i + 1) // count] for i in range(count)]
        left = next(part for part in parts if fails(part))  # with one culprit, ddmin needs no complement
    return fails.cache_info().currsize


def triage(root, name):
    answer, code = CASES[name]
    (root / f"{name}.py").write_text(COUNTING + "".join(line[8:] + "\n" for line in code.splitlines()))
    (root / "runs.txt").write_text("")
    shutil.rmtree(root / "results", ignore_errors=True)  # or an unfinished triage would be resumed
    command = ["triage", f"{name}.py", "-s", "old/bin/python", "-s", "new/bin/python", "--json", "--in-place"]
    start = time.monotonic()
    done = subprocess.run([sys.executable, "-m", "layerlab", *command], cwd=root, stdout=subprocess.PIPE, check=False)
    outcome, seconds = json.loads(done.stdout), time.monotonic() - start
    runs = sum(
        len(path.read_text())
        for path in (root / "runs.txt", Path(outcome["bundle"] or root / "none", "runs.txt"))
        if path.exists()
    )
    found = [(package["name"], package["last_good"], package["first_bad"]) for package in outcome["packages"]]
    changed = [package for package, (old, new) in versions(name).items() if old != new]
    orders = (random.Random(seed).sample(changed, len(changed)) for seed in range(100))
    plain = statistics.mean(delta_debugging_runs(order, answer[0]) for order in orders)
    old, new = map(Version, versions(name)[answer[0]])
    steps = sum(old < release <= new for release in Index(Folder(root), "3.11", "").releases(answer[0]))
    print(
        f"{name}: {'right' if found == [answer] else 'WRONG'}, {found}, pin {outcome['pin']}; {outcome['metric']}, "
        f"{len(outcome['package_trials'])} trials, {runs} runs in all, {seconds:.0f} s. Of {len(changed)} packages and "
        f"{steps} releases, plain delta debugging and bisection take {plain:.1f} + {math.log2(steps):.1f} trials",
        flush=True,
    )


if __name__ == "__main__":
    for case in sys.argv[2:] or CASES:
        folder = Path(sys.argv[1], case if case in OWN_UPGRADES else "shared").absolute()
        folder.mkdir(parents=True, exist_ok=True)
        make_environments(folder, case)
        triage(folder, case)
