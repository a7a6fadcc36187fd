"""Gradient clipping."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from .._errors import Error, UnsupportedError
from ._ops import updates
from ._ops.library import scope
from ._ops.tables import coalesce

_NORMS = {2.0: "l2", 1.0: "l1", math.inf: "max"}


@torch.no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """`torch.nn.utils.clip_grad_norm_`, for the norms 1, 2 and infinity, and sparse gradients too.

    If the norm is not finite, the gradients are left as they are. `foreach` has no effect.
    """
    if float(norm_type) not in _NORMS:
        raise UnsupportedError(f"clip_grad_norm_: norm_type must be 1, 2 or inf, not {norm_type}")
    gradients = []
    for parameter in [parameters] if isinstance(parameters, Tensor) else dict.fromkeys(parameters):
        if parameter.grad is None:
            continue
        if parameter.grad.is_sparse:
            parameter.grad = coalesce(parameter.grad)
        gradients.append(parameter.grad._values() if parameter.grad.is_sparse else parameter.grad)
    if not gradients:
        return torch.tensor(0.0)

    # On one device, so that the bits do not depend on where each lies.
    device = gradients[0].device
    together = [each if each.device == device else each.to(device) for each in gradients]
    norm = updates.clip_grad_norm_(together, float(max_norm), _NORMS[float(norm_type)], scope())
    for gradient, clipped in zip(gradients, together, strict=True):
        if clipped is not gradient:
            gradient.copy_(clipped)
    if error_if_nonfinite and not math.isfinite(norm):
        raise Error(f"clip_grad_norm_: the gradients' norm is non-finite: {float(norm)}")
    return norm
