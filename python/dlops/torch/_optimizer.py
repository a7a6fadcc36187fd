"""What the optimizers share: their state, its checkpoints, and cutting a step into calls.

A C++ op counts the steps of all its parameters in one tensor on the device, so that the count
advances under a CUDA graph and stands still when a step is skipped. Parameters that have taken the
same number of steps therefore share their `state["step"]`. A checkpoint has PyTorch's layout.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, overload

import torch
from torch import Tensor

from .._errors import UnsupportedError
from ._host import is_capturing
from ._ops.library import FLOATS, scope
from ._ops.tables import coalesce, rows_of, to_dense
from ._ops.updates import update_rows_

Group = dict[str, Any]


def gradient_of(parameter: Tensor) -> Tensor:
    assert parameter.grad is not None
    return parameter.grad


def rate_of(group: Group, parameter: Tensor) -> tuple[Tensor | None, float]:
    """The ops' `rate` and `lr`."""
    lr = group["lr"]
    # A schedule that ends at 0 can round to just below it.
    if isinstance(lr, Tensor) and lr.is_cuda and lr.device == parameter.device:
        return lr.clamp_min(0), 0.0
    return None, 0.0 if -1e-6 < float(lr) < 0 else float(lr)


def _refuse_capture(parameter: Tensor) -> None:
    if is_capturing(parameter.device):
        raise UnsupportedError(
            "every replay would reset the optimizer's state; take one step before capturing"
        )


