"""The optimizers' steps, and clipping. `rate`, a tensor on the GPU, overrides `lr`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..._core import Norm
from .._host import run
from .library import operator


def _parameters(**lists: Sequence[Tensor]) -> list[dict[str, Tensor]]:
    """A struct for each parameter. An empty list leaves its field out."""
    given = {field: tensors for field, tensors in lists.items() if tensors}
    structs: list[dict[str, Tensor]] = [{} for _ in lists["weight"]]
    for field, tensors in given.items():
        for struct, tensor in zip(structs, tensors, strict=True):
            struct[field] = tensor
    return structs


@operator(mutates=["weights", "buffers", "step"])
def sgd_(
    weights: Sequence[Tensor],
    gradients: Sequence[Tensor],
    buffers: Sequence[Tensor],
    step: Tensor | None,
    rate: Tensor | None,
    lr: float,
    momentum: float,
    dampening: float,
    weight_decay: float,
    nesterov: bool,
    maximize: bool,
    scope: str,
) -> None:
    run(
        "Sgd",
        scope,
        parameters=_parameters(weight=weights, gradient=gradients, momentum_buffer=buffers),
        step=step,
        learning_rate=lr if rate is None else rate,
        momentum=momentum,
        dampening=dampening,
        weight_decay=weight_decay,
        nesterov=nesterov,
        maximize=maximize,
    )


@operator(mutates=["weights", "exp_avg", "exp_avg_sq", "max_exp_avg_sq", "step"])
def adamw_(
    weights: Sequence[Tensor],
    gradients: Sequence[Tensor],
    exp_avg: Sequence[Tensor],
    exp_avg_sq: Sequence[Tensor],
    max_exp_avg_sq: Sequence[Tensor],
    step: Tensor,
    rate: Tensor | None,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
    maximize: bool,
    scope: str,
) -> None:
    run(
        "AdamW",
        scope,
        parameters=_parameters(
            weight=weights,
            gradient=gradients,
            exp_avg=exp_avg,
            exp_avg_sq=exp_avg_sq,
            max_exp_avg_sq=max_exp_avg_sq,
        ),
        step=step,
        learning_rate=lr if rate is None else rate,
        beta1=beta1,
        beta2=beta2,
        eps=eps,
        weight_decay=weight_decay,
        maximize=maximize,
    )


@operator(mutates=["weights", "sums", "step"])
def adagrad_(
    weights: Sequence[Tensor],
    gradients: Sequence[Tensor],
    sums: Sequence[Tensor],
    step: Tensor,
    rate: Tensor | None,
    lr: float,
    lr_decay: float,
    eps: float,
    weight_decay: float,
    maximize: bool,
    scope: str,
) -> None:
    run(
        "Adagrad",
        scope,
        parameters=_parameters(weight=weights, gradient=gradients, sum=sums),
        step=step,
        learning_rate=lr if rate is None else rate,
        lr_decay=lr_decay,
        eps=eps,
        weight_decay=weight_decay,
        maximize=maximize,
    )


# The fields of each of RowUpdate's optimizers: its tables, and its numbers.
_ROW_FIELDS = {
    "sgd": ((), ()),
    "adagrad": (("sum",), ("lr_decay", "eps")),
    "adam": (("exp_avg", "exp_avg_sq"), ("beta1", "beta2", "eps")),
}


@operator(mutates=["weight", "tables", "step"])
def update_rows_(
    weight: Tensor,
    ids: Tensor,
    values: Tensor,
    optimizer: str,
    tables: Sequence[Tensor],
    numbers: Sequence[float],
    step: Tensor | None,
    rate: Tensor | None,
    lr: float,
    maximize: bool,
    scope: str,
) -> None:
    table_names, number_names = _ROW_FIELDS[optimizer]
    fields = {
        **dict(zip(table_names, tables, strict=True)),
        **dict(zip(number_names, numbers, strict=True)),
        "learning_rate": lr if rate is None else rate,
    }
    update = {"weight": weight, optimizer: fields, "step": step, "maximize": maximize}
    run("EmbeddingBackward", scope, ids=ids, grad_y=values, update=update)


@operator(mutates=["gradients"])
def clip_grad_norm_(gradients: Sequence[Tensor], max_norm: float, kind: str, scope: str) -> Tensor:
    norm = gradients[0].new_empty((), dtype=torch.float32)
    run(
        "ClipGradNorm",
        scope,
        gradients=gradients,
        max_norm=max_norm,
        norm=norm,
        norm_type=Norm[kind],
    )
    return norm
