"""Recurrent layers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from ..checking.rounding import Exact
from .base import (
    ALL,
    DROPOUT,
    Call,
    Function,
    Op,
    Results,
    Shapes,
    Tensors,
    Tile,
    Uncompared,
    boxes,
)

VALUES_PER_UNIT = 8  # the intermediate values that one time step keeps per hidden unit


def rnn(t: Tensors, cell: str, lengths: list[int] | None, training: bool, proj_size: int, **options: Any) -> Function:
    """Uses torch's module, which flattens the weights for cuDNN. The module's parameters replace those in `t`."""
    own = {"lstm": {"proj_size": proj_size}, "gru": {}}.get(cell, {"nonlinearity": cell})
    kind = {"lstm": torch.nn.LSTM, "gru": torch.nn.GRU}.get(cell, torch.nn.RNN)
    first = t["weight_ih_l0"]
    module = kind(first.shape[1], **options, **own, device=first.device, dtype=first.dtype).train(training)
    for name, parameter in module.named_parameters():
        parameter.detach().copy_(t[name].detach())
        t[name] = parameter.requires_grad_(t[name].requires_grad)
    state = (t["h_0"], t["c_0"]) if "c_0" in t else t.get("h_0")
    batch_first = options["batch_first"]
    is_sorted = lengths is not None and lengths == sorted(lengths, reverse=True)

    def call(x: torch.Tensor, state: Any = state) -> Results:
        if lengths is None:
            y, last = module(x, state)
        else:
            packed, last = module(pack_padded_sequence(x, lengths, batch_first, is_sorted), state)
            y = pad_packed_sequence(packed, batch_first, total_length=x.shape[batch_first])[0]
        return (y, *last) if cell == "lstm" else (y, last)

    return call


def rnn_reference(
    r: Exact,
    t: Tensors,
    cell: str,
    hidden_size: int,
    num_layers: int,
    bidirectional: bool,
    batch_first: bool,
    lengths: list[int] | None,
    padding_fill: float = 0.0,
    dropout: float = 0.0,
    **_: Any,
) -> Results:
    x = t["input"].transpose(0, 1) if batch_first else t["input"]
    live = None
    if lengths is not None:
        live = torch.arange(len(x), device=x.device).view(-1, 1, 1) < torch.tensor(lengths).to(x.device)[:, None]
    finals: list[Results] = []
    for layer in range(num_layers):
        directions = []
        for suffix in (f"_l{layer}", f"_l{layer}_reverse")[: 1 + bidirectional]:
            w = {name[: -len(suffix)]: tensor for name, tensor in t.items() if name.endswith(suffix)}
            h = t["h_0"][len(finals)] if "h_0" in t else x.new_zeros(*x.shape[1:-1], w["weight_hh"].shape[1])
            c = t["c_0"][len(finals)] if "c_0" in t else x.new_zeros(*x.shape[1:-1], hidden_size)
            given = x
            if "kept" in w:
                given = r.stored(x * (w["kept"].transpose(0, 1) if batch_first else w["kept"]) / (1 - dropout))
            y, h, c = sweep(r, cell, given, h, c, w, live, reverse=suffix.endswith("reverse"))
            directions.append(y)
            finals.append((h, c) if cell == "lstm" else (h,))
        x = torch.cat(directions, -1)
    if live is not None:
        x = x.masked_fill(~live, padding_fill)
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*finals))


def sweep(
    r: Exact,
    cell: str,
    x: torch.Tensor,
    h: torch.Tensor,
    c: torch.Tensor,
    w: Tensors,
    live: torch.Tensor | None,
    reverse: bool,
) -> Results:
    """Runs one layer in one direction. Past its length, a sequence keeps its state and outputs zeros."""
    from_input = r.stored(x @ w["weight_ih"].t() + w.get("bias_ih", 0)).unbind()
    recurrent = r.scattered(w["weight_hh"], len(x)).t()
    outputs = []
    for time in reversed(range(len(x))) if reverse else range(len(x)):
        new_h, new_c = step(r, cell, from_input[time], r.stored(h @ recurrent + w.get("bias_hh", 0)), h, c)
        if "weight_hr" in w:
            new_h = r.stored(new_h @ w["weight_hr"].t())
        if live is not None:
            new_h, new_c = torch.where(live[time], new_h, h), torch.where(live[time], new_c, c)
        h, c = new_h, new_c
        outputs.append(h)
    y = torch.stack(outputs[::-1] if reverse else outputs)
    return y if live is None else y.masked_fill(~live, 0), h, c


def step(r: Exact, cell: str, a: torch.Tensor, b: torch.Tensor, h: torch.Tensor, c: torch.Tensor) -> Results:
    """Runs one time step. `a` and `b` are the gates' pre-activations from the input and from the hidden state."""
    if cell == "lstm":
        gates = (a + b).chunk(4, -1)
        keep_new, keep_old, show = (r.sigmoid(gates[index]) for index in (0, 1, 3))
        c = r.stored(keep_old * c + keep_new * r.tanh(gates[2]))
        return r.stored(show * r.tanh(c)), c
    if cell == "gru":
        (a_reset, a_update, a_new), (b_reset, b_update, b_new) = a.chunk(3, -1), b.chunk(3, -1)
        reset, update = r.sigmoid(a_reset + b_reset), r.sigmoid(a_update + b_update)
        new = r.tanh(a_new + reset * b_new)
        return r.stored(new + update * (h - new)), c
    return r.stored(r.relu(a + b) if cell == "relu" else r.tanh(a + b)), c


