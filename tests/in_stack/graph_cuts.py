"""Reads, cuts and shrinks random graphs with views and writes in place. Only Dynamo runs; nothing is compiled."""

import json
import math
import random
import re
import sys
import tempfile
from dataclasses import replace
from functools import partial

import torch
from torch.utils.checkpoint import checkpoint

from layerlab.worker.scripts.graphs import reading, trials
from layerlab.worker.scripts.graphs.cutting import Recording
from layerlab.worker.scripts.graphs.search import Search
from layerlab.worker.scripts.graphs.snippet import Snippet
from layerlab.worker.scripts.graphs.trials import Answer
from layerlab.worker.scripts.graphs.values import Input

LINES = [
    *("{0}.cos()", "{0} * {1}", "{0}.t().t()", "{0}.flip(0)", "{0}.mul_(0.5)", "{0}[:, :]", "{0}.view(24, 16)"),
    *("torch.cat({0}.chunk(2, 1)[::-1], 1)", "{0}.sort(1)[0]", "{0}; {0}[1:] = {1}[:-1].clone()", "{0}; {0} -= 1"),
]


def forms_of(function, *inputs):
    found = []

    def backend(module, _):
        def call(*args):
            found.extend(reading.forms(module, args, {}, False, {6: 9} if args[0].__class__ is int else {}))
            return module(*args)

        return call

    torch._dynamo.reset()
    return found, torch.compile(function, backend=backend, fullgraph=True)(*inputs)


def results(snippet):
    scope = {"torch": torch, "saved": snippet.saved}
    exec(snippet.definitions(), scope)
    return scope["run"](scope["f"])


def random_function(rng):
    names, lines = ["a", "b"], []
    for number in range(20):
        if number == 12:
            lines.append(f"{rng.choice(names)}.add_({rng.choice(names)}.clamp(-1, 1).sinh())")
        lines.append(
            f"v{number} = {rng.choice(LINES).format(*rng.choices(names[-4:], k=2))}".replace("view", "reshape")
        )
        names.append(f"v{number}")
    exec("\n    ".join(["def function(a, b):", *lines, f"return {', '.join(names[2:])}"]), scope := {"torch": torch})
    return scope["function"]


class Planted:
    """Stands for the trials. The bug needs a sinh whose result is added in place."""

    def __init__(self):
        self.options = {"status": "wrong"}

    def answer(self, snippet):
        sines = {step.name for step in snippet.steps if step.operation == "sinh"}
        results(snippet)
        has_bug = any(step.operation == "add_" and sines.intersection(step.reads) for step in snippet.steps)
        return Answer("shows" if has_bug else "passes")

    def shows(self, snippet):
        return self.answer(snippet).state == "shows"


def check_random_graph(seed, found):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    (whole,), outputs = forms_of(random_function(rng), torch.randn(24, 16), torch.randn(24, 16))
    seen = results(whole)
    if not all(any(torch.equal(seen[name], y) for y in outputs) for name in whole.outputs):
        found["differing"].append(seed)
    recording = Recording(whole)
    for _ in range(12):
        start, end = sorted(rng.sample(range(len(whole.steps) + 1), 2))
        part = recording.part(range(start, end))
        # A part that had to take in earlier views starts from the values that their memory had then.
        if part and all(recording.made_by.get(step.name, start) >= start for step in part.steps):
            found["parts"] += 1
            found["parts_that_write"] += any(recording.writes[start:end])
            ends = tuple(name for name in part.outputs if name in recording.made_by)
            until_then, alone = results(replace(whole, steps=whole.steps[:end], outputs=ends)), results(part)
            if not all(torch.equal(alone[name], until_then[name]) for name in ends):
                found["differing"].append([seed, start, end])
    search = Search([whole], Planted(), lambda *_: None)
    search.run()
    found["left"].append([step.operation for step in search.best.steps])
    found["elements"].append(max(given.value.numel() for given in search.best.inputs.values()))
    found["saved"].append(list(search.best.saved))


def text_of(snippet):
    return snippet.renamed(snippet.tidy_names()).script(None, 0)


def made(given):
    return Snippet({"x": given}, (), (), scope={"torch": torch}).made_inputs()["x"]


def fill_in_halves(x):
    y = torch.empty_like(x)
    y[:2] = 2
    y[2:] = 3
    return y


def answer_when_results_share_a_tensor(snippet):
    def check(call):
        values = call()
        return values, [trials.Wrong(values["cos"], False, "gross", 0.1)]

    with tempfile.TemporaryDirectory() as folder:
        options = {"folder": folder, "deadline": math.inf, "status": "wrong", "is_backward": False}
        return trials.Trials(options, lambda f: lambda x: (f(x)[1],) * 2, check).answer(snippet)


def with_contexts(x):
    with torch.autocast("cpu", torch.bfloat16):
        y = x @ x
    with torch.no_grad():
        return y + 1


found = {"differing": [], "parts": 0, "parts_that_write": 0, "left": [], "elements": [], "saved": []}
for seed in range(json.load(sys.stdin)["seeds"]):
    check_random_graph(seed, found)
torch._dynamo.mark_dynamic(x := torch.randn(6, 4), 0)
(_, dynamic), _ = forms_of(lambda x: x.view(x.size(0) * 2, 2), x)
found["dynamic"] = list(
    dict.fromkeys(re.findall(r"x1\.size\(0\)|maybe_mark.*|\(9, 4\)|run_with.*d\)", text_of(dynamic)))
)
(contexts,), _ = forms_of(with_contexts, torch.randn(4, 4))
found["contexts"] = re.findall("with .*", text_of(contexts))
x = torch.randn(4, requires_grad=True)
forms, y = forms_of(lambda x: checkpoint(lambda x: x.sin() * 2, x.exp(), use_reentrant=False).sum(), x)
found["checkpoint"] = [[step.operation for step in form.steps] for form in forms]
found["differing"] += ["checkpoint" for form in forms if results(form)[form.outputs[0]] != y]
found["repeated_indices"] = [
    given.lines("x")
    for index in (torch.randperm(50)[:12], torch.rand(9, 6).topk(4).indices, torch.rand(6, 9).topk(4, 0).indices.T)
    for given in (Input(index).generated("alike"), Input(index).resized([3] * index.dim(), 2).generated("alike"))
    if not made(given).sort().values.diff().all()
]
mask = made(Input(torch.zeros(40, 40).masked_fill(torch.ones(40, 40).triu(1) > 0, -torch.inf), "alike"))
found["mask"] = [str(value) for value in mask.unique().tolist()]
(filled,), _ = forms_of(fill_in_halves, torch.randn(4))
parts = [filled, Recording(filled).part(range(len(filled.steps) - 1))]
found["unwritten"] = [trials.reads_unwritten_memory(partial(results, part)) for part in parts]
(copying,), _ = forms_of(lambda x: (x.cos(), x.zero_()), torch.randn(4))
found["compared"] = answer_when_results_share_a_tensor(copying).compared.split(", ")
print(json.dumps(found))
