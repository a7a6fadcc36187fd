"""Linear layers and matrix products."""

import math
from typing import Any

import torch
from torch import Tensor

from ..._errors import InvalidArgumentError
from .._host import run
from .library import (
    backward_of,
    check_factors,
    in_dtype,
    narrowed,
    operator,
    present,
    scope,
    spread,
)
from .sums import sum_to

# Under autocast each pass casts the weight for itself. No copy is saved, however often the layer
# runs, and the gradient keeps the weight's dtype.


@operator()
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None, scope: str) -> Tensor:
    y = x.new_empty(size=(*x.shape[:-1], *weight.shape[:1]))
    run("DenseForward", scope, x=x, weight=in_dtype(weight, x.dtype), bias=bias, y=y)
    return y


@operator(is_backward=True)
def _linear_backward(
    grad: Tensor,
    x: Tensor | None,
    weight: Tensor | None,
    wants_bias: bool,
    dtype: torch.dtype,
    scope: str,
) -> list[Tensor]:
    """Each factor that is given brings the other's gradient. `dtype` is the parameters'."""
    outputs = grad.shape[-1]
    gradients = {
        "grad_x": None
        if weight is None
        else grad.new_empty(size=(*grad.shape[:-1], weight.shape[1])),
        "grad_weight": None
        if x is None
        else grad.new_empty(size=(outputs, x.shape[-1]), dtype=dtype),
        "grad_bias": grad.new_empty(outputs, dtype=dtype) if wants_bias else None,
    }
    factor = None if weight is None else in_dtype(weight, grad.dtype)
    run("DenseBackward", scope, x=x, weight=factor, grad_y=grad, **gradients)
    return present(gradients.values())


def _save_factors(ctx: Any, inputs: Any, output: Tensor) -> None:
    first, second = inputs[:2]
    wants_first, wants_second = ctx.needs_input_grad[:2]
    ctx.save_for_backward(first if wants_second else None, second if wants_first else None)
    ctx.shapes, ctx.dtype = (first.shape, second.shape), second.dtype


@backward_of(_linear, _save_factors)
def _linear_gradient(ctx: Any, grad: Tensor) -> list[Tensor | None]:
    x, weight = ctx.saved_tensors
    wanted = ctx.needs_input_grad[:3]
    return spread(_linear_backward(grad, x, weight, wanted[2], ctx.dtype, ctx.scope), wanted)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, with a weight of two axes."""
    check_factors("linear", input, [weight])
    return _linear(narrowed(input), weight, bias, scope())


@operator()
def _matmul(a: Tensor, b: Tensor, scope: str) -> Tensor:
    batch = a.shape[:-2]
    if batch != b.shape[:-2]:
        batch = torch.broadcast_shapes(batch, b.shape[:-2])
    c = a.new_empty(size=(*batch, a.shape[-2], b.shape[-1]))
    run("Gemm", scope, a=a, b=b, c=c)
    return c


@backward_of(_matmul, _save_factors)
def _matmul_gradient(ctx: Any, grad: Tensor) -> list[Tensor | None]:
    a, b = ctx.saved_tensors
    return [
        None if b is None else sum_to(_matmul(grad, b.mT, ctx.scope), ctx.shapes[0], ctx.scope),
        None if a is None else sum_to(_matmul(a.mT, grad, ctx.scope), ctx.shapes[1], ctx.scope),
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
    check_factors("matmul", input, [other])
    return _matmul(narrowed(input), narrowed(other), scope())


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """`torch.bmm`."""
    if input.dim() != 3 or mat2.dim() != 3 or input.shape[0] != mat2.shape[0]:
        raise InvalidArgumentError(
            f"bmm: the factors must be [batch, n, k] and [batch, k, m], "
            f"not {list(input.shape)} and {list(mat2.shape)}"
        )
    return matmul(input, mat2)
