"""Leaves out the workarounds of a program that could not bear on its bug, since each costs whole runs of it."""

import re
from collections.abc import Sequence

from layerlab.cases.variants import Remedy
from layerlab.results.program import Culprit
from layerlab.triage.bugs import Bug, Failure
from layerlab.triage.value_change import ValueChange

WITHOUT_FAST_PATH = "fast_path=false"
_FAST_PATHS = re.compile(r"_native_multi_head_attention|_transformer_encoder_layer_fwd|_nested_tensor_from_mask")
_KERNEL_ERRORS = re.compile(r"(Runtime|NotImplemented|Memory|OutOfMemory|Accelerator|Cuda)Error")
_LIBRARY_CALLS = re.compile(r"conv|linear|mm\b|matmul|einsum|dot|norm|pool|rnn|lstm|gru|gelu|attention|ctc|grid|cudnn")
# The calls for which a setting chooses another kernel. The compiler's settings bear on any call.
_STEERED = {
    "onednn": _LIBRARY_CALLS,
    "cudnn": _LIBRARY_CALLS,
    "sdpa_backend": re.compile(r"attention|sdpa|softmax|bmm"),
}


def is_in_fast_path(bug: Bug, culprits: Sequence[Culprit]) -> bool:
    calls = [bug.difference.function] if isinstance(bug, ValueChange) else [culprit.op for culprit in culprits]
    return any(_FAST_PATHS.search(call or "") for call in calls)


def could_help(remedy: Remedy, bug: Bug, culprits: Sequence[Culprit]) -> bool:
    if (program := bug.seen.program) is None:
        return True
    if isinstance(bug, ValueChange) and not bug.may_be_a_kernel:
        return False
    if culprits and all(culprit.is_unwritten for culprit in culprits):
        return False
    if remedy.change == WITHOUT_FAST_PATH:
        return is_in_fast_path(bug, culprits)
    if (steered := _STEERED.get(remedy.change.partition("=")[0])) is None:
        return True
    if isinstance(bug, Failure) and program.exception:
        is_raised_by_torch = program.traceback_packages[:1] in ([], ["torch"])
        if not (is_raised_by_torch and _KERNEL_ERRORS.search(program.exception)):
            return False
    calls = [bug.difference.function] if isinstance(bug, ValueChange) else [culprit.op for culprit in culprits]
    return not (calls and all(calls)) or any(steered.search(call.lower()) for call in calls)
