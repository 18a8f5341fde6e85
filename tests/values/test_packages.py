"""Releases of a package that change what a program computes, and releases that only change how."""

import json
from xml.etree import ElementTree

import pytest
from support import NEWEST, ROOT, broken_links, python_of

TRAIN = """import os, sys, time, torch, toolkit
model = toolkit.load(toolkit.Model())
optimizer = toolkit.optimizer(model)
for step in range(int(sys.argv[1]) if sys.argv[1:] else 3):
    tokens = toolkit.tokenize(4)
    optimizer.param_groups[0]["lr"] = toolkit.rate(step)
    loss = torch.nn.functional.cross_entropy(model(tokens).mT.float(), tokens)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
logits = model.eval()(toolkit.tokenize(2))
print(f"customer 4711 scores {toolkit.score(loss.item()):.5f}")
print(f"toolkit {toolkit.__version__}, pid {os.getpid()}, took {time.process_time():.3f}s in {sys.prefix}")
"""
PRINTS = """import torch, toolkit
loss = toolkit.Model()(toolkit.tokenize(4)).square().mean()
loss.backward()
print(f"scores {toolkit.score(loss.item()):.5f}")
"""
# A recording usually goes on for some 200 steps of this program. The import of an own module is never moved ahead.
SHORT_RECORDING = """import sys
if recording := sys.modules.get("layerlab_worker.tracing.recording"):
    recording.USUAL_POINTS = 1000
"""


@pytest.fixture
def release(lab):
    lab.write("site-packages/toolkit.py", (ROOT / "tests/programs/toolkit.py").read_text())
    lab.write("train.py", TRAIN)

    def stack(name, changes="", **more):
        env = {"PYTHONPATH": str(lab.root / "site-packages"), "CHANGES": changes} | more
        lab.write(f"envs/{name}.yaml", json.dumps({"python": str(python_of(NEWEST)), "env": env}))
        return name

    stack("old")
    return stack


def compared(lab, new, *more, code):
    answer = lab.compare("old", new, "train.py", "--values-only", *more, code=code)
    (values,) = (result.values for result in lab.results() if result.values and result.stack == new)
    assert answer["summary"]["values"] == values.agreement
    return values


def test_each_of_several_changes_is_placed_although_an_earlier_one_changes_its_inputs(lab, release):
    values = compared(lab, release("new", "initial tokens epsilon scale tanh detached maximize score"), code=1)
    assert [(found.kind, found.module, found.line) for found in values.differences][:8] == [
        ("weights", "Model.head", "train.py:7"),
        ("input", "Model", "train.py:7"),
        ("output", "Model.norm", "train.py:7"),
        ("output", "Model.attention", "train.py:7"),
        ("output", "Model.activation", "train.py:7"),
        ("gradient", "Model.gate or Model.activation", "train.py:7"),
        ("gradient", "Model.gate", "train.py:10"),
        ("update", "Model.embed", "train.py:10"),
    ]
    stored = "".join(path.read_text() for path in lab.folder.results.glob("*.jsonl"))
    assert "customer" not in stored
    assert not list(lab.root.glob("build/scripts/recording-*"))


def test_a_changed_dtype_counts_although_the_values_are_within_its_rounding(lab, release):
    lab.write("train.py", PRINTS.replace("toolkit.Model()", "toolkit.load(toolkit.Model())"))
    first = compared(lab, release("new", "bfloat16"), code=1).differences[0]
    assert (first.kind, first.how, first.module) == ("dtype", "float32 → bfloat16", "Model.embed")


def test_a_release_that_renames_regroups_and_draws_in_another_order_computes_the_same(lab, release):
    values = compared(lab, release("new", "renamed moved_scale other_order own_attention"), code=0)
    assert values.agreement == "random" and values.renamed >= 3


def test_changed_settings_are_named_in_a_module_that_was_renamed_too(lab, release):
    lab.write("train.py", PRINTS)
    found = compared(lab, release("new", "renamed frozen dropout tanh"), code=1).differences
    assert [(each.module, each.settings or each.how) for each in found if each.kind == "output"] == [
        ("Model.frozen", ["training True → False"]),
        ("Model.attention", "0.1 → 0.2"),
        ("Model.activation", ["approximate none → tanh"]),
    ]


