"""Writes the repro script of a layer case as a single file that does not need layerlab."""

import math

from layerlab.cases.layers import repro_reference
from layerlab.cases.layers.case import LayerCase
from layerlab.cases.layers.repro_lines import Script
from layerlab.cases.repro import excerpt
from layerlab.cases.repro.script import SIGN, Repro, against_limit, heading, indented, keywords, literal, with_worker
from layerlab.cases.symptom import Symptom
from layerlab.cases.variants import ReproStyle

_GAUGES = {
    "device_time": {"cpu": "cpu_time", "cuda": "gpu_time"},
    "memory": {"cpu": "cpu_memory", "cuda": "gpu_memory"},
    "host_time": {"cuda": "host_time"},
    "first_call_time": {"cpu": "first_call_time", "cuda": "first_call_time"},
    "build_time": {"cpu": "wall_time", "cuda": "wall_time"},
}


def repro(case: LayerCase, symptom: Symptom, style: ReproStyle) -> Repro | None:
    if style == "with_worker":
        return with_worker(case, symptom)
    return _in_one_file(case, symptom, same_bits=style == "exact_inputs")


def _in_one_file(case: LayerCase, symptom: Symptom, same_bits: bool) -> Repro | None:
    """Returns a single-file repro script, or None if none can be written.

    That is so if the script would need too much of the worker's code, or if its tolerance holds only for the lab's own
    inputs and `same_bits` is false.
    """
    if symptom.wrong and not same_bits and not _is_plainly_not_finite(case, symptom):
        return None
    backend = case.setting("backend")
    is_in_build = symptom.metric == "build_time" if symptom.metric else symptom.phase == "build"
    if backend != "torch" and not (backend == "tensorrt" and is_in_build):
        return None
    varies = symptom.phase == "check" and not symptom.wrong  # results differ between calls, despite `deterministic`
    by_identity = symptom.wrong is not None and symptom.wrong.by_identity
    has_dropout = any(layer["args"].get(key) for layer in case.job["layers"] for key in ("dropout", "dropout_p"))
    has_dropout |= bool(case.setting("compile")) and any("dropout" in layer["op"] for layer in case.job["layers"])
    needs_masks = has_dropout and symptom.status == "wrong" and not _is_plainly_not_finite(case, symptom)
    if symptom.status == "wrong" and (varies or by_identity or needs_masks or case.setting("cuda_graph")):
        return None
    if any(layer.is_operator for layer in case.layers) and not symptom.resolved:
        return None
    if not repro_reference.is_enough(case, symptom):
        return None
    script = Script(case, symptom.device, same_bits, symptom.resolved)
    lines = _in_torch(script, symptom) if backend == "torch" else _build(script, symptom)
    if symptom.status == "timeout":
        lines.insert(0, f"faulthandler.dump_traceback_later({symptom.time_limit:g}, exit=True)")
    return Repro(heading(case) + script.excerpt.text("\n".join([*lines, "print('ok')"])) + "\n")


