"""Which of PyTorch's ops keep the guarantee, and what to use for those that do not.

An op keeps it if it only moves, picks or compares values, works on integers, or is one correctly
rounded operation for each element. Any op that is not known to be so is outside.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from .. import _settings

Arguments = Mapping[str, Any]

# Names are without the underscores of in-place and private forms, and without "foreach_".
_EXACT = frozenset(
    """
    abs all amax amin aminmax amp_foreach_non_finite_check_and_unscale amp_update_scale any argmax
    argmin assert_async assert_tensor_metadata bucketize cat ceil clamp clamp_max clamp_min clone
    constant_pad_nd copy count_nonzero diag_embed diagonal_backward efficientzerotensor embedding
    empty empty_like empty_strided eq equal eye fill flip floor full full_like gather ge gt hardtanh
    hardtanh_backward index index_fill index_select is_nonzero is_pinned is_same_size isinf isnan
    leaky_relu leaky_relu_backward max_pool2d_with_indices max_pool3d_with_indices reciprocal
    reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d
    le lift_fresh lift_fresh_copy local_scalar_dense logical_and logical_not logical_or lt
    masked_fill masked_scatter masked_scatter_backward masked_select max maximum min minimum
    mul nan_to_num ne neg new_empty new_empty_strided new_full new_ones new_zeros nnz nonzero ones
    ones_like pack_padded_sequence pin_memory record_stream relu repeat repeat_interleave resize
    roll round scalar_tensor searchsorted select_backward select_scatter set sgn sign slice_backward
    slice_scatter sparse_coo_tensor_with_dims_and_tensors sparse_dim dense_dim is_coalesced
    coalesced split_with_sizes_copy stack threshold threshold_backward to_copy tril triu trunc
    unsafe_split unsafe_view value_selecting_reduction_backward where zero zeros zeros_like
    """.split()  # noqa: SIM905
)
_INTEGER_DRAWS = frozenset({"randint", "randint_like", "random", "randperm"})

_DLOPS = "dlops.torch."
_ADVICE = {
    "addmm mm": f"{_DLOPS}Linear, or {_DLOPS}matmul",
    "mv addmv dot": f"{_DLOPS}matmul",
    "bmm baddbmm": f"{_DLOPS}bmm",
    "sum nansum": f"{_DLOPS}sum",
    "mean": f"{_DLOPS}mean",
    "sigmoid": f"{_DLOPS}sigmoid",
    "tanh": f"{_DLOPS}tanh",
    "gelu": f"{_DLOPS}gelu",
    "log_softmax": f"{_DLOPS}log_softmax, or {_DLOPS}CrossEntropyLoss",
    "nll_loss nll_loss2d": f"{_DLOPS}NLLLoss, or {_DLOPS}CrossEntropyLoss",
    "binary_cross_entropy binary_cross_entropy_with_logits": f"{_DLOPS}BCEWithLogitsLoss",
    "mse_loss": f"{_DLOPS}MSELoss",
    "embedding embedding_dense embedding_renorm": f"{_DLOPS}Embedding",
    "embedding_bag embedding_bag_dense embedding_bag_per_sample_weights": f"{_DLOPS}EmbeddingBag",
    "index_add index_put scatter scatter_add": f"{_DLOPS}embedding, or indices without repeats",
    "cudnn_rnn mkldnn_rnn_layer thnn_fused_lstm_cell": f"{_DLOPS}LSTM",
    "bernoulli native_dropout": f"{_DLOPS}Dropout",
    "uniform rand rand_like": f"{_DLOPS}init.uniform_",
    "normal randn randn_like": f"{_DLOPS}init.normal_",
    "randint randint_like random randperm": "the same draw on the CPU",
    "linalg_vector_norm norm": f"{_DLOPS}clip_grad_norm_, if it is for clipping",
    "addcdiv addcmul lerp fused_adagrad fused_adam fused_adamw fused_sgd": f"{_DLOPS}optim",
    "add sub rsub": f"{_DLOPS}optim, or a multiplication and then an addition",
    "div": "a multiplication by the reciprocal",
    "sort topk": "sort(stable=True)",
    "allreduce reduce reduce_scatter": f"{_DLOPS}distributed",
}
_REPLACEMENTS = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def _is_power_of_two(number: Any) -> bool:
    return not isinstance(number, complex) and abs(math.frexp(number)[0]) == 0.5


def _numbers(operand: Any) -> list[Any]:
    """The operands that a GPU gets as plain numbers, and then treats in its own way."""
    return [
        leaf.item() if isinstance(leaf, Tensor) else leaf
        for leaf in tree_leaves(operand)
        if not isinstance(leaf, Tensor) or (leaf.dim() == 0 and leaf.is_cpu)
    ]


def _second_operand(arguments: Arguments) -> Any:
    return list(arguments.values())[1]


def _adds_exactly(arguments: Arguments) -> bool:
    """Another alpha fuses on some machines. Only the CPU rounds a number to 16 bits first."""
    first = tree_leaves(arguments["self"])[0]
    operand = _second_operand(arguments)
    if getattr(operand, "is_sparse", False) and not first.is_sparse:  # by atomics on a GPU
        places, sizes = operand._indices(), operand.shape[: operand.sparse_dim()]
        if not (_has_no_repeats(places, sizes) and _has_no_denormals(operand._values())):
            return False
    is_narrow = isinstance(first, Tensor) and first.element_size() == 2 and first.dim() > 0
    return abs(arguments.get("alpha", 1)) == 1 and all(
        float(torch.tensor(number, dtype=first.dtype, device="cpu")) == number
        for number in (_numbers(operand) if is_narrow else [])
    )


def _divides_exactly(arguments: Arguments) -> bool:
    """A GPU multiplies by a number's reciprocal."""
    dividend, divisor = arguments["self"], _second_operand(arguments)
    if arguments.get("rounding_mode") is not None:
        return False
    if isinstance(divisor, Tensor) and divisor.device == getattr(dividend, "device", None):
        return True
    return all(map(_is_power_of_two, _numbers(divisor)))


