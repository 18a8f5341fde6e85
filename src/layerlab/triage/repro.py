"""Writes repro.py: a script that exits with 0 unless the bug is there."""

import json
import math
import pprint
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from layerlab.cases.case import Case
from layerlab.results.records import Result, WrongValues
from layerlab.runner.parent import worker_files
from layerlab.triage import source
from layerlab.triage.bugs import layer_of
from layerlab.triage.script import Script, indented, keywords, literal
from layerlab.verdicts.metrics import Metric
from layerlab.worker.protocol import WEAK_CHECK

SIGN = "BUG:"  # starts the line with which a script reports wrong values, or too much time or memory
MEASURED = "measured:"
MODEL_FOLDER = "model"

_GAUGES = {
    "device_time": {"cpu": "cpu_time", "cuda": "gpu_time"},
    "memory": {"cpu": "cpu_memory", "cuda": "gpu_memory"},
    "host_time": {"cuda": "host_time"},
    "first_call_time": {"cpu": "first_call_time", "cuda": "first_call_time"},
    "build_time": {"cpu": "wall_time", "cuda": "wall_time"},
}


@dataclass(frozen=True)
class Subject:
    """What a script is to show."""

    case: Case
    seen: Result
    symptom: str
    wrong: WrongValues | None = None
    metric: Metric | None = None
    limit: float = math.inf  # of the metric


@dataclass(frozen=True)
class Repro:
    text: str
    files: dict[str, str] = field(default_factory=dict)  # that it needs beside it


def shortest(subject: Subject) -> Repro | None:
    """With torch's random values. None where a tolerance is compared, since that was found for the lab's."""
    return None if subject.wrong and not _is_plainly_not_finite(subject) else short(subject, same_bits=False)


def short(subject: Subject, same_bits: bool = True) -> Repro | None:
    """One file. None where the case needs more of the worker than a reader could take in."""
    backend = subject.case.setting("backend")
    is_in_build = subject.metric.name == "build_time" if subject.metric else subject.seen.phase == "build"
    if backend != "torch" and not (backend == "tensorrt" and is_in_build):
        return None
    varies = subject.seen.phase == "check" and not subject.wrong  # between calls, under `deterministic`
    by_identity = subject.wrong is not None and subject.wrong.by_identity
    if subject.seen.status == "wrong" and (varies or by_identity or subject.case.setting("cuda_graph")):
        return None
    script = Script(subject.case, subject.seen.machine.device, same_bits)
    lines = _in_torch(script, subject) if backend == "torch" else _build(script, subject)
    if subject.seen.status == "timeout":
        lines.insert(0, f"faulthandler.dump_traceback_later({subject.seen.time_limit:g}, exit=True)")
    return Repro(_heading(subject) + script.excerpt.text("\n".join([*lines, "print('ok')"])) + "\n")


def whole(subject: Subject) -> Repro:
    """Runs the case through a copy of the worker, just as the lab does."""
    job = json.loads(json.dumps(subject.case.job))  # as the worker gets it
    if subject.case.layers[0].op.is_model:
        job = {**job, "layers": [{**job["layers"][0], "args": job["layers"][0]["args"] | {"path": _model(subject)}}]}
    lines = [
        "import sys\nfrom math import inf, nan  # noqa: F401\n",
        "from worker.standalone import run\n",
        f"JOB = {pprint.pformat(job, width=110, sort_dicts=False)}\n",
        f"outcome = run(JOB, {subject.seen.machine.device!r}, time_limit={subject.seen.time_limit})",
        f"if outcome['status'] == 'wrong':\n    sys.exit(f\"{SIGN} {{outcome['message']}}\")",
        "if outcome['status'] not in ('pass', 'skipped'):\n    sys.exit(outcome['message'])",
    ]
    if subject.metric:
        lines += [f"value = outcome[{subject.metric.name!r}]", *_against_limit(subject)]
    files = {path.replace(source.ROOT, "worker", 1): text for path, text in worker_files().items()}
    return Repro(_heading(subject) + "\n".join([*lines, "print('ok')\n"]), files)


def _heading(subject: Subject) -> str:
    case = subject.case
    text = f"onnx path={_model(subject)}" if case.layers[0].op.is_model else case.text
    lines = [*textwrap.wrap(text, 110, break_on_hyphens=False), "Exits with 0 unless the bug is there. See issue.md."]
    return "".join(f"# {line}\n" for line in lines)


def _model(subject: Subject) -> str:
    return f"{MODEL_FOLDER}/{Path(subject.case.job['layers'][0]['args']['path']).name}"


