"""Writes the lines of repro.py that make a case's tensors and call its layers, with the worker's own functions."""

from typing import Any

from layerlab.cases.layers.case import LayerCase
from layerlab.cases.repro import excerpt
from layerlab.cases.repro.excerpt import Excerpt
from layerlab.cases.repro.script import indented, keywords, literal
from layerlab.worker.protocol import Device, LayerSpec, TensorSpec

_SWITCHES = ("cudnn", "cudnn_benchmark", "deterministic", "tf32", "matmul_tf32", "onednn")


class Script:
    """Builds the lines of a script. Layer N of a chain has tensors `tN`, function `layerN` and output `yN`."""

    def __init__(self, case: LayerCase, device: Device, same_bits: bool = True) -> None:
        """Without `same_bits`, torch.randn makes the values, which shortens the script by about twenty lines."""
        self.same_bits = same_bits
        self.case, self.device, self.layers = case, device, case.job["layers"]
        self.excerpt = Excerpt()

    def named(self, stem: str, index: int) -> str:
        return f"{stem}{index + 1}" if len(self.layers) > 1 else stem

    def switches(self) -> list[str]:
        case, lines = self.case, []
        if case.setting("deterministic") and self.device == "cuda":
            lines.append("os.environ.setdefault('CUBLAS_WORKSPACE_CONFIG', ':4096:8')")
        for key in [key for key in _SWITCHES if key in case.settings] + ["threads"] * (self.device == "cpu"):
            lines += excerpt.switch_lines(key, case.setting(key))
        has_attention = any(layer["family"] == "sdpa" for layer in self.layers)
        if has_attention and case.settings.keys() & {"sdpa_backend", "cudnn"}:
            choose = self.excerpt.take("switches", "choose_attention")
            lines.append(f"{choose}({case.setting('sdpa_backend')!r}, cudnn={case.setting('cudnn')})")
        has_dropout = any(layer["args"].get("dropout") or layer["args"].get("dropout_p") for layer in self.layers)
        if has_dropout or not self.same_bits:
            lines.append(f"torch.manual_seed({case.setting('seed') % 2**63})")
        return lines

    def tensors(self, index: int) -> list[str]:
        made = self.layers[index]["tensors"].items()
        entries = [f"    {name!r}: {self._tensor(spec, f'{index} {name}')}," for name, spec in made]
        return [f"{self.named('t', index)} = {{", *entries, "}"] if entries else [f"{self.named('t', index)} = {{}}"]

    def set_up(self) -> list[str]:
        lines = self.switches()
        for index in range(len(self.layers)):
            made = self.op_call(index, 0, self.named("t", index))
            lines += [*self.tensors(index), f"{self.named('layer', index)} = {made}"]
        return lines

    def op_call(self, index: int, part: int, tensors: str, changed: dict[str, Any] | None = None) -> str:
        """Returns the source of a call to a layer's function (part 0) or to its reference (part 1)."""
        layer = self.layers[index]
        key, bound = excerpt.op_function(layer["family"], part)
        args = layer["args"] | bound | (changed or {})
        name = self.excerpt.take(*key, known=args | {"t": frozenset([layer["input"], *layer["tensors"]])})
        return f"{name}({', '.join([tensors, *keywords(args)])})"

    def input(self, index: int) -> str:
        return self.named("y", index - 1) if index else f"{self.named('t', 0)}[{self.layers[0]['input']!r}]"

    def output(self, index: int, name: str) -> str:
        return self.named("y" if name == "output" else name, index)

    def forward(self) -> list[str]:
        lines = []
        for index, layer in enumerate(self.layers):
            outputs = ", ".join(self.output(index, name) for name in layer["outputs"])
            first = "[0]" if _gives_tuple(layer) and len(layer["outputs"]) == 1 else ""
            lines.append(f"{outputs} = {self.named('layer', index)}({self.input(index)}){first}")
        if (dtype := self.case.setting("autocast")) == "off":
            return lines
        uncached = ", cache_enabled=False" if self.case.setting("cuda_graph") else ""
        return [f"with torch.autocast({self.device!r}, torch.{dtype}{uncached}):", *indented(lines)]

    def incoming(self) -> dict[str, str]:
        """Maps each output's variable to the source of the gradient that the backward pass starts from."""
        found, has_leaf = {}, False
        for index, layer in enumerate(self.layers):
            has_leaf |= any(spec["requires_grad"] for spec in layer["tensors"].values())
            for name, spec in layer["gradients"].items() if has_leaf else ():
                output = self.output(index, name)
                found[output] = self._tensor(spec, f"{index} grad_{name}", dtype=f"{output}.dtype")
        return found

    def leaves(self) -> list[str]:
        return [
            f"{self.named('t', index)}[{name!r}]"
            for index, layer in enumerate(self.layers)
            for name, spec in layer["tensors"].items()
            if spec["requires_grad"]
        ]

    def _tensor(self, spec: TensorSpec, name: str, dtype: str | None = None) -> str:
        shape, dtype, take = tuple(spec["shape"]), dtype or f"torch.{spec['dtype']}", self.excerpt.take
        if spec["fill"]:
            mask = take("inputs", "mask", known={"fill": spec["fill"]})
            text = f"{mask}({spec['fill']!r}, {shape[0]}, {shape[1]}, {dtype}, {self.device!r})"
        elif not self.same_bits:
            text = f"torch.randn({shape}, dtype={dtype}, device={self.device!r})"
            text += f".mul_({spec['std']:.3g})" * (spec["std"] != 1) + f".add_({literal(spec['mean'])})" * (
                spec["mean"] != 0
            )
        else:
            spread = {
                key: value for key, value in (("mean", spec["mean"]), ("std", spec["std"])) if value != (key == "std")
            }
            arguments = [repr(f"{self.case.setting('seed')} {name}"), str(shape), dtype, repr(self.device)]
            text = f"{take('inputs', 'filled')}({', '.join([*arguments, *keywords(spread)])})"
        if spec["channels_last"]:
            text += f".to(memory_format=torch.channels_last{'_3d' * (len(shape) == 5)})"
        if spec["strides"] or spec["offset"]:
            strides = tuple(spec["strides"]) if spec["strides"] else "x.stride()"
            text = f"{take('inputs', 'restride')}({'x := ' * (not spec['strides'])}{text}, {strides}, {spec['offset']})"
        return text + ".requires_grad_()" * spec["requires_grad"]


def _gives_tuple(layer: LayerSpec) -> bool:
    return layer["family"] in ("batch_norm", "instance_norm", "rnn")
