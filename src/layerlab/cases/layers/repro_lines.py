"""Writes the lines of repro.py that make a case's tensors and call its layers, with the worker's own functions."""

from typing import Any

from layerlab.cases.layers.case import LayerCase
from layerlab.cases.repro import excerpt
from layerlab.cases.repro.excerpt import Excerpt
from layerlab.cases.repro.script import indented, keywords, literal
from layerlab.worker.protocol import OPERATOR, Device, LayerSpec, Shape, TensorSpec

_SWITCHES = ("cudnn", "cudnn_benchmark", "deterministic", "tf32", "matmul_tf32", "fp16_accumulation", "onednn")


class Script:
    """Builds the lines of a script. Layer N of a chain has tensors `tN`, function `layerN` and output `yN`."""

    def __init__(self, case: LayerCase, device: Device, same_bits: bool = True, resolved: Any = ()) -> None:
        """Without `same_bits`, torch.randn makes the values, which shortens the script by about twenty lines."""
        self.same_bits = same_bits
        self.case, self.device = case, device
        self.layers: list[LayerSpec] = resolved or case.job["layers"]
        self.excerpt = Excerpt()

    def named(self, stem: str, index: int) -> str:
        return f"{stem}{index + 1}" if len(self.layers) > 1 else stem

    def switches(self) -> list[str]:
        case, lines = self.case, []
        if case.setting("deterministic") and self.device == "cuda":
            lines.append("os.environ.setdefault('CUBLAS_WORKSPACE_CONFIG', ':4096:8')")
        for key in [key for key in _SWITCHES if key in case.settings] + (["threads"] if self.device == "cpu" else []):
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
        for index, layer in enumerate(self.layers):
            t = self.named("t", index)
            made = self.operator(index, "call", t) if layer["family"] == OPERATOR else self.op_call(index, 0, t)
            lines += [*self.tensors(index), f"{self.named('layer', index)} = {made}"]
        return lines + self._compiling()

    def operator(self, index: int, which: str, tensors: str) -> str:
        """Returns the source of a function that calls an operator on its input."""
        args = self.layers[index]["args"]
        call = args[which].replace("device=device", f"device={self.device!r}")
        call = call if args["returns_tensor"] else f"{self.excerpt.take('operators/calling', 'results')}({call})"
        return f"lambda x, t={tensors}: {call}" if "t[" in call else f"lambda x: {call}"

    def _compiling(self) -> list[str]:
        case = self.case
        if not (mode := case.setting("compile")):
            return []
        options = {"backend": case.setting("compile_backend"), "dynamic": case.setting("dynamic")}
        options |= {} if mode is True else {"mode": mode}
        lines = [f"{self.excerpt.take('compile_tools', 'find_conda')}()"]
        for name, value in case.setting("compile_options") or ():
            lines += ["import torch._inductor.config", f"torch._inductor.config.{name} = {value}"]
        body = [*self._calls(), f"return {self._kept_outputs()}"]
        return [*lines, f"\n\n@torch.compile({', '.join(keywords(options))})", "def compiled():", *indented(body), "\n"]

    def _kept_outputs(self) -> str:
        """The outputs that leave a compiled chain. Returning the others would stop its layers from being fused."""
        every = [(index, name) for index, layer in enumerate(self.layers) for name in layer["outputs"]]
        return ", ".join(self.output(i, name) for i, name in every if name != "output" or i == len(self.layers) - 1)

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
        return self.named("y" if name == "output" else name.replace(".", "_"), index)

    def _calls(self) -> list[str]:
        lines = []
        for index, layer in enumerate(self.layers):
            outputs = ", ".join(self.output(index, name) for name in layer["outputs"])
            first = "[0]" if _gives_tuple(layer) and len(layer["outputs"]) == 1 else ""
            lines.append(f"{outputs} = {self.named('layer', index)}({self.input(index)}){first}")
        return lines

    def forward(self) -> list[str]:
        lines = [f"{self._kept_outputs()} = compiled()"] if self.case.setting("compile") else self._calls()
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
        elif file := spec.get("file"):
            path = self.case.bundled.paths[file["path"]]
            arguments = f"{path!r}, {file['start']}, torch.{file['dtype']}, {shape}, {file['by_columns']}"
            text = f"{take('inputs', 'loaded')}({arguments}).to({self.device!r}, {dtype})"
        elif "range" in spec or "complex" in spec["dtype"]:
            text = self._spread_or_complex(spec, name, dtype)
        elif not self.same_bits and "float" in spec["dtype"]:
            text = f"torch.randn({shape}, dtype={dtype}, device={self.device!r})"
            text += f".mul_({spec['std']:.3g})" if spec["std"] != 1 else ""
            text += f".add_({literal(spec['mean'])})" if spec["mean"] != 0 else ""
        else:
            spread = {
                key: value for key, value in (("mean", spec["mean"]), ("std", spec["std"])) if value != (key == "std")
            }
            text = f"{take('inputs', 'filled')}({', '.join([*self._named(name, shape, dtype), *keywords(spread)])})"
        if spec["channels_last"]:
            text += f".to(memory_format=torch.channels_last{'_3d' if len(shape) == 5 else ''})"
        if spec["strides"] or spec["offset"]:
            tensor, strides = (text, tuple(spec["strides"])) if spec["strides"] else (f"x := {text}", "x.stride()")
            text = f"{take('inputs', 'restride')}({tensor}, {strides}, {spec['offset']})"
        return text + (".requires_grad_()" if spec["requires_grad"] else "")

    def _spread_or_complex(self, spec: TensorSpec, name: str, dtype: str) -> str:
        maker, numbers = ("spread", spec["range"]) if "range" in spec else ("filled", (spec["mean"], spec["std"]))
        is_complex, shape = "complex" in spec["dtype"], tuple(spec["shape"])
        if is_complex:
            shape, dtype = (*shape, 2), "torch.float32" if spec["dtype"] == "complex64" else "torch.float64"
        arguments = [*self._named(name, shape, dtype), *map(literal, numbers)]
        text = f"{self.excerpt.take('inputs', maker)}({', '.join(arguments)})"
        return f"torch.view_as_complex({text})" if is_complex else text

    def _named(self, name: str, shape: Shape, dtype: str) -> list[str]:
        return [repr(f"{self.case.setting('seed')} {name}"), str(shape), dtype, repr(self.device)]


def _gives_tuple(layer: LayerSpec) -> bool:
    if layer["family"] == OPERATOR:
        return not layer["args"]["returns_tensor"]
    return layer["family"] in ("batch_norm", "instance_norm", "rnn")