def _in_torch(script: Script, subject: Subject) -> list[str]:
    lines, incoming = script.set_up(), script.incoming()
    gradients = [f"grad_{output} = {tensor}" for output, tensor in incoming.items()]
    ends = f"[{', '.join(incoming)}]", f"[{', '.join(f'grad_{output}' for output in incoming)}]"
    wait = ["torch.cuda.synchronize()"] * (script.device == "cuda")
    is_graph = subject.case.setting("cuda_graph")
    if not subject.metric and not is_graph:
        before, after = _value_check(script, subject) if subject.wrong else ([], [])
        kept = _kept_gradients(script, subject)
        backward = [*gradients, *kept, f"torch.autograd.backward({ends[0]}, {ends[1]})"] if incoming else []
        return [*lines, *before, *script.forward(), *backward, *wait, *after, *_shape_check(script, subject)]

    # A call that is made again and again, with its incoming gradients made once.
    lines += [
        line.replace(f"{output}.dtype", _result_dtype(script)) for output, line in zip(incoming, gradients, strict=True)
    ]
    body = script.forward()
    body += [f"torch.autograd.grad({ends[0]}, [{', '.join(script.leaves())}], {ends[1]})"] * bool(incoming)
    is_first = subject.metric is not None and subject.metric.name == "first_call_time"
    lines += ["\n\ndef call():", *indented([*body, *wait[:is_first]]), "\n"]
    if is_graph:
        lines += [
            "stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()",
            "torch.cuda.synchronize()\nwith torch.cuda.stream(stream):\n    call()\ntorch.cuda.synchronize()",
            "with torch.cuda.graph(graph, stream=stream):\n    call()\ngraph.replay()",
            *wait,
        ]
    if is_first and script.device == "cuda":
        lines.insert(0, "os.environ['CUDA_CACHE_DISABLE'] = '1'  # as on a machine that has never compiled it")
    return lines + _measurement(script, subject, "graph.replay" if is_graph else "call")


def _result_dtype(script: Script) -> str:
    autocast = script.case.setting("autocast")
    return f"torch.{script.case.setting('dtype') if autocast == 'off' else autocast}"


def _build(script: Script, subject: Subject) -> list[str]:
    case, take = subject.case, script.excerpt.take
    settings = {key: case.setting(key) for key in ("tf32", "workspace", "compute_capability")}
    capability = "'{}.{}'.format(*torch.cuda.get_device_capability())" if script.device == "cuda" else "None"
    builder, log = take("backends/trt_builder", "Builder"), take("backends/trt_builder", "Log")
    lines = [f"builder = {builder}({settings}, {capability}, {log}({take('libraries', 'tensorrt')}()))"]
    if case.layers[0].op.is_model:
        lines += [*script.tensors(0), f"builder.parse({_model(subject)!r}, t)"]
    else:
        lines.append(f"network = {take('backends/trt_network', 'Network')}(builder, torch.{case.setting('dtype')})")
        for index, layer in enumerate(script.layers):
            lines += [*script.tensors(index), *[f"x = network.input({script.input(0)})"] * (index == 0)]
            add = take("backends/trt_layers", layer["family"], known=layer["args"])
            arguments = [script.named("t", index), literal(layer["outputs"]["output"]), *keywords(layer["args"])]
            lines.append(f"x = {add}(network, x, {', '.join(arguments)})")
        lines.append("network.output(x)")
    return lines + (_measurement(script, subject, "builder.serialize") or ["builder.serialize()"])


def _measurement(script: Script, subject: Subject, call: str) -> list[str]:
    if not subject.metric:
        return []
    gauge = script.excerpt.take("gauges", _GAUGES[subject.metric.name][script.device])
    return [f"value = {gauge}({call})", *_against_limit(subject)]


def _against_limit(subject: Subject) -> list[str]:
    unit = "bytes" if subject.metric and subject.metric.name == "memory" else "seconds"
    return [
        f"limit = {literal(float(f'{subject.limit:.3g}'))}  # between good and bad, on the reporter's machine",
        f"print(f'{MEASURED} {{value:.4g}} {unit}')",
        f"if value > limit:\n    sys.exit(f'{SIGN} {{value:.4g}} {unit} is over {{limit:.4g}}')",
    ]


def _shape_check(script: Script, subject: Subject) -> list[str]:
    if subject.seen.status != "wrong" or subject.wrong:
        return []
    if found := re.fullmatch(r"(\w+)'s (\w+) has dtype (\w+), not (.*)", subject.seen.message):
        op, name, _, right = found.groups()
        allowed = f"[{', '.join(f'torch.{dtype}' for dtype in right.split(' or '))}]"
        outputs = [script.output(index, name) for index, layer in enumerate(script.layers) if layer["op"] == op]
        return [f"assert {output}.dtype in {allowed}, f'{SIGN} {{{output}.dtype}}'" for output in outputs]
    return [
        f"assert {script.output(index, name)}.shape == {tuple(shape)}, f'{SIGN} {{{script.output(index, name)}.shape}}'"
        for index, layer in enumerate(script.layers)
        for name, shape in layer["outputs"].items()
    ]


