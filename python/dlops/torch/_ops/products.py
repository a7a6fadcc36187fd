"""Linear layers and matrix products."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._errors import InvalidArgumentError
from .._host import run
from .library import gradient_of, narrowed, new_gradients, operator, present, scope, spread
from .sums import sum_to


@operator()
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None, scope: str) -> Tensor:
    y = x.new_empty((*x.shape[:-1], *weight.shape[:1]))
    run("DenseForward", scope, x=x, weight=weight, bias=bias, y=y)
    return y


@operator(is_backward=True)
def _linear_backward(
    grad: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, wanted: Sequence[bool], scope: str
) -> list[Tensor]:
    grad_x, grad_weight, grad_bias = new_gradients((x, weight, bias), wanted)
    run(
        "DenseBackward",
        scope,
        x=x,
        weight=weight,
        grad_y=grad,
        grad_x=grad_x,
        grad_weight=grad_weight,
        grad_bias=grad_bias,
    )
    return present((grad_x, grad_weight, grad_bias))


def _save_tensors(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:-1])


@gradient_of(_linear, _save_tensors)
def _linear_gradient(ctx: Any, grad: Tensor) -> list[Tensor | None]:
    x, weight, bias = ctx.saved_tensors
    wanted = ctx.needs_input_grad[:3]
    return spread(_linear_backward(grad, x, weight, bias, wanted, ctx.scope), wanted)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, with a weight of two axes."""
    return _linear(narrowed(input), narrowed(weight), narrowed(bias), scope())


@operator()
def _matmul(a: Tensor, b: Tensor, scope: str) -> Tensor:
    batch = a.shape[:-2]
    if batch != b.shape[:-2]:
        batch = torch.broadcast_shapes(batch, b.shape[:-2])
    c = a.new_empty((*batch, a.shape[-2], b.shape[-1]))
    run("Gemm", scope, a=a, b=b, c=c)
    return c


@gradient_of(_matmul, _save_tensors)
def _matmul_gradient(ctx: Any, grad: Tensor) -> list[Tensor | None]:
    a, b = ctx.saved_tensors
    wants_a, wants_b = ctx.needs_input_grad[:2]
    return [
        sum_to(_matmul(grad, b.mT, ctx.scope), a.shape, ctx.scope) if wants_a else None,
        sum_to(_matmul(a.mT, grad, ctx.scope), b.shape, ctx.scope) if wants_b else None,
    ]


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """`torch.matmul`."""
    if input.dim() == 0 or other.dim() == 0:
        raise InvalidArgumentError("matmul: both factors need at least one axis")
    if other.dim() == 1:
        return matmul(input, other.unsqueeze(-1)).squeeze(-1)
    if input.dim() == 1:
        return matmul(input.unsqueeze(0), other).squeeze(-2)
    # A matrix that the whole batch shares then needs no gradient for each item.
    if input.dim() > 2 and other.dim() == 2:
        rows = input.reshape(math.prod(input.shape[:-1]), input.shape[-1])
        return matmul(rows, other).view(*input.shape[:-1], other.shape[-1])
    if input.dim() == 2 and other.dim() > 2 and input.requires_grad:
        return matmul(other.mT, input.mT).mT.contiguous()
    return _matmul(narrowed(input), narrowed(other), scope())


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """`torch.bmm`."""
    if input.dim() != 3 or mat2.dim() != 3 or input.shape[0] != mat2.shape[0]:
        raise InvalidArgumentError(
            f"bmm: the factors must be [batch, n, k] and [batch, k, m], "
            f"not {list(input.shape)} and {list(mat2.shape)}"
        )
    return matmul(input, mat2)
