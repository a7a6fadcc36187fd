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

Kernel = TypeVar("Kernel", bound=Callable[..., Any])
Option = TypeVar("Option")
MaybeTensor = TypeVar("MaybeTensor", Tensor, Tensor | None)

FLOATS = (torch.float32, torch.float16, torch.bfloat16)

library = torch.library.Library("dlops", "DEF")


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

        for device in ("CPU", "CUDA"):
            library.impl(name, writing_kernel if written else kernel, device)
            for layout in ("Sparse", "SparseCsr", "NestedTensor"):
                library.impl(name, _refuse_layout, layout + device)
        torch.library.register_fake(op, fake, lib=library)
        if is_backward:
            torch.library.register_autograd(op, _refuse_derivative, lib=library)
        return cast(Kernel, op)

    return register


def backward_of(op: Any, save: Callable[[Any, Any, Any], None]) -> Callable[[Kernel], Kernel]:
    """Registers an op's backward pass. `save(ctx, inputs, output)` keeps what that needs.

    The pass finds the op's scope in `ctx.scope`, and may leave out its trailing Nones.
    """

    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.scope = inputs[-1]
        save(ctx, inputs, output)

    def register(backward: Kernel) -> Kernel:
        arguments = len(op._schema.arguments)

        def padded(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
            found = tuple(backward(ctx, *grads))
            return found + (None,) * (arguments - len(found))

        torch.library.register_autograd(op, padded, setup_context=setup_context, lib=library)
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
    kind = tensor.device.type
    return kind in ("cpu", "cuda") and tensor.dtype in FLOATS and torch.is_autocast_enabled(kind)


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
