"""The repro script of a model in ONNX Runtime. For wrong values, it compares with a run without optimizations."""

from layerlab.cases.layers import repro as layer_repro
from layerlab.cases.layers.case import LayerCase
from layerlab.cases.layers.repro_lines import Script
from layerlab.cases.repro.script import SIGN, Repro, heading
from layerlab.cases.symptom import Symptom
from layerlab.cases.variants import ReproStyle


def repro(case: LayerCase, symptom: Symptom, style: ReproStyle) -> Repro | None:
    if case.setting("backend") != "onnxruntime" or style == "with_worker":
        return layer_repro.repro(case, symptom, style)
    return _in_onnx_runtime(case, symptom) if style == "exact_inputs" else None


def _in_onnx_runtime(case: LayerCase, symptom: Symptom) -> Repro | None:
    if symptom.metric or symptom.status == "timeout" or (symptom.status == "wrong" and not symptom.wrong):
        return None
    script, args = Script(case, "cpu", True, symptom.resolved), case.bundled.job["layers"][0]["args"]
    start = f"{script.excerpt.take('checking/ort_sessions', 'ort_session')}({args['path']!r}"
    names = [symptom.wrong.name] if symptom.wrong else None
    lines = [
        *script.tensors(0),
        "feeds = {name: tensor.numpy() for name, tensor in t.items()}",
        f"seen = {start}, {args['optimize']!r}, {case.setting('threads')}).run({names}, feeds)",
    ]
    if symptom.wrong:
        lines += [
            f"expected = {start}, 'off').run({names}, feeds)",
            "seen, expected = torch.tensor(seen[0]).double(), torch.tensor(expected[0]).double()",
            f"wrong = ~torch.isclose(seen, expected, rtol=0, atol={symptom.wrong.tolerance:.3g}, equal_nan=True)",
            f"if wrong.any():\n    sys.exit(f'{SIGN} {{int(wrong.sum())}} values change with optimization')",
        ]
    return Repro(heading(case) + script.excerpt.text("\n".join([*lines, "print('ok')"])) + "\n")