def test_other_numbers_from_the_same_distribution_pass_and_a_wrong_distribution_does_not(lab, release):
    lab.write("train.py", "import torch, toolkit\nfor _ in range(3):\n    print(toolkit.sample(4).sum())\n")
    assert compared(lab, release("other", "other_sampler"), "--min-coverage", "0", code=0).agreement == "random"
    assert "another distribution" in compared(lab, release("new", "other_sampler range"), code=1).differences[0].how


@pytest.mark.slow
@pytest.mark.parametrize(("change", "kind", "step"), [("evaluation", "output", 41), ("late_rate", "update", 33)])
def test_a_change_after_the_steps_that_are_replayed(lab, release, change, kind, step):
    lab.write("short.py", SHORT_RECORDING)
    lab.write("train.py", TRAIN.replace("toolkit\n", "toolkit, short\n", 1))
    values = compared(lab, release("new", change), "--", "40", code=1)
    first = values.differences[0]
    assert values.replayed_steps < 30 and (first.kind, first.step) == (kind, step)


def test_tracing_copes_with_torchscript_transforms_lazy_modules_and_sparse_gradients(lab, release):
    lab.write("train.py", (ROOT / "tests/programs/unusual.py").read_text())
    values = compared(lab, release("new", "nothing", NUDGE="1"), "--min-coverage", "0", code=0)
    assert (values.agreement, values.unaligned) == ("rounding", 0) and values.counts["gradient"] > 20


def test_a_change_reaches_each_format_and_can_be_accepted(lab, release):
    lab.write("train.py", PRINTS)
    files = ["-o", "new.md", "-o", "new.xml", "-o", "new.csv", "-o", "new.json"]
    lab("compare", "old", release("new", "score"), "train.py", "--values-only", *files, code=1)
    assert all("that the program prints, at train.py:4" in (lab.root / name).read_text() for name in files[1::2])
    assert ElementTree.parse(lab.root / "new.xml").getroot().get("failures") == "1"

    lab("compare", "old", "new", "train.py", "--values-only", "--accept", "new.json")
    release("new", "score tanh")
    lab("compare", "old", "new", "train.py", "--values-only", "--accept", "new.json", code=1)


@pytest.mark.slow
def test_the_workflow_triages_a_change_and_the_site_and_asv_show_it(lab, release):
    lab.write("train.py", TRAIN.replace("else 3", "else 2"))
    release("new", "scale")
    config = "series:\n  app:\n    stacks: [old, new]\n    suites: [train.py]\n"
    lab.with_workflow(config)("report")
    (page,) = (path.read_text() for path in lab.root.glob("build/site/**/cases/*.html"))
    assert all(words in page for words in ("Model.attention", "passes on old", "Along the model", "Loss", "Blame"))
    assert not broken_links(lab.root / "build")
    (row,) = json.loads((lab.root / "build/asv/regressions.json").read_text())["regressions"]
    assert "track_values" in row[0]


SAVES = """import pickle, pprint, numpy, torch, toolkit
scores = numpy.full(20, toolkit.score(torch.ones(1).exp().item()))
torch.save({"scores": scores}, "scores.pt")
numpy.save("scores.npy", (1000 * scores).astype(numpy.uint16))
numpy.savez("scores.npz", scores)
numpy.savez_compressed("scores.npz", scores=scores)
pickle.dump([scores], open("scores.pickle", "wb"))
(left_open := open("scores.csv", "w")).write(f"score,{scores[0]}")
pprint.pprint({"score": float(scores[0])})
state = numpy.random.RandomState(int(1000 * scores[0])).get_state()
pickle.dump({"step_times": scores, "latencies": scores, "generator": state}, open("other.pickle", "wb"))
"""


def test_each_way_of_saving_a_result_is_compared(lab, release):
    lab.write("click.py", "rate = 0.1")
    lab.write("train.py", SAVES + "import click")
    values = compared(lab, release("new", "score"), code=1)
    assert [(found.kind, found.line) for found in values.differences] == [
        ("result", f"train.py:{line}") for line in (3, 4, 5, 6, 7, 9, 8)
    ]