def _kept_gradients(script: Script, subject: Subject) -> list[str]:
    """Those that flow between the layers of a chain, where the check needs them."""
    if not subject.wrong:
        return []
    index, tensor = layer_of(subject.wrong)
    around = [n for n in (index - 1, index) if 0 <= n < len(script.layers) - 1 and tensor.startswith("grad_")]
    return [f"if {y}.requires_grad:\n    {y}.retain_grad()" for y in (script.output(n, "output") for n in around)]


def _value_check(script: Script, subject: Subject) -> tuple[list[str], list[str]]:
    """The lines that go before the call, which may update tensors in place, and those that go after it."""
    wrong = subject.wrong
    assert wrong
    index, tensor = layer_of(wrong)
    layer, t = script.layers[index], script.named("t", index)
    of = tensor.removeprefix("grad_") if tensor.startswith("grad_") else None
    source_of = script.input(index) if of == layer["input"] else f"{t}[{of!r}]"
    seen = f"{source_of}.grad" if of else script.output(index, tensor)
    is_whole = _compared_all(subject.seen)
    report = f"sys.exit(f'{SIGN} {{int(wrong.sum())}} of {{wrong.numel()}} values of {tensor} "
    if _is_plainly_not_finite(subject):
        return [], [f"wrong = ~{seen}.isfinite()", f"if wrong.any():\n    {report}are not finite')"]

    cuts = {name: _slices(box) for name, box in wrong.tile.index.items()} if wrong.tile else {}
    leaf = ".requires_grad_()" * bool(of)

    def exact(name: str, value: str, is_pattern: bool = False) -> str:
        converted = "" if is_pattern else f".detach().to(torch.float64, copy=True).contiguous(){leaf}"
        return f"exact[{name!r}] = {value}{cuts.get(name, '')}{converted}"

    before = ["exact = {}", *(exact(name, f"{t}[{name!r}]", bool(s["fill"])) for name, s in layer["tensors"].items())]
    after = ["# The same layer in float64, spelled out without the op under test."]
    after += [exact(layer["input"], script.input(index))] if index else []
    reference = script.op_call(index, 1, "exact", wrong.reading | (wrong.tile.args if wrong.tile else {}))
    if of:
        outputs = [(place, script.output(index, name)) for place, name in enumerate(layer["outputs"])]
        flowing = {
            f"results[{place}]": f"grad_{y}.double()" if y in script.incoming() else f"{y}.grad.double()"
            for place, y in outputs
            if y in script.incoming() or place == 0
        }
        after += [
            f"results = {reference}",
            f"torch.autograd.backward([{', '.join(flowing)}], [{', '.join(flowing.values())}])",
        ]
        after.append(f"seen, expected = {seen}.double(), exact[{of!r}].grad")
    else:
        after.append(f"expected = {reference}[{list(layer['outputs']).index(tensor)}]")
        after.append(f"seen = {seen}{cuts.get(tensor, '')}.double()")
    tolerance = wrong.widest_tolerance or wrong.tolerance
    if not (
        is_whole and (wrong.nearby_error or 0) > tolerance
    ):  # rows have tolerances of their own, and this one's is known
        starts = [start or 0 for start, _ in wrong.tile.index.get(tensor, ())] if wrong.tile else []
        place = [at - start for at, start in zip(wrong.index, [*starts, *[0] * len(wrong.index)], strict=False)]
        after += [f"seen, expected = seen{place}, expected{place}"] if place else []
        tolerance = wrong.tolerance
    after.append(f"wrong = ~torch.isclose(seen, expected, rtol=0, atol={tolerance:.3g}, equal_nan=True)")
    after.append(f"if wrong.any():\n    {report}are off, by up to {{(seen - expected).abs().max():.3g}}')")
    return before, after


def _is_plainly_not_finite(subject: Subject) -> bool:
    """So that no reference is needed: every right value is finite, and a wrong one is not."""
    wrong, layers = subject.wrong, subject.case.job["layers"]
    means = [spec["mean"] for layer in layers for spec in (*layer["tensors"].values(), *layer["gradients"].values())]
    is_plain = _compared_all(subject.seen) and all(map(math.isfinite, means))
    return bool(is_plain and wrong and not math.isfinite(float(wrong.seen)) and math.isfinite(float(wrong.expected)))


def _compared_all(result: Result) -> bool:
    """A wide tolerance makes a check partial too, but leaves no element out."""
    return all(note.endswith(WEAK_CHECK) for note in result.notes)


def _slices(box: list[tuple[int | None, int | None]]) -> str:
    cuts = (":".join("" if end is None else str(end) for end in cut) for cut in box)
    return f"[{', '.join(cuts)}]" if box else ""
