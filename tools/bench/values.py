"""Measures the comparison of values: planted changes that it places, and healthy programs that it leaves alone.

usage: values.py planted PYTHON FOLDER [MODEL-DTYPE[:NAME]...]
       values.py healthy OLD NEW FOLDER [NAME...]
       values.py cost PYTHON FOLDER
OLD and NEW are stacks. The comparisons time nothing, so they run side by side: JOBS at once, or one on each core.
With BASELINE=1, the old stack's side is what a baseline holds of it.
`planted` and `cost` need transformers, torchvision and timm.
"""

import contextlib
import os
import statistics
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from layerlab.lab.baselines import file, saving
from layerlab.lab.values.comparing import Reference, compare_values, trace_options
from layerlab.runner import protection
from layerlab.runner.tracing import Trace, recording_folder
from layerlab.stacks import launch
from layerlab.stacks.catalog import Catalog
from layerlab.util.folder import Folder
from layerlab.verdicts.values.finding import in_words
from layerlab.worker.scripts import launching
from layerlab.worker.scripts.journal import Figures
from layerlab.worker.scripts.settings import Settings
from layerlab.worker.scripts.traced_runs import TRACE_VARIABLES, trace_fields

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tools"))
from planted_changes import PLACES  # noqa: E402

HEALTHY = (
    "compiled trainer lightning generate long_training mlp cnn cnn_bfloat16 gpt gpt_bfloat16 attention_dropout encoder "
    "lstm sampling greedy_bfloat16 unseeded loader_workers without_modules gan lbfgs checkpointed saves signal"
)
SECONDS = 600
USES_BASELINE = bool(os.environ.get("BASELINE"))


def launched(folder, stack_name, arguments, variables, settings):
    stack = Catalog(folder).resolve_one(stack_name)
    python = launch.command(stack, folder)[-1]
    env = TRACE_VARIABLES | launch.environment(stack) | {"OMP_NUM_THREADS": "1"} | variables
    env.setdefault("CONDA_PREFIX", str(Path(python).parents[1]))
    with protection.places(folder, in_place=True) as places:
        command = launching.Command([python, *map(str, arguments)], env, python, cwd=str(folder.root))
        run = launching.launch(command, places, settings, launching.Unattended(SECONDS, lambda: None, r"took (\S+)"))
    if run.code:
        print(run.output[-1500:])
    return run


def traced(folder, stack_name, arguments, variables, options):
    run = launched(folder, stack_name, arguments, variables, Settings("trace", options))
    return Trace.of({"status": "error" if run.code else "pass", "message": f"status {run.code}", **trace_fields(run)})


def saved(run):
    """Returns what answers for a stack from its baseline."""
    traces = {name: file.packed(trace) for name, trace in saving.saved_traces(run).items()}
    print(f"{run.args[2][1:]}: its baseline's traces take {sum(map(len, traces.values())) / 1024:.0f} KiB", flush=True)
    return file.Baseline.model_construct(traces=traces).trace


def healthy_program(folder, old, new, name):
    run_old, run_new = (partial(traced, folder, s, [ROOT / "tests/programs/healthy.py", name], {}) for s in (old, new))
    with recording_folder(folder) as recording:
        found = compare_values(Reference(saved(run_old) if USES_BASELINE else run_old, recording), run_new, "")
    largest = found.largest and f"{found.largest.size:.1e} at noise {found.largest.noise:.1e}"
    detail = in_words(found.differences[0], found) if found.differences else found.reason or largest
    print(f"{name}: {found.agreement} in {found.runs} runs, {found.unaligned} unaligned; {detail}", flush=True)
    return found.agreement


def planted_change(reference, run, title, name):
    with recording_folder(run.args[0]) as own:  # against a baseline, the new stack may record itself
        reference = Reference(reference.run, own) if USES_BASELINE else reference
        found = compare_values(reference, partial(run.func, *run.args[:-1], {"PLANT": name}), "")
    first = found.differences[0] if found.differences else None
    is_placed = first is not None and PLACES[title.partition("-")[0]][name] in first.where
    outcome = "placed" if is_placed else "misplaced" if first else found.agreement
    largest = found.largest and f"{found.largest.size:.1e} at noise {found.largest.noise:.1e}, {found.largest.where}"
    print(f"{title}, {name}: {outcome}; {in_words(first, found) if first else found.reason or largest}", flush=True)
    return title.partition("-")[2], outcome


def planted(pool, folder, python, chosen):
    wanted = {}
    for word in chosen or [f"{model}-{dtype}" for model in PLACES for dtype in ("float32", "bfloat16")]:
        title, _, name = word.partition(":")
        wanted.setdefault(title, []).extend([name] if name else PLACES[title.partition("-")[0]])
    with contextlib.ExitStack() as folders:
        references = [
            Reference(
                partial(traced, folder, python, [ROOT / "tools/planted_changes.py", *title.split("-")], {}),
                folders.enter_context(recording_folder(folder)),
            )
            for title in wanted
        ]
        ready = zip(pool.map(prepared, references), references, wanted.items(), strict=True)
        jobs = [
            pool.submit(planted_change, reference, live.run, title, name)
            for reference, live, (title, names) in ready
            for name in names
        ]
        return Counter(job.result() for job in jobs)


def prepared(reference):
    """The old stack's runs are made once for all changes of a model."""
    if USES_BASELINE:
        return Reference(saved(reference.run), "")
    reference.trace("record")
    reference.trace("replay", jitter=1)
    return reference


def cost(folder, python):
    """A summary takes every value in the steps whose index is a power of two, and in the others only a few."""
    summary = Settings("trace", trace_options("summarize", ""))
    for model in (["llama"], ["resnet50"], ["resnet50", "--images", 64, "--channels-last"]):
        run = partial(launched, folder, python, variables={})
        command = [ROOT / "tools/models.py", *model, "--steps"]
        plain = statistics.median(run([*command, 33], settings=Settings()).printed_times[4:])
        short, *long = (run([*command, steps], settings=summary) for steps in (33, 330)[: 1 + (model == ["llama"])])
        hashed = statistics.median(run([*command, 4, "--debug-mode"], settings=Settings()).printed_times[1:])
        whole, mean = (
            statistics.median(short.printed_times[n] for n in (4, 8, 16, 32)),
            statistics.fmean(short.printed_times[1:]),
        )
        ratios = (
            f"a whole traced step {whole / plain:.2f}x, the mean {mean / plain:.2f}x, DebugMode {hashed / plain:.1f}x"
        )
        print(f"{model}: {1000 * plain:.1f} ms; {ratios}", flush=True)
        for figures in (run.all(Figures)[0] for run in (short, *long)):
            print(
                f"  {figures.steps} steps: {figures.gpu_memory / 2**20:.0f} MiB"
                f", and {figures.host_memory / 2**20:.0f} on the host"
            )


def main(part, *words):
    if part == "cost":
        return cost(Folder(Path(words[1]).absolute()), words[0])
    with ProcessPoolExecutor(int(os.environ.get("JOBS", len(os.sched_getaffinity(0))))) as pool:
        if part == "planted":
            print(planted(pool, Folder(Path(words[1]).absolute()), words[0], words[2:]))
        else:
            each = partial(healthy_program, Folder(Path(words[2]).absolute()), *words[:2])
            print(Counter(pool.map(each, words[3:] or HEALTHY.split())))
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
