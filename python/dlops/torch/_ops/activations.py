"""Elementwise activations, and log_softmax."""

from typing import Any

import torch
from torch import Tensor

from ..._core import Activation
from .._host import run
from .library import axis_of, backward_of, new_like, one_of, operator, scope, widened


def _saves_input(activation: str) -> bool:
    return activation.startswith("gelu")


@operator()
def _activation(x: Tensor, activation: str, scope: str) -> Tensor:
    y = new_like(x)
    run("ActivationForward", scope, x=x, y=y, activation=Activation[activation])
    return y


@operator(is_backward=True)
def _activation_backward(grad: Tensor, saved: Tensor, activation: str, scope: str) -> Tensor:
    grad_x = new_like(saved)
    fields = {"x" if _saves_input(activation) else "y": saved, "activation": Activation[activation]}
    run("ActivationBackward", scope, grad_y=grad, grad_x=grad_x, **fields)
    return grad_x


def _save_activation(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.activation = inputs[1]
    ctx.save_for_backward(inputs[0] if _saves_input(ctx.activation) else output)


@backward_of(_activation, _save_activation)
def _activation_gradient(ctx: Any, grad: Tensor) -> list[Tensor]:
    return [_activation_backward(grad, ctx.saved_tensors[0], ctx.activation, ctx.scope)]


def sigmoid(input: Tensor) -> Tensor:
    """`torch.sigmoid`, of floating-point numbers."""
    return _activation(input, "sigmoid", scope())


def tanh(input: Tensor) -> Tensor:
    """`torch.tanh`, of floating-point numbers."""
    return _activation(input, "tanh", scope())


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`torch.nn.functional.gelu`."""
    form = one_of("approximate", approximate, {"none": "gelu", "tanh": "gelu_tanh"})
    return _activation(input, form, scope())


@operator()
def _log_softmax(x: Tensor, axis: int, scope: str) -> Tensor:
    y = new_like(x)
    run("LogSoftmaxForward", scope, x=x, y=y, axis=axis)
    return y


@operator(is_backward=True)
def _log_softmax_backward(grad: Tensor, y: Tensor, axis: int, scope: str) -> Tensor:
    grad_x = new_like(y)
    run("LogSoftmaxBackward", scope, y=y, grad_y=grad, grad_x=grad_x, axis=axis)
    return grad_x


def _save_log_softmax(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.axis = inputs[1]
    ctx.save_for_backward(output)


@backward_of(_log_softmax, _save_log_softmax)
def _log_softmax_gradient(ctx: Any, grad: Tensor) -> list[Tensor]:
    return [_log_softmax_backward(grad, ctx.saved_tensors[0], ctx.axis, ctx.scope)]


def log_softmax(input: Tensor, dim: int | None = None, dtype: torch.dtype | None = None) -> Tensor:
    """`torch.nn.functional.log_softmax`."""
    if input.dim() == 0:
        return log_softmax(input.unsqueeze(0), dim, dtype).squeeze(0)
    if dim is None:
        dim = 0 if input.dim() in (1, 3) else 1
    x = widened(input) if dtype is None else input.to(dtype)
    return _log_softmax(x, axis_of(x, dim), scope())