def rnn_tiles(shapes: Shapes, elements: int, batch_first: bool, **args: Any) -> Iterator[Tile]:
    if len(shapes["input"]) == 2:
        yield Tile({})
        return
    steps, batch = shapes["input"][batch_first], shapes["input"][not batch_first]
    width = args["hidden_size"] * args["num_layers"] * (1 + args["bidirectional"])
    sequences = [name for name in shapes if name in ("input", "output") or name.startswith("kept")]
    for (own,) in boxes([batch], elements // (steps * (VALUES_PER_UNIT * width + shapes["input"][-1]))):
        index = dict.fromkeys(sequences, (own,) if batch_first else (ALL, own))
        index.update(dict.fromkeys(("h_0", "c_0", "h_n", "c_n"), (ALL, own)))
        yield Tile(dict(index), {"lengths": args["lengths"] and args["lengths"][own]})


def rnn_uncompared(t: Tensors, dropout: float, training: bool, lengths: list[int] | None, **_: Any) -> Uncompared:
    if dropout and training and "kept_l1" not in t:
        return DROPOUT
    if "h_0" not in t or 0 not in (lengths or ()):
        return None, {}
    empty = (torch.tensor(lengths) == 0).to(t["h_0"].device)[:, None]
    reason = "the states of an empty sequence are not compared: cuDNN gives zeros, not the initial state"
    return reason, dict.fromkeys(("h_n", "c_n", "grad_h_0", "grad_c_0"), empty)


def _read_recurrent(op: str, own: dict[str, Any], input: Any, *rest: Any) -> Call:
    lengths = None
    if len(rest) == 8 and not isinstance(rest[2], bool):  # packed
        counts, rest = rest[0].tolist(), (*rest[1:], False)
        lengths = [sum(count > sample for count in counts) for sample in range(counts[0])]
        input = torch.empty(len(counts), counts[0], input.shape[-1], dtype=input.dtype, device="meta").requires_grad_(
            input.requires_grad
        )
    state, weights, bias, layers, dropout, training, bidirectional, batch_first = rest
    h, c = state if op == "lstm" else (state, state)
    params = {"input_size": weights[0].shape[1], "hidden_size": c.shape[-1], "num_layers": layers, "bias": bias}
    params.update(batch_first=batch_first, dropout=dropout, bidirectional=bidirectional, lengths=lengths, **own)
    params.update(hx=h.requires_grad, training=training, proj_size=h.shape[-1] if h.shape != c.shape else None)
    return Call(op, params, {"input": input, "weight": weights[0], "bias": weights[2] if bias else None})


OPS = {"rnn": Op(rnn, rnn_reference, rnn_tiles, ("tf32", "matmul_tf32"), rnn_uncompared)}
READERS = {
    **{name: partial(_read_recurrent, name, {}) for name in ("lstm", "gru")},
    **{f"rnn_{name}": partial(_read_recurrent, "rnn", {"nonlinearity": name}) for name in ("tanh", "relu")},
}
