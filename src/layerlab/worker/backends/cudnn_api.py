"""The part of cuDNN's C interface that its recurrent layers need. It is the same in cuDNN 8 and 9."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import torch

from .. import libraries

MAX_ERROR_BYTES = 4096

_TYPES = {"p": ctypes.c_void_p, "i": ctypes.c_int, "z": ctypes.c_size_t, "f": ctypes.c_float}
# A letter for each argument: a pointer, a 32-bit integer, a 64-bit size or a float.
SIGNATURES = {
    "cudnnCreate": "p",
    **{
        f"cudnn{verb}{kind}Descriptor": "p"
        for verb in ("Create", "Destroy")
        for kind in ("Tensor", "Dropout", "RNN", "RNNData")
    },
    "cudnnSetTensorNdDescriptor": "piipp",
    "cudnnDropoutGetStatesSize": "pp",
    "cudnnSetDropoutDescriptor": "ppfpzz",
    "cudnnSetRNNDescriptor_v8": "piiiiiiiiiiiipi",
    "cudnnSetRNNDataDescriptor": "piiiiipp",
    "cudnnBuildRNNDynamic": "ppi",
    "cudnnGetRNNWeightSpaceSize": "ppp",
    "cudnnGetRNNWeightParams": "ppizpipppp",
    "cudnnGetRNNTempSpaceSizes": "ppippp",
    "cudnnRNNForward": "ppipppppppppppzpzpzp",
    "cudnnRNNBackwardData_v8": "ppppppppppppppppzpzpzp",
    "cudnnRNNBackwardWeights_v8": "ppipppppppzpzpzp",
}
# Enum values, named as in cuDNN's headers without the CUDNN_ prefix.
CONSTANTS = {
    "DATA_FLOAT": 0,
    "DATA_DOUBLE": 1,
    "DATA_HALF": 2,
    "DATA_BFLOAT16": 9,
    "DEFAULT_MATH": 0,
    "TENSOR_OP_MATH": 1,
    "TENSOR_OP_MATH_ALLOW_CONVERSION": 2,
    "FMA_MATH": 3,
    "RNN_ALGO_STANDARD": 0,
    "RNN_ALGO_PERSIST_STATIC": 1,
    "RNN_ALGO_PERSIST_DYNAMIC": 2,
    "RNN_ALGO_PERSIST_STATIC_SMALL_H": 3,
    "RNN_RELU": 0,
    "RNN_TANH": 1,
    "LSTM": 2,
    "GRU": 3,
    "RNN_NO_BIAS": 0,
    "RNN_DOUBLE_BIAS": 2,
    "UNIDIRECTIONAL": 0,
    "BIDIRECTIONAL": 1,
    "LINEAR_INPUT": 0,
    "RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED": 0,
    "RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED": 1,
    "RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED": 2,
    "RNN_PADDED_IO_DISABLED": 0,
    "RNN_PADDED_IO_ENABLED": 1,
    "FWD_MODE_INFERENCE": 0,
    "FWD_MODE_TRAINING": 1,
    "WGRAD_MODE_ADD": 0,
}


def call(name: str, *arguments: Any) -> None:
    """Calls a cuDNN function, and raises if it fails. A tensor is passed as its address, a string as that constant."""
    if status := _function(name)(*map(_plain, arguments)):
        raise RuntimeError(f"{name} returned {_library().cudnnGetErrorString(status).decode()}{_last_error()}")


def sizes(name: str, *arguments: Any, count: int = 1) -> list[int]:
    """Calls a function whose last `count` arguments are size_t outputs, and returns their values."""
    found = [ctypes.c_size_t() for _ in range(count)]
    call(name, *arguments, *map(ctypes.byref, found))
    return [size.value for size in found]


def integers(values: Any) -> Any:
    return (ctypes.c_int * len(values))(*values)


@functools.cache
def handle() -> ctypes.c_void_p:
    """Returns the process's cuDNN handle. It uses the default stream, as torch does."""
    made = ctypes.c_void_p()
    call("cudnnCreate", ctypes.byref(made))
    return made


class Descriptor:
    def __init__(self, kind: str) -> None:
        self.kind, self._as_parameter_ = kind, ctypes.c_void_p()
        call(f"cudnnCreate{kind}Descriptor", ctypes.byref(self._as_parameter_))

    def __del__(self) -> None:
        if self._as_parameter_:
            _function(f"cudnnDestroy{self.kind}Descriptor")(self)


def _plain(argument: Any) -> Any:
    if isinstance(argument, torch.Tensor):
        return argument.data_ptr()
    return CONSTANTS[argument] if isinstance(argument, str) else argument


@functools.cache
def _library() -> ctypes.CDLL:
    library = libraries.cudnn()
    if library is None:
        raise NotImplementedError("this stack has not loaded libcudnn.so.8 or libcudnn.so.9")
    library.cudnnGetErrorString.restype = ctypes.c_char_p
    return library


@functools.cache
def _function(name: str) -> Any:
    function = getattr(_library(), name)
    function.argtypes = [_TYPES[letter] for letter in SIGNATURES[name]]
    return function


def _last_error() -> str:
    if not hasattr(_library(), "cudnnGetLastErrorString"):  # new in cuDNN 9
        return ""
    text = ctypes.create_string_buffer(MAX_ERROR_BYTES)
    _library().cudnnGetLastErrorString(text, ctypes.c_size_t(MAX_ERROR_BYTES))
    return f": {' '.join(text.value.decode(errors='replace').split())}" if text.value else ""