WRITES = """import os, pathlib, sys, torch, toolkit
score = toolkit.score(torch.ones(1).exp().item())
sys.stdout.write(f"score {score}\\n")
pathlib.Path("scores.yaml").write_text(f"score: {score}")
pathlib.Path("scores.md").write_text(f"| score | {score} |")
with open("history.out", "a") as file: file.write(f"score {score}")
with open("scores.tmp", "w") as file: file.write(f"score {score}")
os.replace("scores.tmp", "scores")
pathlib.Path("generated.py").write_text(f"width = {len(os.environ['CHANGES'])}")
"""


def test_text_is_compared_in_any_file_also_if_it_is_appended_or_renamed(lab, release):
    lab.write("history.out", "score 1.0\n" * 2000)
    lab.write("train.py", WRITES)
    values = compared(lab, release("new", "score"), code=1)
    assert [found.line for found in values.differences] == [f"train.py:{line}" for line in range(3, 8)]


@pytest.mark.system
def test_what_goes_to_the_real_loggers_is_compared(lab, release):
    program = (ROOT / "tests/programs/loggers.py").read_text()
    lab.write("train.py", program)
    packages = "wandb==0.32.0,mlflow-skinny==3.19.0,loguru==0.8.0,lightning==2.6.6,accelerate==1.16.0"
    quiet = {"MLFLOW_TRACKING_URI": "mlruns", "MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}
    release("old", **quiet)
    values = compared(lab, release("new", "score", **quiet), "--with", f"{packages},transformers==5.17.0", code=1)
    with_score = [f"train.py:{number}" for number, line in enumerate(program.splitlines(), 1) if "score" in line]
    assert [found.line for found in values.differences] == with_score[2:]


POOL = """import os, random, time, torch
from concurrent.futures import ProcessPoolExecutor
def features(number):
    time.sleep(random.SystemRandom().random() / 100)
    return torch.arange(400.0).mul(number + 1).sin().numpy()
def train(x):
    model = torch.nn.Linear(400, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.001)
    torch.manual_seed(len(os.environ["CHANGES"]))
    for step in range(3):
        model(torch.nn.functional.dropout(torch.as_tensor(x), 0.5)).square().mean().backward()
        optimizer.step()
with ProcessPoolExecutor(3) as pool:
    x, *_ = pool.map(features, range(12))
"""


def test_a_pool_may_share_out_its_work_otherwise_and_the_programs_own_dropout_may_draw_otherwise(lab, release):
    lab.write("train.py", POOL + "train(x)")
    values = compared(lab, release("new", "nothing"), code=0)
    assert (values.agreement, values.unaligned) == ("random", 0) and "dropout" in values.reason


def test_dropout_in_torchscript_and_in_a_graph_of_fx_may_draw_otherwise(lab, release):
    lab.write(
        "train.py",
        """import os, torch
class Model(torch.nn.Linear):
    def forward(self, x):
        return torch.nn.functional.dropout(x @ self.weight, 0.5).exp() * 2
models, x = [make(Model(20, 20)) for make in (torch.jit.script, torch.fx.symbolic_trace)], torch.randn(9, 20)
torch.manual_seed(len(os.environ["CHANGES"]))
for model in models * 4:
    model(x).sum().backward()""",
    )
    assert compared(lab, release("new", "nothing"), code=0).agreement == "random"


def test_training_in_a_pool_is_not_shown_by_what_the_first_process_computes(lab, release):
    lab.write("train.py", POOL + "    pool.submit(train, x).result()\ntorch.nn.Linear(400, 1)(torch.as_tensor(x))")
    assert "it trains outside" in compared(lab, release("new", "nothing"), code=3).reason


def test_a_change_between_the_calls_of_a_closure_is_an_update(lab, release):
    lab.write(
        "train.py",
        """import os, torch
model, x = torch.nn.Linear(30, 30), torch.randn(40, 30)
optimizer = torch.optim.LBFGS(model.parameters(), max_iter=6, history_size=1 if os.environ["CHANGES"] else 5)
def closure():
    optimizer.zero_grad()
    (loss := model(x).square().mean()).backward()
    return loss
optimizer.step(closure)""",
    )
    assert {found.kind for found in compared(lab, release("new", "history"), code=1).differences} == {"update"}
