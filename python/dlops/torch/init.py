"""`torch.nn.init`'s two basic draws, with the same values on every CPU and GPU."""

from collections.abc import Callable

import torch
from torch import Tensor

from ._ops.library import scope
from ._ops.random import draw_key, fill_normal_, fill_uniform_, key_for

__all__ = ["normal_", "uniform_"]


def _fill(
    fill: Callable[[Tensor, Tensor, float, float, str], None],
    tensor: Tensor,
    first: float,
    second: float,
    generator: torch.Generator | None,
) -> Tensor:
    # A tensor without memory draws nothing, so that filling it later gives the usual values.
    if not tensor.is_meta:
        key = key_for(tensor.device) if generator is None else draw_key(generator)
        fill(tensor.detach(), key.cpu() if tensor.is_cpu else key, first, second, scope())
    return tensor


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: torch.Generator | None = None
) -> Tensor:
    """Fills it from [a, b). A generator of the CPU serves every device."""
    return _fill(fill_uniform_, tensor, a, b, generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: torch.Generator | None = None
) -> Tensor:
    """Fills it from a normal distribution. A generator of the CPU serves every device."""
    return _fill(fill_normal_, tensor, mean, std, generator)
