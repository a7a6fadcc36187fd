"""A table's gradient, dense or sparse, and sums of a sparse tensor's repeated rows."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._host import is_capturing, prepare_to_fill, run
from .library import operator, scope


def sparse_tensor(indices: Tensor, values: Tensor, shape: Sequence[int], coalesced: bool) -> Tensor:
    # torch.sparse_coo_tensor warns of its checks in 2.11, even if it is told to skip them.
    tensor: Tensor = torch.ops.aten._sparse_coo_tensor_with_dims_and_tensors(
        len(indices),
        values.dim() - 1,
        shape,
        indices,
        values,
        dtype=values.dtype,
        layout=torch.sparse_coo,
        device=values.device,
        is_coalesced=coalesced,
    )
    return tensor


def new_table_gradient(
    grad: Tensor, ids: Tensor, rows: int, sparse: bool, scope: str
) -> tuple[list[Tensor], dict[str, object]]:
    """A backward op's outputs, and the fields of the C++ op that fill them."""
    width = grad.shape[-1]
    if not sparse:
        dense = grad.new_empty(size=(rows, width))
        prepare_to_fill(dense, scope)
        return [dense], {"grad_weight": dense}
    capacity = torch.sym_min(ids.numel(), rows)
    parts = {
        "rows": grad.new_zeros(capacity, dtype=torch.int64),
        "values": grad.new_zeros((capacity, width)),
        "count": grad.new_empty(size=(), dtype=torch.int64),
    }
    return list(parts.values()), {"sparse": {"table_rows": rows, **parts}}


def table_gradient(parts: Sequence[Tensor], rows: int) -> Tensor:
    """The tensor that those outputs stand for."""
    if len(parts) == 1:
        return parts[0]
    touched, values, count = parts
    captured = is_capturing(values.device)
    if captured:
        # The host cannot wait for the count, so the spare room adds zeros to the first row.
        is_used = torch.arange(len(touched), device=touched.device) < count
        touched = torch.where(is_used, touched, touched[:1])
    else:
        used = int(count)
        touched, values = touched[:used], values[:used]
    return sparse_tensor(touched.unsqueeze(0), values, (rows, values.shape[1]), not captured)


@operator(is_backward=True)
def embedding_backward(
    grad: Tensor,
    ids: Tensor,
    rows: int,
    padding_idx: int | None,
    scale_grad_by_freq: bool,
    sparse: bool,
    scope: str,
) -> list[Tensor]:
    outputs, fields = new_table_gradient(grad, ids, rows, sparse, scope)
    run(
        "EmbeddingBackward",
        scope,
        ids=ids,
        grad_y=grad,
        padding_idx=padding_idx,
        scale_grad_by_freq=scale_grad_by_freq,
        **fields,
    )
    return outputs


def rows_of(sparse: Tensor) -> tuple[Tensor, Tensor, int]:
    """A COO tensor as ids, their values, and the height of a table that has its sparse axes."""
    axes = sparse.sparse_dim()
    indices = sparse._indices()
    ids = indices[0]
    for axis in range(1, axes):
        ids = ids * sparse.shape[axis] + indices[axis]
    values = sparse._values().reshape(len(ids), math.prod(sparse.shape[axes:]))
    return ids, values, math.prod(sparse.shape[:axes])


def to_dense(tensor: Tensor) -> Tensor:
    """Adds a row's repeats in dlops's order."""
    if not tensor.is_sparse:
        return tensor
    ids, values, rows = rows_of(tensor)
    return embedding_backward(values, ids, rows, None, False, False, scope())[0].view(tensor.shape)


def coalesce(sparse: Tensor) -> Tensor:
    """The same for `Tensor.coalesce`. The result has values of its own."""
    ids, values, rows = rows_of(sparse)
    flat = table_gradient(embedding_backward(values, ids, rows, None, False, True, scope()), rows)
    axes = sparse.sparse_dim()
    indices = flat._indices()
    if axes > 1:
        indices = torch.stack(torch.unravel_index(indices[0], sparse.shape[:axes]))
    values = flat._values().view(indices.shape[1], *sparse.shape[axes:])
    return sparse_tensor(indices, values, sparse.shape, flat.is_coalesced())
