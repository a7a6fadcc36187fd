"""Adds up the sparse gradients of a table's uses in dlops's order.

Autograd's own sum merges the rows on the CPU, and on a GPU only joins the lists, so that their
grouping differs. The lookups therefore share one alias of the table, and leave their gradients with
that alias's node, which passes on their sum.
"""

import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .tables import coalesce, sparse_tensor

# By the table's id and the stream. An alias lives as long as a graph that uses it, and so does
# its table.
_aliases: weakref.WeakValueDictionary[object, Tensor] = weakref.WeakValueDictionary()


class _Collector(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, key: object) -> Tensor:
        ctx.table, ctx.key = table, key
        ctx.parts = defaultdict(list)  # by backward pass
        ctx.set_materialize_grads(False)
        return table.detach()

    @staticmethod
    def backward(ctx: Any, _: None) -> tuple[Tensor | None, None]:
        _aliases.pop(ctx.key, None)
        table, parts = ctx.table, ctx.parts.pop(torch._C._current_graph_task_id(), [])
        earlier = table.grad if table.is_leaf else None
        if earlier is not None and earlier.is_sparse and not earlier.is_coalesced():
            table.grad = coalesce(earlier)  # so that adding this pass's gives a row two terms
        if len(parts) < 2:
            return (parts[0] if parts else None), None
        indices = torch.cat([part._indices() for part in parts], dim=1)
        values = torch.cat([part._values() for part in parts])
        return coalesce(sparse_tensor(indices, values, table.shape, False)), None


@torch.compiler.disable(reason="torch.compile takes no sparse gradients; use sparse=False")  # type: ignore[misc]
def collect_gradient(look_up: Callable[[Tensor], Tensor], table: Tensor) -> Tensor:
    """Calls an op whose first input is the table, and whose gradient for that is sparse."""
    key = id(table), torch.cuda.current_stream(table.device).cuda_stream if table.is_cuda else None
    alias = _aliases.get(key)
    if alias is None or (alias.data_ptr(), alias.shape) != (table.data_ptr(), table.shape):
        alias = _aliases[key] = _Collector.apply(table, key)  # type: ignore[no-untyped-call]
    y = look_up(alias)
    collector: Any = alias.grad_fn

    def hand_over(gradients: tuple[Tensor | None, ...], _: object) -> tuple[Tensor | None, ...]:
        if gradients[0] is not None:
            collector.parts[torch._C._current_graph_task_id()].append(gradients[0])
        return None, *gradients[1:]

    node: Any = y.grad_fn
    node.register_hook(hand_over)
    node.metadata["dlops alias"] = alias
    return y