def _in_torch(script: Script, symptom: Symptom) -> list[str]:
    lines, incoming = script.set_up(), script.incoming()
    gradients = [f"grad_{output} = {tensor}" for output, tensor in incoming.items()]
    ends = f"[{', '.join(incoming)}]", f"[{', '.join(f'grad_{output}' for output in incoming)}]"
    wait = ["torch.cuda.synchronize()"] if script.device == "cuda" else []
    is_graph = script.case.setting("cuda_graph")
    if not symptom.metric and not is_graph:
        before, after = _value_check(script, symptom) if symptom.wrong else ([], [])
        kept = _kept_gradients(script, symptom)
        backward = [*gradients, *kept, f"torch.autograd.backward({ends[0]}, {ends[1]})"] if incoming else []
        before += _poisoning(script, symptom)
        return [*lines, *before, *script.forward(), *backward, *wait, *after, *_shape_check(script, symptom)]

    # Timing and CUDA graphs repeat the call, so the output gradients are made once, outside it.
    lines += [
        line.replace(f"{output}.dtype", _result_dtype(script)) for output, line in zip(incoming, gradients, strict=True)
    ]
    body = script.forward()
    body += [f"torch.autograd.grad({ends[0]}, [{', '.join(script.leaves())}], {ends[1]})"] if incoming else []
    is_first = symptom.metric in ("first_call_time", "build_time")
    lines += ["\n\ndef call():", *indented([*body, *wait[:is_first]]), "\n"]
    if is_graph:
        lines += [
            "stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()",
            "torch.cuda.synchronize()\nwith torch.cuda.stream(stream):\n    call()\ntorch.cuda.synchronize()",
            "with torch.cuda.graph(graph, stream=stream):\n    call()\ngraph.replay()",
            *wait,
        ]
    if symptom.metric == "build_time":
        lines.insert(0, "import tempfile\nos.environ['TORCHINDUCTOR_CACHE_DIR'] = tempfile.mkdtemp()  # a cold cache")
    if is_first and script.device == "cuda":
        lines.insert(0, "os.environ['CUDA_CACHE_DISABLE'] = '1'  # as on a machine that has never compiled it")
    return lines + _measurement(script, symptom, "graph.replay" if is_graph else "call")


def _poisoning(script: Script, symptom: Symptom) -> list[str]:
    if not (script.same_bits and script.device == "cpu" and symptom.wrong and math.isnan(float(symptom.wrong.seen))):
        return []
    fill = script.excerpt.take("malloc", "fill_new_memory_with_nan")
    return [f"{fill}(True)  # in case the NaN comes from memory that the kernel reads without writing it"]


def _result_dtype(script: Script) -> str:
    autocast = script.case.setting("autocast")
    return f"torch.{script.case.setting('dtype') if autocast == 'off' else autocast}"


def _build(script: Script, symptom: Symptom) -> list[str]:
    case, take = script.case, script.excerpt.take
    settings = {key: case.setting(key) for key in ("tf32", "workspace", "compute_capability")}
    capability = "'{}.{}'.format(*torch.cuda.get_device_capability())" if script.device == "cuda" else "None"
    builder, log = take("backends/trt_builder", "Builder"), take("backends/trt_builder", "Log")
    lines = [f"builder = {builder}({settings}, {capability}, {log}({take('libraries', 'tensorrt')}()))"]
    if case.layers[0].op.is_model:
        lines += [*script.tensors(0), f"builder.parse({case.bundled.job['layers'][0]['args']['path']!r}, t)"]
    else:
        lines.append(f"network = {take('backends/trt_network', 'Network')}(builder, torch.{case.setting('dtype')})")
        for index, layer in enumerate(script.layers):
            lines += [*script.tensors(index), *([f"x = network.input({script.input(0)})"] if index == 0 else [])]
            add = take(*excerpt.tensorrt_function(layer["family"]), known=layer["args"])
            arguments = [script.named("t", index), literal(layer["outputs"]["output"]), *keywords(layer["args"])]
            lines.append(f"x = {add}(network, x, {', '.join(arguments)})")
        lines.append("network.output(x)")
    return lines + (_measurement(script, symptom, "builder.serialize") or ["builder.serialize()"])


def _measurement(script: Script, symptom: Symptom, call: str) -> list[str]:
    if not symptom.metric:
        return []
    gauge = script.excerpt.take("timing/gauges", _GAUGES[symptom.metric][script.device])
    return [f"value = {gauge}({call})", *against_limit(symptom)]


def _shape_check(script: Script, symptom: Symptom) -> list[str]:
    if symptom.status != "wrong" or symptom.wrong:
        return []
    if symptom.returned_none:
        return [f"assert {script.output(len(script.layers) - 1, 'output')} is not None, '{SIGN} it returned None'"]
    if dtype := symptom.wrong_dtype:
        output, right = script.output(dtype.layer, dtype.name), ", ".join(f"torch.{name}" for name in dtype.right)
        return [f"assert {output}.dtype in [{right}], f'{SIGN} {{{output}.dtype}}'"]
    return [
        f"assert {script.output(index, name)}.shape == {tuple(shape)}, f'{SIGN} {{{script.output(index, name)}.shape}}'"
        for index, layer in enumerate(script.layers)
        for name, shape in layer["outputs"].items()
    ]


