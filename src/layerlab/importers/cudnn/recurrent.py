"""Makes cases of the RNN calls in a log of cuDNN 7, 8 or 9."""

import re
from collections import Counter
from typing import Any

from layerlab.importers.cudnn.api_log import Fields, Work
from layerlab.importers.cudnn.convolutions import dtype_name
from layerlab.importers.draft import Draft

_CELLS = {"CUDNN_LSTM": "lstm", "CUDNN_GRU": "gru", "CUDNN_RNN_TANH": "rnn", "CUDNN_RNN_RELU": "rnn"}
_WITHOUT_A_KEY = {
    "CUDNN_SKIP_INPUT": "that an RNN has no input weights",
    "CUDNN_RNN_SINGLE_INP_BIAS": "that an RNN has a single bias; its case has two",
    "CUDNN_RNN_SINGLE_REC_BIAS": "that an RNN has a single bias; its case has two",
    "CUDNN_RNN_CLIP_MINMAX": "an LSTM's clipping",
}

Layer = tuple[str, tuple[tuple[str, Any], ...]]


class RecurrentCalls:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._forward: Counter[tuple[Layer, bool, bool]] = Counter()  # with whether it trains, and has a first state
        self._backward: set[Layer] = set()

    def take(self, work: Work) -> None:
        fields = work.fields
        layer = _layer(fields)
        if "Backward" in work.function:
            self._backward.add(layer)
            return
        is_training = "Training" in work.function or "TRAINING" in fields.get("fwdMode", "")
        self._forward[layer, is_training, fields.get("hx", "NULL_PTR") not in ("NULL_PTR", "(nil)")] += 1
        self.draft.unseen.update(text for word, text in _WITHOUT_A_KEY.items() if word in fields["rnnDesc"].values())
        if "seqLength" in fields:
            self.draft.unseen[f"the lengths of the sequences, which {work.function} does not log"] += 1

    def add_to_draft(self) -> None:
        trained = {layer for layer, is_training, _ in self._forward if is_training}
        self._forward.update((layer, True, False) for layer in self._backward - trained)
        for number, ((layer, is_training, has_state), calls) in enumerate(self._forward.items(), 1):
            keys = dict(layer[1]) | {"training": is_training, "hx": has_state}
            keys |= {"pass": "backward"} if is_training and layer in self._backward else {}
            self.draft.add(layer[0], keys, f"{layer[0]} {number}", calls)


def _layer(fields: Fields) -> Layer:
    """Reads an RNN descriptor. cuDNN 8 renamed most of its fields, so both spellings are accepted."""
    rnn, x = fields["rnnDesc"], fields.get("xDesc") or fields["dxDesc"]

    def read(*names: str) -> str:
        return next((rnn[name] for name in names if name in rnn), "")

    cell, hidden, projection = (
        read("cellMode", "mode"),
        int(rnn["hiddenSize"]),
        int(read("projSize", "recProjSize") or 0),
    )
    keys: dict[str, Any] = {
        "hidden_size": hidden,
        "num_layers": int(rnn["numLayers"]),
        "proj_size": projection if 0 < projection < hidden else None,
        "nonlinearity": "relu" if cell.endswith("RELU") else None,
        "bias": read("biasMode") != "CUDNN_RNN_NO_BIAS",
        "bidirectional": read("bidirectional", "dirMode", "direction") == "CUDNN_BIDIRECTIONAL",
        "dropout": float(rnn["dropoutDesc"].get("dropout", 0)) if isinstance(rnn.get("dropoutDesc"), dict) else None,
        "dtype": dtype_name(x["dataType"]),
        "backend": "cudnn",
        "padded_io": bool(re.search("ENABLED|^(0x0*)?1$", read("auxFlags", "paddingMode"))),
        "math_type": read("mathMode", "math_mode", "mathType") or None,
        "algorithm": read("algo") or None,
    }
    if "seqLength" in fields:  # the oldest calls take a descriptor for each step, and log the first
        keys |= {"input": (int(fields["seqLength"]), *x["dimA"][:2]), "sequence_layout": "packed"}
    else:
        lengths, fill = tuple(x["seqLengthArray"]), x.get("paddingFill", "")
        keys |= {"input": tuple(x["dimA"]), "sequence_layout": x["layout"]}
        keys |= {"lengths": lengths} if set(lengths) != {x["dimA"][0]} else {}
        keys |= {"padding_fill": fill} if "UNPACKED" in x["layout"] and re.match(r"-?\d", fill) else {}
    return _CELLS[cell], tuple(keys.items())
