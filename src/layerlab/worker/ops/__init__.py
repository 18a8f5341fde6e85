"""Every op family by name."""

from . import attention, conv, ctc, glue, grid_sample, interpolate, linear, norm, pool, rnn
from .base import Op

_FAMILIES = (attention, conv, ctc, glue, grid_sample, interpolate, linear, norm, pool, rnn)
OPS: dict[str, Op] = {name: op for family in _FAMILIES for name, op in family.OPS.items()}
