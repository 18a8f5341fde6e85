"""Every backend by name."""

from .base import Backend
from .pytorch import TorchBackend

BACKENDS: dict[str, type[Backend]] = {"torch": TorchBackend}
