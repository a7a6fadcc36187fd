"""Sums, and broadcasts, which are each other's gradients."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._errors import InvalidArgumentError
from .._host import run
from .library import axis_of, backward_of, new_like, operator, scope, widened


@operator()
def _sum_to(x: Tensor, shape: Sequence[int], divisor: int | None, scope: str) -> Tensor:
    y = x.new_empty(size=shape)
    run("Sum", scope, x=x, y=y, mean=divisor is not None, divisor=divisor)
    return y


def sum_to(x: Tensor, shape: Sequence[int], scope: str) -> Tensor:
    """The gradient of a broadcast from `shape`."""
    return x if x.shape == tuple(shape) else _sum_to(x, shape, None, scope)


def _save_sum(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.shape, ctx.divisor = inputs[0].shape, inputs[2]


@backward_of(_sum_to, _save_sum)
def _sum_gradient(ctx: Any, grad: Tensor) -> list[Tensor]:
    if ctx.divisor is not None:  # PyTorch's division by a number differs between devices
        grad = _sum_to(grad, grad.shape, ctx.divisor, ctx.scope)
    return [grad.expand(size=ctx.shape)]


@operator()
def _broadcast_to(x: Tensor, shape: Sequence[int], scope: str) -> Tensor:
    expanded = x.expand(shape)
    return new_like(expanded).copy_(expanded)


def _save_broadcast(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.shape = inputs[0].shape


@backward_of(_broadcast_to, _save_broadcast)
def _broadcast_gradient(ctx: Any, grad: Tensor) -> list[Tensor]:
    return [sum_to(grad, ctx.shape, ctx.scope)]


def broadcast_to(input: Tensor, shape: Sequence[int]) -> Tensor:
    """`torch.broadcast_to` as a copy, whose gradient is summed by dlops."""
    return input if input.shape == tuple(shape) else _broadcast_to(input, shape, scope())


def _axes_of(x: Tensor, dim: int | Sequence[int] | None) -> list[int]:
    if isinstance(dim, int):
        return [axis_of(x, dim)]
    named = [] if dim is None else list(dim) if isinstance(dim, Sequence) else [dim]
    axes = [axis_of(x, each) for each in named]
    if len(set(axes)) < len(axes):
        raise InvalidArgumentError(f"dim {named} names an axis twice")
    return axes or list(range(max(x.dim(), 1)))


def _reduce(
    x: Tensor,
    dim: int | Sequence[int] | None,
    keepdim: bool,
    dtype: torch.dtype | None,
    divides: bool,
) -> Tensor:
    x = widened(x) if dtype is None else x.to(dtype)
    axes = _axes_of(x, dim)
    shape, terms = list(x.shape), 1
    for axis in axes if shape else ():
        terms *= shape[axis]
        shape[axis] = 1
    divisor = terms if divides else None
    if keepdim:
        return _sum_to(x, shape, divisor, scope())
    if max(axes) < len(axes):  # the op drops leading axes itself, which saves a view and its node
        return _sum_to(x, shape[len(axes) :], divisor, scope())
    return _sum_to(x, shape, divisor, scope()).squeeze(*axes)


def sum(
    input: Tensor,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """`torch.sum`, of floating-point numbers."""
    return _reduce(input, dim, keepdim, dtype, False)


def mean(
    input: Tensor,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """`torch.mean`."""
    return _reduce(input, dim, keepdim, dtype, True)
