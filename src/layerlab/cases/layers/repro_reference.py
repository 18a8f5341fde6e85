"""Writes the value check of a repro script whose case has an operator or is compiled: the whole case in float64."""

from layerlab.cases.layers.case import LayerCase
from layerlab.cases.layers.repro_lines import Script
from layerlab.cases.repro.script import SIGN
from layerlab.cases.symptom import Symptom, WrongValues
from layerlab.worker.protocol import OPERATOR


def is_needed(case: LayerCase) -> bool:
    return bool(case.setting("compile")) or any(layer.is_operator for layer in case.layers)


def is_enough(case: LayerCase, symptom: Symptom) -> bool:
    """Whether such a check can show the bug. It cannot if another reference found it, such as a decomposition."""
    if not symptom.wrong or not is_needed(case):
        return True
    is_between_layers = symptom.wrong.layer > 0 and symptom.wrong.name in ("grad_input", "grad_self", "grad_query")
    return symptom.references[:1] in (["float64"], ["layerlab"]) and not is_between_layers


def lines(script: Script, wrong: WrongValues) -> tuple[list[str], list[str]]:
    """Returns the lines for before the call, which may write to its tensors, and for after it."""
    before = [
        "\n\ndef in_float64(x):",
        "    wide = torch.complex128 if x.is_complex() else torch.float64 if x.is_floating_point() else x.dtype",
        "    return x.detach().to(wide, copy=True).contiguous().requires_grad_(x.requires_grad)\n\n",
    ]
    after = ["# The same in float64, uncompiled and with vendor libraries off."]
    after.append("torch.backends.cudnn.enabled = torch.backends.mkldnn.enabled = False")
    flowing, ends = f"{script.named('exact', 0)}[{script.layers[0]['input']!r}]", dict[str, str]()
    for index, layer in enumerate(script.layers):
        exact, results = script.named("exact", index), script.named("expected", index)
        before.append(f"{exact} = {{name: in_float64(x) for name, x in {script.named('t', index)}.items()}}")
        if layer["family"] == OPERATOR:
            call = f"({script.operator(index, 'exact_call', exact)})({flowing})"
            after.append(f"{results} = {f'[{call}]' if layer['args']['returns_tensor'] else call}")
        else:
            given = f"{{**{exact}, {layer['input']!r}: {flowing}}}" if index else exact
            after.append(f"{results} = {script.op_call(index, 1, given)}")
        flowing = f"{results}[0]"
        outputs = [script.output(index, name) for name in layer["outputs"]]
        ends |= {f"{results}[{n}]": f"in_float64(grad_{y})" for n, y in enumerate(outputs) if y in script.incoming()}

    layer, of = script.layers[wrong.layer], wrong.name.removeprefix("grad_")
    if wrong.name in layer["outputs"]:
        place = list(layer["outputs"]).index(wrong.name)
        pair = script.output(wrong.layer, wrong.name), f"{script.named('expected', wrong.layer)}[{place}]"
    else:
        after.append(f"torch.autograd.backward([{', '.join(ends)}], [{', '.join(ends.values())}])")
        pair = f"{script.named('t', wrong.layer)}[{of!r}].grad", f"{script.named('exact', wrong.layer)}[{of!r}].grad"
    is_complex = any("complex" in spec["dtype"] for one in script.layers for spec in one["tensors"].values())
    seen, expected = (f"torch.view_as_real({one}.resolve_conj())" if is_complex else one for one in pair)
    return before, [
        *after,
        f"seen, expected = {seen}.double(){wrong.index or ''}, {expected}.double(){wrong.index or ''}",
        f"wrong = ~torch.isclose(seen, expected, rtol=0, atol={wrong.tolerance:.3g}, equal_nan=True)",
        f"if wrong:\n    sys.exit(f'{SIGN} {wrong.name} at {wrong.index} is {{seen:.6g}}, not {{expected:.6g}}')",
    ]
