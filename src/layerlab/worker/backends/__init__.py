"""Every backend by name."""

from .base import Backend
from .cudnn import CudnnBackend
from .pytorch import TorchBackend
from .tensorrt import TensorRtBackend

BACKENDS: dict[str, type[Backend]] = {"torch": TorchBackend, "cudnn": CudnnBackend, "tensorrt": TensorRtBackend}
