"""Hashes of a training run's state."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, overload

import torch
from torch import Tensor, nn

from ._host import run, synchronize
from ._ops.library import FLOATS, operator, scope
from ._ops.tables import to_dense

Hashed = nn.Module | Mapping[str, Any] | Tensor


@operator()
def _checksum(x: Tensor, scope: str) -> Tensor:
    out = x.new_empty((), dtype=torch.int64)
    run("Checksum", scope, input=x, out=out)
    return out


def _hash_of(tensor: Tensor) -> Tensor:
    tensor = to_dense(tensor.detach())
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    if tensor.dtype not in (*FLOATS, torch.float64, torch.int32):
        tensor = tensor.float() if tensor.is_floating_point() else tensor.long()
    return _checksum(tensor, scope())


def _named_tensors(
    model: Hashed, optimizer: torch.optim.Optimizer | None
) -> Iterator[tuple[str, Tensor]]:
    if isinstance(model, nn.Module):
        model = model.state_dict(keep_vars=True)
    weights = {"": model} if isinstance(model, Tensor) else model
    names: dict[Tensor, str] = {}
    for name, value in weights.items():
        if isinstance(value, Tensor):
            names.setdefault(value, name)
            yield name, value
    if optimizer is None:
        return
    parameters = (each for group in optimizer.param_groups for each in group["params"])
    for index, parameter in enumerate(parameters):
        for field, value in sorted(optimizer.state.get(parameter, {}).items()):
            name = f"optimizer.{names.get(parameter, index)}.{field}"
            # In one form, whether it has just been loaded or has been used since.
            if field == "step":
                yield name, torch.tensor(int(value), device="cpu")
            elif isinstance(value, Tensor):
                yield name, value.float() if value.element_size() == 2 else value


@overload
def checksum(
    model: Hashed,
    optimizer: torch.optim.Optimizer | None = None,
    *,
    per_tensor: Literal[False] = False,
) -> int: ...
@overload
def checksum(
    model: Hashed,
    optimizer: torch.optim.Optimizer | None = None,
    *,
    per_tensor: Literal[True],
) -> dict[str, int]: ...
def checksum(
    model: Hashed,
    optimizer: torch.optim.Optimizer | None = None,
    *,
    per_tensor: bool = False,
) -> int | dict[str, int]:
    """A 64-bit hash of the bits of a tensor, a state_dict, or a model and its optimizer.

    It does not depend on the device or the layout. `per_tensor` gives one for each name instead,
    to find where two runs part.
    """
    hashes = {name: _hash_of(tensor) for name, tensor in _named_tensors(model, optimizer)}
    for device in {each.device for each in hashes.values()}:
        synchronize(device)
    values = [int(each) for each in hashes.values()]
    if per_tensor:
        return {name: value % 2**64 for name, value in zip(hashes, values, strict=True)}
    if len(values) != 1:
        values = [int(_hash_of(torch.tensor(values, dtype=torch.int64, device="cpu")))]
    return values[0] % 2**64
