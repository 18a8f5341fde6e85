"""Recurrent layers, as torch.nn.RNN, LSTM and GRU."""

from functools import partial
from random import Random

from layerlab.cases import values as kinds
from layerlab.cases.onnx.node import Node, NodeLayer, expressible
from layerlab.cases.ops import drawing
from layerlab.cases.ops.base import (
    Op,
    Param,
    Plan,
    Tensor,
    Values,
    by_name,
    implied_size,
    require,
    require_at_least,
    require_fraction,
    require_rank,
)
from layerlab.cases.ops.sequences import CUDNN_PARAMS, sequence_args

GATES = {"rnn": 1, "gru": 3, "lstm": 4}
MAX_LAYERS = 1000


def _plan(values: Values, cell: str) -> Plan:
    shape = values["input"]
    order = "batch x steps" if values["batch_first"] else "steps x batch"
    require_rank(shape, (2, 3), f"{order} x features, or steps x features")
    implied_size(values, "input_size", shape[-1], "features")
    require_at_least(values, 1, "hidden_size", "num_layers")
    require(values["num_layers"] <= MAX_LAYERS, "num_layers", f"num_layers is over the limit of {MAX_LAYERS}")
    require_fraction(values, "dropout")
    hidden, projection = values["hidden_size"], values.get("proj_size", 0)
    require(0 <= projection < hidden, "proj_size", f"proj_size must be from 0 to {hidden - 1}, below hidden_size")

    batch_first = values["batch_first"] and len(shape) == 3
    steps, *batch = (shape[1], shape[0]) if batch_first else shape[:-1]
    sequence_keys = sequence_args(values, steps, batch)

    directions, width = 1 + values["bidirectional"], projection or hidden
    states = {"h": (values["num_layers"] * directions, *batch, width)}
    if cell == "lstm":
        states["c"] = (*states["h"][:-1], hidden)
    tensors = _weights(values, GATES[cell] * hidden, directions, width)
    if values["hx"]:
        tensors |= {f"{name}_0": Tensor(state, std=0.5) for name, state in states.items()}
    args = {
        "cell": values.get("nonlinearity", cell),
        "batch_first": batch_first,
        "dropout": values["dropout"] if values["num_layers"] > 1 else 0.0,
        "proj_size": projection,
        **{k: values[k] for k in ("hidden_size", "num_layers", "bias", "bidirectional", "lengths", "training")},
    }
    outputs = {"output": (*shape[:-1], directions * width)} | {f"{n}_n": s for n, s in states.items()}
    return Plan(args | sequence_keys, tensors, outputs)


def _weights(values: Values, rows: int, directions: int, width: int) -> dict[str, Tensor]:
    """Returns the weights under torch's names, with the standard deviation of torch's own initialisation."""
    hidden, tensors = values["hidden_size"], {}
    for layer in range(values["num_layers"]):
        features = directions * width if layer else values["input_size"] or values["input"][-1]
        shapes: dict[str, tuple[int, ...]] = {"weight_ih": (rows, features), "weight_hh": (rows, width)}
        if values["bias"]:
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
        if width != hidden:
            shapes["weight_hr"] = (width, hidden)
        for suffix in ("", "_reverse")[:directions]:
            for name, shape in shapes.items():
                tensors[f"{name}_l{layer}{suffix}"] = Tensor(shape, std=(3 * hidden) ** -0.5, key=name[:-3])
    return tensors


def _generate(rng: Random, op: str) -> drawing.Keys:
    steps, batch, features = rng.randint(1, 9), rng.randint(1, 4), rng.randint(1, 20)
    extra_keys: drawing.Keys = {"lstm": {"proj_size": [0, 2, 5]}, "rnn": {"nonlinearity": ["relu"]}}
    keys: drawing.Keys = {"hidden_size": rng.randint(1, 24)} | drawing.some(
        rng,
        num_layers=[1, 2, 3],
        bidirectional=[True],
        batch_first=[True],
        bias=[False],
        hx=[True],
        input_size=[features] * 9 + [features + 1],
        **extra_keys.get(op, {}),
    )
    if rng.random() < 0.1:
        return keys | {"input": drawing.shape([steps, features])}
    lengths = ",".join(str(rng.randint(rng.random() < 0.95, steps)) for _ in range(batch))
    sizes = [batch, steps] if keys.get("batch_first") else [steps, batch]
    return keys | {"input": drawing.shape([*sizes, features])} | drawing.some(rng, lengths=[lengths])


def _op(cell: str, *extra: Param) -> Op:
    params = by_name(
        Param("input", kinds.SHAPE, required=True),
        Param("input_size", kinds.INTEGER, implied=True),
        Param("hidden_size", kinds.INTEGER, required=True),
        Param("num_layers", kinds.INTEGER, 1),
        *extra,
        Param("bias", kinds.BOOLEAN, True),
        Param("batch_first", kinds.BOOLEAN, False),
        Param("dropout", kinds.NUMBER, 0.0),
        Param("bidirectional", kinds.BOOLEAN, False),
        Param("hx", kinds.BOOLEAN, False),
        Param("lengths", kinds.LIST),
        *CUDNN_PARAMS,
    )
    states = ("c_0", "grad_c_n") if cell == "lstm" else ()
    return Op(
        cell,
        "rnn",
        params,
        ("input", "weight", "bias", "h_0", "grad_h_n", *states),
        partial(_plan, cell=cell),
        libraries=("cudnn", "onednn", "blas"),
        generate=_generate,
    )


OPS = [
    _op("rnn", Param("nonlinearity", kinds.choice("tanh", "relu"), "tanh")),
    _op("lstm", Param("proj_size", kinds.INTEGER, 0)),
    _op("gru"),
]


def _from_recurrent(op: str, node: Node) -> NodeLayer:
    direction, usual = node.get("direction"), {"lstm": "sigmoid tanh tanh", "gru": "sigmoid tanh", "rnn": "tanh"}[op]
    expressible(direction != "reverse", "that runs only in reverse")
    expressible(op != "gru" or node.get("linear_before_reset"), "with linear_before_reset=0, which torch lacks")
    given, count = b" ".join(node.get("activations", [])).decode().lower().split(), 1 + (direction == "bidirectional")
    is_relu = op == "rnn" and given == ["relu"] * count
    expressible(is_relu or given in ([], usual.split() * count), "with other activations")
    node.ignore("hidden_size")
    keys: drawing.Keys = {"hidden_size": node.shape(2)[2], "bias": node.has(3), "batch_first": bool(node.get("layout"))}
    keys |= {"bidirectional": count == 2, "training": False, "nonlinearity": "relu" if is_relu else None}
    if set(lengths := node.constant(4, "sequence_lens", [])) - {node.shape()[keys["batch_first"]]}:
        keys["lengths"] = lengths
    states = {"h_0": node.has(5), "c_0": node.has(6)} if op == "lstm" else {"h_0": node.has(5)}
    if any(states.values()):
        keys |= {"hx": True} | {f"{name}.std": 0 for name, is_given in states.items() if not is_given}
    return op, keys


FROM_ONNX = {name: partial(_from_recurrent, name.lower()) for name in ("RNN", "LSTM", "GRU")}
