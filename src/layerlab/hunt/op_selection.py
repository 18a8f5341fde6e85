"""What a hunt draws from: the ops that every stack can run, narrowed by --ops and --near."""

from collections.abc import Sequence

from layerlab.cases.interface import Case
from layerlab.cases.random.generator import Generator, can_vary
from layerlab.hunt.steering import Op
from layerlab.lab.bench import Bench
from layerlab.runner.target import Target
from layerlab.util.errors import LabError, suggest

CUDNN_SHARE = 0.2  # of an RNN's weight, for calling cuDNN directly


def ops_to_draw(bench: Bench, targets: Sequence[Target], named: Sequence[str], near: Sequence[Case]) -> list[Op]:
    newest, backends = targets[-1], _backends(targets)
    schemas = bench.operators(newest) if "torch" in backends else []
    generators = {backend: Generator(newest.machine.device, backend, schemas) for backend in backends}
    if near:
        return _near(generators, named, near)
    every = {name for generator in generators.values() for name in generator.ops}
    for word in named:
        if not any(generator.named(word) for generator in generators.values()):
            nearest = suggest(word.lower(), every).partition("Choose")[0]
            raise LabError(f"no random cases of '{word}' can be made for these stacks. {nearest}".strip(), "--ops")
    return [
        Op(generator, name, generator.weight(name) * (CUDNN_SHARE if backend == "cudnn" else 1))
        for backend, generator in generators.items()
        for name in (
            dict.fromkeys(name for word in named for name in generator.named(word)) if named else generator.ops
        )
    ]


def _backends(targets: Sequence[Target]) -> list[str]:
    def has(target: Target, backend: str) -> bool:
        versions, has_gpu = target.probe.versions, bool(target.machine.gpu)
        if backend == "tensorrt":
            return "tensorrt-rtx" in versions or (has_gpu and "tensorrt" in versions)
        return not target.only_builds if backend == "torch" else has_gpu and "cudnn" in versions

    found = [backend for backend in ("torch", "cudnn", "tensorrt") if all(has(target, backend) for target in targets)]
    if not found:
        raise LabError("these stacks have no backend in common that can run here")
    return found


def _near(generators: dict[str, Generator], named: Sequence[str], near: Sequence[Case]) -> list[Op]:
    ops: dict[tuple[str, str], Op] = {}
    for case in filter(can_vary, near):
        generator = generators.get(case.setting("backend"))
        if generator and (not named or any(generator.is_of(case, word) for word in named)):
            op = ops.setdefault((generator.backend, case.ops[0]), Op(generator, case.ops[0], 0))
            op.given.append(case)
            op.weight = len(op.given) ** 0.5
    if not ops:
        what = f"no case of {', '.join(named)}" if named else "no layer or operator"
        advice = "For a script or an ONNX model, first make a suite with `layerlab import`"
        raise LabError(f"it has {what} that these stacks can run. {advice}", "--near")
    return list(ops.values())