def _has_no_repeats(places: Sequence[Tensor], sizes: Sequence[int]) -> bool:
    """Whether these indices, which broadcast, name each place once."""
    columns = [
        index.flatten() % size
        for index, size in zip(torch.broadcast_tensors(*places), sizes, strict=True)
    ]
    rows = torch.stack(columns, 1).cpu()
    return len(rows) < 2 or len(torch.unique(rows, dim=0)) == len(rows)


def _has_no_denormals(values: Any) -> bool:
    """A GPU's atomic addition flushes them."""
    if not isinstance(values, Tensor) or values.dtype != torch.float32:
        return True
    return not ((values != 0) & (values.abs() < torch.finfo(torch.float32).tiny)).any()


def _puts_exactly(arguments: Arguments) -> bool:
    places, sizes, axis = [], [], 0
    for index in arguments["indices"]:
        is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
        for column in index.nonzero().unbind(1) if is_mask else [index]:
            if column is not None:
                places.append(column.cpu())
                sizes.append(arguments["self"].shape[axis])
            axis += 1
    is_constant = arguments["values"].numel() == 1 and not arguments.get("accumulate")
    return is_constant or _has_no_repeats(places, sizes)


def _scatters_exactly(arguments: Arguments) -> bool:
    if "value" in arguments and "reduce" not in arguments:
        return True
    index = torch.atleast_1d(arguments["index"])
    source = arguments.get("src", arguments.get("source"))
    ordered = index.sort(arguments["dim"] if index.dim() > 1 else 0).values
    repeats = ordered.diff(dim=arguments["dim"] if index.dim() > 1 else 0) == 0
    return arguments.get("alpha", 1) == 1 and not repeats.any() and _has_no_denormals(source)


def _orders_exactly(arguments: Arguments) -> bool:
    """Only a stable sort settles ties. That of integers on the CPU is one."""
    values, count = arguments["self"], arguments.get("k")
    is_stable = arguments.get("stable") or (values.is_cpu and not values.is_floating_point())
    if values.dim() == 0 or (count is None and is_stable):
        return True
    dim = arguments.get("dim", -1)
    ordered = values.sort(dim, arguments.get("largest", True)).values.movedim(dim, 0)
    has_ties = (ordered[1:] == ordered[:-1])[:count].any()
    return arguments.get("sorted", True) and not has_ties


_EXACT_IF: dict[str, Callable[[Arguments], bool]] = {
    "add": _adds_exactly,
    "sub": _adds_exactly,
    "rsub": _adds_exactly,
    "div": _divides_exactly,
    "index_put": _puts_exactly,
    "index_put_impl": _puts_exactly,
    "index_add": _scatters_exactly,
    "index_copy": _scatters_exactly,
    "scatter": _scatters_exactly,
    "scatter_add": _scatters_exactly,
    "pow": lambda arguments: isinstance(arguments["exponent"], int | float)
    and arguments["exponent"] in (0, 1, 2),
    "sort": _orders_exactly,
    "topk": _orders_exactly,
    "arange": lambda arguments: all(
        float(arguments.get(name, 0)).is_integer() for name in ("start", "step")
    ),
}
# Even on integers.
_DEPEND_ON_TIES = {"index_copy", "index_put", "index_put_impl", "scatter", "sort", "topk"}


def _plain_name(op: Any) -> str:
    return str(op._opname).strip("_").removeprefix("foreach_")


def keeps_guarantee(op: Any, arguments: Arguments, result: Any) -> bool:
    if op.namespace == "dlops":
        return "scope" not in arguments or _settings.policy_in(arguments["scope"]) == "safe"
    name = _plain_name(op)
    tensors = [each for each in tree_leaves((dict(arguments), result)) if isinstance(each, Tensor)]
    if torch.Tag.nondeterministic_seeded in op.tags:
        return name in _INTEGER_DRAWS and all(tensor.is_cpu for tensor in tensors)
    if op.is_view or torch.Tag.inplace_view in op.tags:
        return True
    if not any(tensor.is_floating_point() or tensor.is_complex() for tensor in tensors):
        adds = arguments.get("accumulate") or "reduce" in arguments
        return name not in _DEPEND_ON_TIES or bool(adds) or _EXACT_IF[name](arguments)
    if op.namespace in ("c10d", "_c10d_functional"):
        return "reduce" not in name
    if op.namespace != "aten" or any(tensor.is_complex() for tensor in tensors):
        return False
    return name in _EXACT or (name in _EXACT_IF and _EXACT_IF[name](arguments))


def replacement_for(op: Any, in_backward: bool) -> str | None:
    if op.namespace == "dlops":
        return 'dlops.policy("safe")'
    name = _plain_name(op)
    if name == "sum" and in_backward:
        return f"{_DLOPS}broadcast_to on the smaller operand, or {_DLOPS}Linear"
    for suffix in ("_backward_data", "_backward_impl", "_backward", "_forward_only", "_forward"):
        name = name.removesuffix(suffix)
    return _REPLACEMENTS.get(name.removesuffix("_impl"))
