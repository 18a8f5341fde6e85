"""What triage varies about a script when no single call was found at fault: the switches that apply from outside."""

from typing import Any

from packaging.version import Version

from layerlab.cases.interface import Case
from layerlab.cases.layers.remedies import INDUCTOR_SWITCHES, attention_line, library_off
from layerlab.cases.repro.excerpt import switch_lines
from layerlab.cases.script.case import ScriptCase
from layerlab.cases.settings import SETTINGS
from layerlab.cases.symptom import Symptom
from layerlab.cases.variants import Remedy, Variants


def variants(case: ScriptCase, symptom: Symptom) -> Variants:
    stages = {
        "eager": case.with_settings(compile=False),
        "dynamo": case.with_settings(compile_backend="eager"),
        "aot_autograd": case.with_settings(compile_backend="aot_eager"),
        "inductor": case,
    }
    return Variants(
        frozenset(["cudnn", "onednn"]),
        case.with_settings(**library_off(case, symptom)),
        compiler_stages=stages if symptom.has_compiled else {},
    )


def _without_fast_path(case: ScriptCase, symptom: Symptom) -> list[Remedy]:
    """MultiheadAttention and TransformerEncoderLayer then run in inference as they do in training."""
    line = "torch.backends.mha.set_fastpath_enabled(False)"
    if Version(symptom.versions.get("torch", "0")).release < (2, 3):
        return []
    variant = case.with_settings(fast_path=False)
    return [Remedy("setting", "fast_path=false", line, variant)] if variant != case else []


def remedies(case: ScriptCase, symptom: Symptom, minimal: Case) -> list[Remedy]:
    changes: list[tuple[str, Any, str]] = []
    if symptom.has_compiled:
        changes += [("dynamic", dynamic, f"torch.compile(model, dynamic={dynamic})") for dynamic in (False, True)]
        changes += [
            ("compile_options", ((name, value),), f"torch._inductor.config.{name} = {value}")
            for name, (value, device) in INDUCTOR_SWITCHES.items()
            if device in (None, symptom.device)
        ]
        changes.append(("compile_backend", "aot_eager", "torch.compile(model, backend='aot_eager')"))
        changes.append(("compile", False, "export TORCHDYNAMO_DISABLE=1"))
    else:
        library = "cudnn" if symptom.device == "cuda" else "onednn"
        changes.append((library, False, "\n".join(switch_lines(library, False))))
        changes.append(("sdpa_backend", "math", attention_line("math", symptom)))
    return _without_fast_path(case, symptom) + [
        Remedy("setting", f"{key}={SETTINGS[key].kind.write(value)}", line, variant)
        for key, value, line in changes
        if (variant := case.with_settings(**{key: value})) != case
    ]
