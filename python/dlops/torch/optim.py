"""Subclasses of `torch.optim`'s optimizers, whose steps have the same bits on every device.

Their state is float32 whatever the parameters are. `foreach`, `fused` and `capturable` have no
effect: a step is always fused, and can always be captured.
"""

import torch
from torch import Tensor

from .._errors import InvalidArgumentError
from ._ops import updates
from ._ops.library import scope
from ._ops.tables import to_dense
from ._optimizer import Group, Optimizer, gradient_of, rate_of

__all__ = ["SGD", "Adagrad", "AdamW", "SparseAdam"]


class SGD(Optimizer, torch.optim.SGD):
    """With momentum or weight decay, a sparse gradient steps the whole table."""

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        dense = []
        steps_rows = group["momentum"] == group["weight_decay"] == 0
        for parameter in parameters:
            if steps_rows and gradient_of(parameter).is_sparse:
                self._update_rows(group, parameter, "sgd")
            else:
                dense.append(parameter)
        if not dense:
            return
        if group["momentum"] == 0 or group["dampening"] == 0:
            self._update_together(group, dense, None)
            return
        for parameter in dense:  # only the first step is not dampened
            state = self.state[parameter]
            state["step"] = 0 if state.get("momentum_buffer") is None else state.get("step", 1)
        for step, members in self._cohorts(dense):
            self._update_together(group, members, step)

    def _update_together(self, group: Group, members: list[Tensor], step: Tensor | None) -> None:
        updates.sgd_(
            members,
            [to_dense(gradient_of(member)) for member in members],
            self._tables("momentum_buffer", members) if group["momentum"] != 0 else [],
            step,
            *rate_of(group, members[0]),
            group["momentum"],
            group["dampening"],
            float(group["weight_decay"]),
            group["nesterov"],
            group["maximize"],
            scope(),
        )


class AdamW(Optimizer, torch.optim.AdamW):
    """For dense gradients."""

    def _check(self, group: Group, parameter: Tensor) -> None:
        if gradient_of(parameter).is_sparse:
            raise InvalidArgumentError("AdamW takes no sparse gradients; SparseAdam does")

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        for step, members in self._cohorts(parameters):
            updates.adamw_(
                members,
                [gradient_of(member) for member in members],
                self._tables("exp_avg", members),
                self._tables("exp_avg_sq", members),
                self._tables("max_exp_avg_sq", members) if group["amsgrad"] else [],
                step,
                *rate_of(group, members[0]),
                float(group["betas"][0]),
                float(group["betas"][1]),
                group["eps"],
                group["weight_decay"],
                group["maximize"],
                scope(),
            )


class Adagrad(Optimizer, torch.optim.Adagrad):
    """A sparse gradient steps only its rows."""

    def _check(self, group: Group, parameter: Tensor) -> None:
        if group["weight_decay"] != 0 and gradient_of(parameter).is_sparse:
            raise InvalidArgumentError("weight_decay is not compatible with sparse gradients")

    def _sums(self, group: Group, parameters: list[Tensor]) -> list[Tensor]:
        return self._tables("sum", parameters, group["initial_accumulator_value"])

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        numbers = group["lr_decay"], group["eps"]
        dense = []
        for parameter in parameters:
            if gradient_of(parameter).is_sparse:
                sums, step = self._sums(group, [parameter]), self._own_step(parameter)
                self._update_rows(group, parameter, "adagrad", sums, numbers, step)
            else:
                dense.append(parameter)
        for step, members in self._cohorts(dense):
            updates.adagrad_(
                members,
                [gradient_of(member) for member in members],
                self._sums(group, members),
                step,
                *rate_of(group, members[0]),
                *numbers,
                group["weight_decay"],
                group["maximize"],
                scope(),
            )


class SparseAdam(Optimizer, torch.optim.SparseAdam):
    """For sparse gradients."""

    def _check(self, group: Group, parameter: Tensor) -> None:
        if not gradient_of(parameter).is_sparse:
            raise InvalidArgumentError("SparseAdam takes no dense gradients; AdamW does")

    def _saved_step(self, count: int) -> object:
        return count

    def _update(self, group: Group, parameters: list[Tensor]) -> None:
        for parameter in parameters:
            moments = self._tables("exp_avg", [parameter]) + self._tables("exp_avg_sq", [parameter])
            numbers = [*map(float, group["betas"]), group["eps"]]
            step = self._own_step(parameter)
            self._update_rows(group, parameter, "adam", moments, numbers, step)