class Optimizer(torch.optim.Optimizer):
    """Comes before PyTorch's class among the bases."""

    # How many parameters share each counter, by its id, once this step has needed to know.
    _holders: Counter[int] | None

    def _check(self, group: Group, parameter: Tensor) -> None:
        """Refuses a parameter before any is changed."""

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        """Takes the step of a group's parameters that have gradients and lie on one device."""
        raise NotImplementedError

    @property
    def _step_supports_amp_scaling(self) -> bool:
        return False  # `fused=True` sets it, and GradScaler would then leave the scale in

    @_step_supports_amp_scaling.setter
    def _step_supports_amp_scaling(self, value: bool) -> None:
        pass

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], float]) -> float: ...
    @torch.compiler.disable  # type: ignore[misc]
    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        """Takes one step, after calling `closure`, whose result it gives."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        calls = []
        for group in self.param_groups:
            if group.get("differentiable"):
                raise UnsupportedError("dlops's optimizers are not differentiable")
            by_device = defaultdict(list)
            # A tied one may be listed twice. A tensor's own hash is slower than its id.
            for parameter in {id(each): each for each in group["params"]}.values():
                if parameter.grad is None:
                    continue
                if parameter.dtype not in FLOATS:
                    raise UnsupportedError(f"dlops's optimizers do not take {parameter.dtype}")
                self._check(group, parameter)
                by_device[parameter.device].append(parameter)
            calls += [(group, parameters) for parameters in by_device.values()]
        self._holders = None
        with torch.no_grad():
            for group, parameters in calls:
                self._update(group, parameters)
        return loss

    def _tables(self, name: str, parameters: Sequence[Tensor], start: float = 0) -> list[Tensor]:
        """This state of each parameter, dense and in float32. At first it holds `start`."""
        tables = []
        for parameter in parameters:
            state = self.state[parameter]
            table = state.get(name)
            if table is None:
                _refuse_capture(parameter)
                table = state[name] = torch.full_like(parameter, start, dtype=torch.float32)
            elif (
                table.dtype != torch.float32 or table.is_sparse or table.device != parameter.device
            ):
                table = state[name] = to_dense(table.to(parameter.device, torch.float32))
            tables.append(table)
        return tables

    def _cohorts(self, parameters: Sequence[Tensor]) -> list[tuple[Tensor, list[Tensor]]]:
        """Sorts parameters by their steps so far, and gives each set a counter of its own."""
        if self._holders is None:
            states = (state for key, state in self.state.items() if isinstance(key, Tensor))
            self._holders = Counter(id(state.get("step")) for state in states)
        by_step: dict[Tensor | int, list[Tensor]] = defaultdict(list)
        for parameter in parameters:
            step = self.state[parameter].get("step", 0)
            is_counter = isinstance(step, Tensor) and step.dtype == torch.int64
            is_usable = is_counter and step.device == parameter.device
            by_step[step if is_usable else int(step)].append(parameter)
        cohorts = []
        for step, members in by_step.items():
            if isinstance(step, Tensor) and self._holders[id(step)] == len(members):
                cohorts.append((step, members))
                continue
            _refuse_capture(members[0])
            counter = members[0].new_zeros((), dtype=torch.int64).add_(step)
            for parameter in members:
                self.state[parameter]["step"] = counter
            cohorts.append((counter, members))
        return cohorts

    def _own_step(self, parameter: Tensor) -> Tensor:
        return self._cohorts([parameter])[0][0]

    def _update_rows(
        self,
        group: Group,
        parameter: Tensor,
        optimizer: str,
        tables: Sequence[Tensor] = (),
        numbers: Sequence[float] = (),
        step: Tensor | None = None,
    ) -> None:
        gradient = gradient_of(parameter)
        if gradient.dtype != torch.float32 and not gradient.is_coalesced():
            gradient = coalesce(gradient)  # rounds the sums, as the CPU has while accumulating
        ids, values, rows = rows_of(gradient)
        tensors = parameter, *tables
        weight, *tables = matrices = [each.reshape(rows, values.shape[1]) for each in tensors]
        rate, lr = rate_of(group, parameter)
        maximize = group["maximize"]
        update_rows_(
            weight, ids, values, optimizer, tables, numbers, step, rate, lr, maximize, scope()
        )
        for tensor, matrix in zip(tensors, matrices, strict=True):
            if not matrix._is_view():  # its strides did not allow one
                tensor.copy_(matrix.view_as(tensor))

    def _saved_step(self, count: int) -> object:
        return torch.tensor(
            count, dtype=torch.float32 if count <= 1 << 24 else torch.float64, device="cpu"
        )

    def state_dict(self) -> dict[str, Any]:
        """The checkpoint, which PyTorch's own optimizer can load too."""
        saved = super().state_dict()
        saved["state"] = {
            index: {**state, "step": self._saved_step(int(state["step"]))}
            if isinstance(state, dict) and "step" in state
            else state
            for index, state in saved["state"].items()
        }
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Loads this optimizer's checkpoint, or that of PyTorch's."""
        loaded: dict[str, Any] = {}

        # PyTorch would round the state of a 16-bit parameter to 16 bits, so it sees none.
        def hold_back(_: object, checkpoint: dict[str, Any]) -> dict[str, Any]:
            loaded.update(checkpoint)
            indices = {index for group in checkpoint["param_groups"] for index in group["params"]}
            others = {
                key: value for key, value in checkpoint["state"].items() if key not in indices
            }
            return {**checkpoint, "state": others}

        with (
            self.register_load_state_dict_pre_hook(hold_back),
            self.register_load_state_dict_post_hook(lambda _: self._adopt(loaded), prepend=True),
        ):
            super().load_state_dict(state_dict)

    def _adopt(self, checkpoint: dict[str, Any]) -> None:
        for group, saved in zip(self.param_groups, checkpoint["param_groups"], strict=True):
            for parameter, index in zip(group["params"], saved["params"], strict=True):
                for name, value in checkpoint["state"].get(index, {}).items():
                    if name == "step":
                        value = self._saved_step(int(value))
                    elif isinstance(value, Tensor):
                        dtype = torch.float32 if value.is_floating_point() else value.dtype
                        value = value.to(parameter.device, dtype, copy=True)
                    self.state[parameter][name] = value