def _kept_gradients(script: Script, symptom: Symptom) -> list[str]:
    """Returns the lines that retain the gradients between a chain's layers, if the check needs them."""
    if not symptom.wrong or script.case.setting("compile"):
        return []
    index, tensor = symptom.wrong.layer, symptom.wrong.name
    around = [n for n in (index - 1, index) if 0 <= n < len(script.layers) - 1 and tensor.startswith("grad_")]
    return [f"if {y}.requires_grad:\n    {y}.retain_grad()" for y in (script.output(n, "output") for n in around)]


def _value_check(script: Script, symptom: Symptom) -> tuple[list[str], list[str]]:
    """Returns the check's lines for before the call, which may update tensors in place, and for after it."""
    wrong = symptom.wrong
    assert wrong
    index, tensor = wrong.layer, wrong.name
    layer, t = script.layers[index], script.named("t", index)
    of = tensor.removeprefix("grad_") if tensor.startswith("grad_") else None
    source_of = script.input(index) if of == layer["input"] else f"{t}[{of!r}]"
    seen = f"{source_of}.grad" if of else script.output(index, tensor)
    is_whole = symptom.compared_all
    report = f"sys.exit(f'{SIGN} {{int(wrong.sum())}} of {{wrong.numel()}} values of {tensor} "
    if _is_plainly_not_finite(script.case, symptom):
        return [], [f"wrong = ~{seen}.isfinite()", f"if wrong.any():\n    {report}are not finite')"]

    if repro_reference.is_needed(script.case):
        return repro_reference.lines(script, wrong)
    cuts = {name: _slices(box) for name, box in wrong.tile.index.items()} if wrong.tile else {}
    leaf = ".requires_grad_()" if of else ""

    def exact(name: str, value: str, is_pattern: bool = False) -> str:
        converted = "" if is_pattern else f".detach().to(torch.float64, copy=True).contiguous(){leaf}"
        return f"exact[{name!r}] = {value}{cuts.get(name, '')}{converted}"

    before = [
        "exact = {}",
        *(
            exact(name, f"{t}[{name!r}]", bool(s["fill"]) or s["dtype"] == "bool")
            for name, s in layer["tensors"].items()
        ),
    ]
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
    ):  # each row has its own tolerance, and only this element's is known
        starts = [start or 0 for start, _ in wrong.tile.index.get(tensor, ())] if wrong.tile else []
        place = [at - start for at, start in zip(wrong.index, [*starts, *[0] * len(wrong.index)], strict=False)]
        after += [f"seen, expected = seen{place}, expected{place}"] if place else []
        tolerance = wrong.tolerance
    after.append(f"wrong = ~torch.isclose(seen, expected, rtol=0, atol={tolerance:.3g}, equal_nan=True)")
    after.append(f"if wrong.any():\n    {report}are off, by up to {{(seen - expected).abs().max():.3g}}')")
    return before, after


def _is_plainly_not_finite(case: LayerCase, symptom: Symptom) -> bool:
    """Whether a check for NaN and inf needs no reference: every expected value is finite, and a wrong value is not."""
    wrong, layers = symptom.wrong, case.job["layers"]
    means = [spec["mean"] for layer in layers for spec in (*layer["tensors"].values(), *layer["gradients"].values())]
    has_operator = any(layer.is_operator for layer in case.layers)
    has_other_values = any(key.endswith(".file") for _, key in case.keys) or has_operator
    is_plain = symptom.compared_all and all(map(math.isfinite, means)) and not has_other_values
    return bool(is_plain and wrong and not math.isfinite(float(wrong.seen)) and math.isfinite(float(wrong.expected)))


def _slices(box: list[tuple[int | None, int | None]]) -> str:
    cuts = (":".join("" if end is None else str(end) for end in cut) for cut in box)
    return f"[{', '.join(cuts)}]" if box else ""
