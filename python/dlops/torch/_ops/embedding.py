"""Lookups and bags."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._core import BagMode
from ..._errors import InvalidArgumentError
from .._host import run
from .accumulation import collect_gradient
from .library import backward_of, new_gradients, one_of, operator, present, scope
from .tables import embedding_backward, new_table_gradient, table_gradient

_MODES = dict(BagMode.__members__)


@operator(mutates=["weight"])
def _embedding_renorm_(
    weight: Tensor, ids: Tensor, max_norm: float, norm_type: float, scope: str
) -> None:
    run("EmbeddingRenorm", scope, ids=ids, weight=weight, max_norm=max_norm, norm_type=norm_type)


def _check_and_renorm(
    weight: Tensor, ids: Tensor, padding_idx: int | None, max_norm: float | None, norm_type: float
) -> None:
    if weight.dim() != 2:
        raise InvalidArgumentError(f"weight must be [rows, width], not {list(weight.shape)}")
    if padding_idx is not None and not -weight.shape[0] <= padding_idx < weight.shape[0]:
        raise InvalidArgumentError(
            f"padding_idx is {padding_idx}, but there are {weight.shape[0]} rows"
        )
    if max_norm is not None:
        _embedding_renorm_(weight.detach(), ids, max_norm, norm_type, scope())


def _has_gradient(weight: Tensor) -> bool:
    return weight.requires_grad and torch.is_grad_enabled()


@operator()
def _embedding(
    weight: Tensor,
    ids: Tensor,
    padding_idx: int | None,
    scale_grad_by_freq: bool,
    sparse: bool,
    scope: str,
) -> Tensor:
    y = weight.new_empty(size=(*ids.shape, weight.shape[-1]))
    run("EmbeddingForward", scope, ids=ids, weight=weight, y=y)
    return y


def _save_embedding(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.rows, ctx.options = inputs[0].shape[0], inputs[2:]


@backward_of(_embedding, _save_embedding)
def _embedding_gradient(ctx: Any, grad: Tensor) -> list[Tensor]:
    parts = embedding_backward(grad, ctx.saved_tensors[0], ctx.rows, *ctx.options)
    return [table_gradient(parts, ctx.rows)]


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`torch.nn.functional.embedding`."""
    _check_and_renorm(weight, input, padding_idx, max_norm, norm_type)
    options = padding_idx, scale_grad_by_freq, sparse, scope()
    if sparse and _has_gradient(weight):
        y: Tensor = collect_gradient(lambda table: _embedding(table, input, *options), weight)
        return y
    return _embedding(weight, input, *options)


@operator()
def _embedding_bag(
    weight: Tensor,
    per_sample_weights: Tensor | None,
    ids: Tensor,
    offsets: Tensor | None,
    mode: str,
    include_last_offset: bool,
    padding_idx: int | None,
    scale_grad_by_freq: bool,
    sparse: bool,
    scope: str,
) -> tuple[Tensor, Tensor]:
    if offsets is None:
        bags = ids.shape[0] if ids.dim() > 0 else 0
    else:
        bags = torch.sym_max(offsets.numel() - int(include_last_offset), 0)
    y = weight.new_empty(size=(bags, weight.shape[-1]))
    positions = y.new_empty(size=y.shape if mode == "max" else (0,), dtype=torch.int32)
    run(
        "EmbeddingBagForward",
        scope,
        weight=weight,
        ids=ids,
        offsets=offsets,
        y=y,
        mode=one_of("mode", mode, _MODES),
        include_last_offset=include_last_offset,
        padding_idx=padding_idx,
        per_sample_weights=per_sample_weights,
        max_positions=positions if mode == "max" else None,
    )
    return y, positions


@operator(is_backward=True)
def _embedding_bag_backward(
    grad: Tensor,
    wanted: Sequence[bool],
    rows: int,
    weight: Tensor | None,
    per_sample_weights: Tensor | None,
    ids: Tensor,
    offsets: Tensor | None,
    positions: Tensor,
    mode: str,
    include_last_offset: bool,
    padding_idx: int | None,
    scale_grad_by_freq: bool,
    sparse: bool,
    scope: str,
) -> list[Tensor]:
    outputs, fields = new_table_gradient(grad, ids, rows, sparse, scope) if wanted[0] else ([], {})
    (grad_per_sample,) = new_gradients([per_sample_weights], wanted[1:])
    run(
        "EmbeddingBagBackward",
        scope,
        grad_y=grad,
        ids=ids,
        offsets=offsets,
        mode=_MODES[mode],
        include_last_offset=include_last_offset,
        padding_idx=padding_idx,
        per_sample_weights=per_sample_weights,
        max_positions=positions if mode == "max" else None,
        scale_grad_by_freq=scale_grad_by_freq,
        weight=weight,
        grad_per_sample_weights=grad_per_sample,
        **fields,
    )
    return present([*outputs, grad_per_sample])


def _save_bags(ctx: Any, inputs: Any, output: tuple[Tensor, Tensor]) -> None:
    # The table is kept only if it is needed, since max_norm may write to it meanwhile.
    ctx.save_for_backward(inputs[0] if ctx.needs_input_grad[1] else None, *inputs[1:4], output[1])
    ctx.rows, ctx.options = inputs[0].shape[0], inputs[4:]


@backward_of(_embedding_bag, _save_bags)
def _bag_gradient(ctx: Any, grad: Tensor, _: Tensor) -> list[Tensor | None]:
    wanted = ctx.needs_input_grad[:2]
    parts = _embedding_bag_backward(grad, wanted, ctx.rows, *ctx.saved_tensors, *ctx.options)
    grad_per_sample = parts.pop() if wanted[1] else None
    return [table_gradient(parts, ctx.rows) if wanted[0] else None, grad_per_sample]


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """`torch.nn.functional.embedding_bag`."""
    if input.is_nested:
        offsets, include_last_offset = input.offsets(), True  # type: ignore[attr-defined]
        input = input.values()
        per_sample_weights = None if per_sample_weights is None else per_sample_weights.values()
    _check_and_renorm(weight, input, padding_idx, max_norm, norm_type)
    options = mode, include_last_offset, padding_idx, scale_grad_by_freq, sparse, scope()
    arguments = per_sample_weights, input, offsets, *options
    if sparse and _has_gradient(weight):
        y: Tensor = collect_gradient(lambda table: _embedding_bag(table, *arguments)[0], weight)
        return y
    return _embedding_bag(weight, *arguments)[0]
