"""The losses. Each C++ op gives a loss or its gradients, so the backward pass runs it again."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._core import Reduction
from ..._errors import UnsupportedError
from .._host import run
from .library import backward_of, new_gradients, one_of, operator, present, scope, spread, widened
from .sums import broadcast_to

_REDUCTIONS = dict(Reduction.__members__)
# What each C++ op calls its input, and whether that has an axis of classes.
_FORMS = {
    "BceWithLogits": ("logits", False),
    "CrossEntropy": ("logits", True),
    "MseLoss": ("input", False),
    "NllLoss": ("input", True),
}


def _fields(
    op: str,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    pos_weight: Tensor | None,
    reduction: str,
    ignore_index: int | None,
    label_smoothing: float | None,
) -> dict[str, object]:
    name, has_classes = _FORMS[op]
    fields = {
        name: x,
        "target": target,
        "class_weight" if has_classes else "weight": weight,
        "pos_weight": pos_weight,
        "reduction": one_of("reduction", reduction, _REDUCTIONS),
        "ignore_index": ignore_index,
        "label_smoothing": label_smoothing,
    }
    return {field: value for field, value in fields.items() if value is not None}


@operator()
def _loss(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    pos_weight: Tensor | None,
    op: str,
    reduction: str,
    ignore_index: int | None,
    label_smoothing: float | None,
    scope: str,
) -> Tensor:
    shape = list(x.shape) if reduction == "none" else []
    if shape and _FORMS[op][1]:
        del shape[min(1, len(shape) - 1)]
    loss = x.new_empty(size=shape, dtype=torch.promote_types(x.dtype, target.dtype))
    fields = _fields(op, x, target, weight, pos_weight, reduction, ignore_index, label_smoothing)
    run(op, scope, loss=loss, **fields)
    return loss


@operator(is_backward=True)
def _loss_backward(
    grad: Tensor,
    wanted: Sequence[bool],
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    pos_weight: Tensor | None,
    op: str,
    reduction: str,
    ignore_index: int | None,
    label_smoothing: float | None,
    scope: str,
) -> list[Tensor]:
    grad_x, grad_target = new_gradients((x, target), wanted)
    fields = _fields(op, x, target, weight, pos_weight, reduction, ignore_index, label_smoothing)
    fields["grad_" + _FORMS[op][0]] = grad_x
    if grad_target is not None:
        fields["grad_target"] = grad_target
    run(op, scope, grad_loss=grad, **fields)
    return present((grad_x, grad_target))


def _save_loss(ctx: Any, inputs: Any, output: Tensor) -> None:
    if any(ctx.needs_input_grad[2:4]):
        raise UnsupportedError(f"{inputs[4]}: a loss's weight and pos_weight have no gradient")
    ctx.save_for_backward(*inputs[:4])
    ctx.options = inputs[4:]


@backward_of(_loss, _save_loss)
def _loss_gradient(ctx: Any, grad: Tensor) -> list[Tensor | None]:
    wanted = ctx.needs_input_grad[:2]
    return spread(_loss_backward(grad, wanted, *ctx.saved_tensors, *ctx.options), wanted)


def _as_factor(weight: Tensor | None) -> Tensor | None:
    return weight if weight is None or weight.is_floating_point() else weight.float()


def _apply(
    op: str,
    x: Tensor,
    target: Tensor,
    reduction: str,
    *,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    ignore_index: int | None = None,
    label_smoothing: float | None = None,
) -> Tensor:
    return _loss(
        widened(x),
        target.long() if target.dtype == torch.uint8 else widened(target),
        _as_factor(weight),
        _as_factor(pos_weight),
        op,
        reduction,
        ignore_index,
        label_smoothing,
        scope(),
    )


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`torch.nn.functional.cross_entropy`."""
    return _apply(
        "CrossEntropy",
        input,
        target,
        reduction,
        weight=weight,
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
    )


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """`torch.nn.functional.nll_loss`."""
    return _apply("NllLoss", input, target, reduction, weight=weight, ignore_index=ignore_index)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`torch.nn.functional.binary_cross_entropy_with_logits`."""
    return _apply("BceWithLogits", input, target, reduction, weight=weight, pos_weight=pos_weight)


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """`torch.nn.functional.mse_loss`."""
    input = widened(input)
    if not target.is_floating_point():
        target = target.to(input.dtype)
    if input.shape != target.shape:
        shape = torch.broadcast_shapes(input.shape, target.shape)
        if not torch.compiler.is_compiling():
            warnings.warn(
                f"mse_loss broadcasts an input of shape {list(input.shape)} and a target of shape "
                f"{list(target.shape)}, which is usually a mistake",
                stacklevel=2,
            )
        input, target = broadcast_to(input, shape), broadcast_to(target, shape)
    return _apply("MseLoss", input, target, reduction)
