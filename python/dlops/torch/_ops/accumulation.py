"""Makes a GPU add up a table's sparse gradients as the CPU does.

Autograd adds those of several uses and of several backward passes. On the CPU that sums each row
at once, but a GPU only joins the lists, and the grouping is lost.
"""

from typing import Any

import torch
from torch import Tensor

from .._host import is_capturing
from .tables import coalesce, sparse_tensor


def add_in_turn(joined: Tensor) -> Tensor:
    """Coalesces a table's gradient by adding each row's repeats one after the other."""
    if is_capturing(joined.device):  # the host cannot wait; in float32, 64 repeats sum alike
        return coalesce(joined)
    ids, order = joined._indices()[0].sort(stable=True)
    rows, places, counts = torch.unique_consecutive(ids, return_inverse=True, return_counts=True)
    turns = torch.arange(len(ids), device=ids.device) - (counts.cumsum(0) - counts)[places]
    total = joined._values().new_zeros((len(rows), joined.shape[1]))
    for chosen in turns.argsort(stable=True).split_with_sizes(turns.bincount().tolist()):
        total[places[chosen]] += joined._values()[order[chosen]]
    return sparse_tensor(rows.unsqueeze(0), total, joined.shape, True)


def _summed(gradient: Tensor | None) -> Tensor | None:
    is_joined = gradient is not None and gradient.is_sparse and not gradient.is_coalesced()
    return add_in_turn(gradient) if gradient is not None and is_joined else gradient


def watch_sums(table: Tensor, looked_up: Tensor) -> None:
    """Coalesces both sides before autograd adds a pass's gradient to `table.grad`."""
    assert looked_up.grad_fn is not None
    receiver: Any = looked_up.grad_fn.next_functions[0][0]
    if "dlops" in receiver.metadata:
        return
    receiver.metadata["dlops"] = True
    leaf = table if table.is_leaf else None  # any other would keep its own node alive

    def before_adding(gradients: tuple[Tensor | None, ...]) -> tuple[Tensor | None, ...]:
        if leaf is not None and leaf.grad is not None:
            leaf.grad = _summed(leaf.grad)
        return tuple(map(_summed, gradients))

    receiver.register_prehook(before_adding)
