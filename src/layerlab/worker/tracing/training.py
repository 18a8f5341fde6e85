"""Traces what optimizers do: the gradients that reach them, their settings, and the weights that they leave."""

from __future__ import annotations

import functools
import importlib
import itertools
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..scripts.inside.steps import is_compiling
from .gradients import Gradients
from .names import Names
from .probe import Probe, unobserved

MAX_LOSSES = 200


class Training:
    def __init__(self, probe: Probe, names: Names, gradients: Gradients, elsewhere: Callable[[], None]) -> None:
        self._probe, self._names, self._gradients, self._elsewhere = probe, names, gradients, elsewhere
        self._optimizers: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self._optimizers_made, self._steps = 0, Counter[str]()
        self._losses: list[tuple[int, torch.Tensor]] = []
        self._passes = 0  # backward passes
        self._losses_seen, self._every = 0, 1  # one loss in `_every` is kept, and the last
        probe.at_test.append(self._restart)

    def _restart(self) -> None:
        self._optimizers.clear()
        self._optimizers_made, self._steps, self._passes = 0, Counter(), 0

    def start(self) -> None:
        optimizers: Any = importlib.import_module("torch.optim.optimizer")
        optimizers.register_optimizer_step_pre_hook(self._before_step)
        optimizers.register_optimizer_step_post_hook(self._after_step)
        real_init, real_backward = optimizers.Optimizer.__init__, torch.autograd.backward

        @functools.wraps(real_init)
        def init(*args: Any, **kwargs: Any) -> None:
            self._probe.has_optimizer = True
            real_init(*args, **kwargs)

        @functools.wraps(real_backward)
        def backward(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            if is_compiling() or not self._probe.is_on:
                return real_backward(tensors, *args, **kwargs)
            is_sampled, self._passes = self._probe.takes_all(self._passes), self._passes + 1
            self._keep_loss(tensors[0] if isinstance(tensors, (list, tuple)) and tensors else tensors)
            real_backward(tensors, *args, **kwargs)
            if not self._probe.is_replayed and is_sampled:
                with torch._C.DisableTorchFunction():
                    leaves = self._gradients.leaves()
                    if self._optimizers:  # which sees the parameters' gradients at its step
                        leaves = [leaf for leaf in leaves if not isinstance(leaf, torch.nn.Parameter)]
                    self._see_gradients(leaves, "")
            return None

        optimizers.Optimizer.__init__, torch.autograd.backward = init, backward

    def losses(self) -> list[tuple[int, float]]:
        with unobserved():
            return [(step, float(loss)) for step, loss in self._losses]

    def _keep_loss(self, loss: Any) -> None:
        with unobserved():
            if type(loss) is not torch.Tensor or loss.numel() != 1 or loss.is_meta or self._probe.test:
                return
            if (self._losses_seen - 1) % self._every:
                self._losses.pop()
            self._losses.append((self._probe.step, loss.detach().clone()))
        self._losses_seen += 1
        if len(self._losses) > MAX_LOSSES:
            self._losses, self._every = self._losses[::2], 2 * self._every

    def _before_step(self, optimizer: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if is_compiling():
            return None
        if self._probe.is_elsewhere:
            return self._elsewhere()
        if not self._probe.is_on:
            return None
        with torch._C.DisableTorchFunction():
            name = self._name_of(optimizer)
            self._see_settings(optimizer, name)
            if not self._probe.takes_all(self._steps[name]):
                return None
            closure = args[1] if len(args) > 1 else kwargs.get("closure")
            if not callable(closure):
                return self._see_gradients(self._parameters_of(optimizer, name), f" that {name} gets")

        calls = itertools.count()

        def traced_closure() -> Any:
            if next(calls) and self._probe.is_replayed:  # L-BFGS moves the weights between its calls
                with torch._C.DisableTorchFunction():
                    self._see_weights(optimizer, f"within a step of {name}")
            loss = closure()
            with torch._C.DisableTorchFunction():
                self._see_gradients(self._parameters_of(optimizer, name), f" that {name} gets")
            return loss

        return (
            ((args[0], traced_closure, *args[2:]), kwargs)
            if len(args) > 1
            else (args, kwargs | {"closure": traced_closure})
        )

    def _after_step(self, optimizer: Any, *_: Any) -> None:
        if is_compiling() or not self._probe.is_on:
            return
        with torch._C.DisableTorchFunction():
            name = self._name_of(optimizer)
            takes_all, self._steps[name] = self._probe.takes_all(self._steps[name]), self._steps[name] + 1
            if takes_all:
                self._see_weights(optimizer, f"after {name}")
        self._probe.ticks += 1
        self._probe.optimizer_steps += optimizer is next(iter(self._optimizers))

    def _see_weights(self, optimizer: Any, when: str) -> None:
        trained = [p for p in self._parameters_of(optimizer, self._name_of(optimizer)) if p.requires_grad]
        if trained and not self._probe.is_replayed:
            self._probe.see_together("update", f"the weights {when}", trained)
        for parameter in trained if self._probe.is_replayed else ():
            owner, what = self._names.of_parameter(parameter) or ("", "")
            self._probe.see(self._probe.site("update", f"{what} {when}", owner), parameter)

    def _see_settings(self, optimizer: Any, name: str) -> None:
        """Later groups count only where they differ from the first, since some programs have one for each layer."""
        first = optimizer.param_groups[0]
        for number, group in enumerate(optimizer.param_groups, 1):
            for key in ("lr", "weight_decay", "momentum", "eps", "betas"):
                value = group.get(key)
                if isinstance(value, torch.Tensor) or (number > 1 and value == first.get(key)):
                    continue
                for index, part in enumerate(value if isinstance(value, (tuple, list)) else [value]):
                    if isinstance(part, (int, float)):
                        what = f"{key}{f'[{index}]' if part is not value else ''} of {name}"
                        what += f", group {number}" if number > 1 else ""
                        site = self._probe.site("update", what, is_public=True)
                        self._probe.see_number(site, part, setting=part)

    def _see_gradients(self, parameters: Any, suffix: str) -> None:
        if not self._probe.is_replayed:
            gradients = [parameter.grad for parameter in parameters if parameter.is_leaf and parameter.grad is not None]
            self._probe.see_together("gradient", f"the gradients{suffix}", gradients)
            return
        for parameter in parameters:
            owner, what = self._names.of_parameter(parameter) or ("", "")
            site = self._probe.site("gradient", f"the gradient of {what}{suffix}", owner)
            self._probe.see(site, parameter.grad if parameter.is_leaf else None)

    def _parameters_of(self, optimizer: Any, name: str) -> Iterator[torch.Tensor]:
        for number, parameter in enumerate((p for group in optimizer.param_groups for p in group["params"]), 1):
            self._gradients.see_weight(parameter, f"number {number} of {name}")
            yield parameter

    def _name_of(self, optimizer: Any) -> str:
        """The class is left out, so that a package may put torch's AdamW in place of its own."""
        if optimizer not in self._optimizers:
            count = self._optimizers_made = self._optimizers_made + 1
            self._optimizers[optimizer] = "the optimizer" if count == 1 else f"optimizer {count}"
        return self._optimizers[optimizer]
