"""Every op family by name."""

from . import attention, conv, interpolate, linear, norm, rnn
from .base import Op

OPS: dict[str, Op] = {
    name: op for family in (attention, conv, interpolate, linear, norm, rnn) for name, op in family.OPS.items()
}
