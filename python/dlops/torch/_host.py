"""Runs the C++ ops on PyTorch's tensors, current stream, threads and allocator."""

import atexit
import warnings

import torch
from torch import Tensor

from .. import _core, _explain
from .._errors import Error

# In place of a scope, it turns a kernel into its own fake: outputs are allocated, and nothing runs.
SHAPES_ONLY = "shapes only"

# From this size on, malloc usually maps new memory for a block, and unmaps it again.
_FRESH_BYTES = 32 << 20


def _allocate(count: int, gpu: int) -> Tensor:
    scratch = torch.empty(count, dtype=torch.float32, device="cpu" if gpu < 0 else f"cuda:{gpu}")
    prepare_to_fill(scratch)
    return scratch


_host = _core.attach(Tensor, _allocate, torch.get_num_threads)


def run(op: str, scope: str, **fields: object) -> None:
    """Runs the C++ struct of this name. A dict stands for a struct within it."""
    if scope == SHAPES_ONLY:
        return
    _host.run(op, scope, fields)
    if _explain.listeners:
        for listener in tuple(_explain.listeners.values()):
            listener.append(_explain.Explanation(**_host.explain(op, scope, fields)))


def prepare_to_fill(new: Tensor, scope: str = "") -> None:
    """Asks for huge pages if its memory is fresh: small ones take longer to fault than to fill."""
    if scope != SHAPES_ONLY and new.nbytes >= _FRESH_BYTES and new.is_cpu:
        _host.prefer_huge_pages(new)


def is_capturing(device: torch.device) -> bool:
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return torch.cuda.is_current_stream_capturing()


def synchronize(device: torch.device | str | int | None = None) -> None:
    """Waits for a GPU, and raises the error that only it could see, such as a bad id.

    Any later op of dlops raises that too. Without a GPU this does nothing.
    """
    if device is None:
        if not torch.cuda.is_initialized():
            return
        device = "cuda"
    chosen = torch.device(device)
    if chosen.type == "cuda":
        torch.cuda.synchronize(chosen)
        _host.check(torch.cuda.current_device() if chosen.index is None else chosen.index)


@atexit.register
def _warn_of_unseen_errors() -> None:
    for gpu in range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0):
        try:
            _host.check(gpu)
        except Error as error:
            warnings.warn(f"dlops ends with an error that nobody saw: {error}", stacklevel=1)
