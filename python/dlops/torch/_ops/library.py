"""What the ops share: registration, their scope, and autocast."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, TypeVar, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves

from ... import _settings
from ..._errors import InvalidArgumentError, UnsupportedError
from .._host import SHAPES_ONLY
from .autograd import Save, autograd_kernel

Kernel = TypeVar("Kernel", bound=Callable[..., Any])
Option = TypeVar("Option")
MaybeTensor = TypeVar("MaybeTensor", Tensor, Tensor | None)

FLOATS = (torch.float32, torch.float16, torch.bfloat16)

library = torch.library.Library("dlops", "DEF")
_kernels: dict[object, Callable[..., Any]] = {}


def _refuse_derivative(*_: object) -> NoReturn:
    raise UnsupportedError("dlops has no second derivatives")


def _refuse_layout(*_: object) -> NoReturn:
    raise UnsupportedError("dlops takes strided tensors, not sparse or nested ones")


def _refuse_partly_meta(op: Any, args: Sequence[object]) -> None:
    """One meta tensor sends the op to its fake, whose outputs would pass for results."""
    tensors = [
        (argument.name, leaf.device.type == "meta")
        for argument, value in zip(op._schema.arguments, args, strict=True)
        for leaf in tree_leaves(value)
        if isinstance(leaf, Tensor) and argument.name != "key"
    ]
    meta = [name for name, is_meta in tensors if is_meta]
    if 0 < len(meta) < len(tensors):
        raise InvalidArgumentError(
            f"{op._opname}: {meta[0]} is on the meta device, but not all are"
        )


def operator(
    *, mutates: Sequence[str] = (), is_backward: bool = False
) -> Callable[[Kernel], Kernel]:
    """Registers a function as an op, and gives the op. Its last argument is the scope."""

    def register(kernel: Kernel) -> Kernel:
        name = kernel.__name__.removeprefix("_")
        library.define(
            name + torch.library.infer_schema(kernel, mutates_args=mutates),
            # The tag lets a compiler pass any strides.
            tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout),
        )
        op = getattr(torch.ops.dlops, name).default
        written = [at for at, argument in enumerate(op._schema.arguments) if argument.is_write]

        def writing_kernel(*args: Any) -> Any:
            for at in written:
                if args[at] is not None:  # autograd then notices a saved tensor that has changed
                    torch.autograd.graph.increment_version(args[at])
            return kernel(*args)

        def fake(*args: Any) -> Any:
            _refuse_partly_meta(op, args)
            return kernel(*args[:-1], SHAPES_ONLY)

        _kernels[op] = writing_kernel if written else kernel
        for device in ("CPU", "CUDA"):
            library.impl(name, _kernels[op], device)
            for layout in ("Sparse", "SparseCsr", "NestedTensor"):
                library.impl(name, _refuse_layout, layout + device)
        torch.library.register_fake(op, fake, lib=library)
        if is_backward:
            backward_of(op, lambda *_: None)(_refuse_derivative)
        return cast(Kernel, op)

    return register


def backward_of(op: Any, save: Save) -> Callable[[Kernel], Kernel]:
    """Registers an op's backward pass. `save(ctx, inputs, output)` keeps what that needs.

    The pass finds the op's scope in `ctx.scope`, and may leave out its trailing Nones. In its
    result and in `ctx.needs_input_grad`, each tensor of a list counts as an argument.
    """

    def register(backward: Kernel) -> Kernel:
        kernel = autograd_kernel(op, _kernels[op], save, backward)
        library.impl(op, kernel, "Autograd", with_keyset=True)
        return backward

    return register


def scope() -> str:
    if forward_ad._current_level >= 0:  # PyTorch would drop the tangents silently
        raise UnsupportedError("dlops has no forward-mode derivatives")
    if torch._C._are_functorch_transforms_active():
        raise UnsupportedError("dlops does not run under torch.func's transforms")
    return _settings.scope()


def new_like(tensor: Tensor) -> Tensor:
    return torch.empty_like(tensor, memory_format=torch.contiguous_format)


def in_dtype(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`Tensor.to` takes a microsecond to find that it has nothing to do."""
    return tensor if tensor.dtype == dtype else tensor.to(dtype)


# A backward op gives the list of only those gradients that are wanted.


def new_gradients(inputs: Iterable[Tensor | None], wanted: Iterable[bool]) -> list[Tensor | None]:
    return [
        new_like(tensor) if is_wanted and tensor is not None else None
        for tensor, is_wanted in zip(inputs, wanted, strict=True)
    ]


def present(tensors: Iterable[Tensor | None]) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor is not None]


def spread(gradients: Iterable[Tensor], wanted: Iterable[bool]) -> list[Tensor | None]:
    remaining = iter(gradients)
    return [next(remaining) if is_wanted else None for is_wanted in wanted]


def axis_of(x: Tensor, dim: int) -> int:
    rank = max(x.dim(), 1)
    if not -rank <= dim < rank:
        raise IndexError(f"dim {dim} is out of range for a tensor of {x.dim()} dimensions")
    return dim % rank


def one_of(argument: str, name: str, options: dict[str, Option]) -> Option:
    if name not in options:
        raise InvalidArgumentError(f"{argument} must be one of {', '.join(options)}, not {name!r}")
    return options[name]


def _is_autocast(tensor: Tensor) -> bool:
    kind = "cpu" if tensor.is_cpu else "cuda" if tensor.is_cuda else None  # `device.type` is slow
    return kind is not None and torch.is_autocast_enabled(kind) and tensor.dtype in FLOATS


def _autocast(tensor: MaybeTensor, dtype: torch.dtype | None) -> MaybeTensor:
    if tensor is None or not _is_autocast(tensor):
        return tensor
    return tensor.to(dtype or torch.get_autocast_dtype(tensor.device.type))


def check_factors(op: str, x: Tensor, weights: Iterable[Tensor]) -> None:
    """Only under autocast may a weight have another dtype than its input, to which it is cast."""
    for weight in weights:
        if weight.dtype != x.dtype and not (_is_autocast(x) and _is_autocast(weight)):
            raise InvalidArgumentError(f"{op}: the factors are {x.dtype} and {weight.dtype}")


def narrowed(tensor: MaybeTensor) -> MaybeTensor:
    """A factor of a product, in autocast's dtype if that is on."""
    return _autocast(tensor, None)


def widened(tensor: MaybeTensor) -> MaybeTensor:
    """In float32 if autocast is on."""
    return _autocast(tensor, torch.float32)
