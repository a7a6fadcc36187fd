"""Keys, dropout and seeded fills.

A key is one int64 from PyTorch's CPU generator, whose integers are the same on every machine.
`torch.manual_seed` sets that generator, and activation checkpointing restores it.
"""

from typing import Any

import torch
from torch import Tensor

from ..._errors import InvalidArgumentError, UnsupportedError
from .._host import is_capturing, run
from .library import backward_of, library, new_like, operator, scope


def draw_key(generator: torch.Generator | None = None) -> Tensor:
    device = "cpu" if generator is None else generator.device
    return torch.empty((), dtype=torch.int64, device=device).random_(generator=generator)


def _draw_compiled_key(blank: Tensor) -> Tensor:
    if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        raise UnsupportedError(
            "every replay of this capture would repeat a compiled model's dropout masks; "
            'compile it with mode="reduce-overhead" instead, or capture it uncompiled'
        )
    return draw_key()


# An op, since a compiler would put its own generator in place of PyTorch's. Each call gets a new
# blank, so that no two are merged.
library.define(
    "draw_key(Tensor blank) -> Tensor",
    tags=(torch.Tag.nondeterministic_seeded, torch.Tag.pt2_compliant_tag),
)
library.impl("draw_key", _draw_compiled_key, "CPU")
torch.library.register_fake("dlops::draw_key", torch.empty_like, lib=library)


def key_for(device: torch.device) -> Tensor:
    if torch.compiler.is_compiling():
        key: Tensor = torch.ops.dlops.draw_key(torch.empty((), dtype=torch.int64, device="cpu"))
        return key.to(device)
    if is_capturing(device):  # only the GPU's generator advances with each replay
        return torch.empty((), dtype=torch.int64, device=device).random_()
    return draw_key()


def key_fields(key: Tensor) -> dict[str, object]:
    return {"call": int(key) if key.is_cpu and type(key) is Tensor else key}


@operator()
def _dropout(x: Tensor, key: Tensor, p: float, scope: str) -> Tensor:
    y = new_like(x)
    flat = (1, x.numel())  # so the mask goes by row-major position
    run("Dropout", scope, x=x.reshape(*flat), y=y.view(*flat), p=p, key=key_fields(key))
    return y


def _save_dropout(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.p = inputs[2]


@backward_of(_dropout, _save_dropout)
def _dropout_gradient(ctx: Any, grad: Tensor) -> list[Tensor]:
    return [_dropout(grad, ctx.saved_tensors[0], ctx.p, ctx.scope)]


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`torch.nn.functional.dropout`, with the same masks on every device."""
    if not 0 <= p <= 1:
        raise InvalidArgumentError(f"dropout: p must be between 0 and 1, not {p}")
    if not training or p == 0:
        return input
    dropped = _dropout(input, key_for(input.device), p, scope())
    return input.copy_(dropped) if inplace else dropped


@operator(mutates=["out"])
def fill_uniform_(out: Tensor, key: Tensor, low: float, high: float, scope: str) -> None:
    run("FillUniform", scope, out=out, low=low, high=high, key=key_fields(key))


@operator(mutates=["out"])
def fill_normal_(out: Tensor, key: Tensor, mean: float, stddev: float, scope: str) -> None:
    run("FillNormal", scope, out=out, mean=mean, stddev=stddev, key=key_fields(key))
