"""The ops' kernels for autograd.

`torch.library.register_autograd` goes through the dispatcher a second time and flattens every list,
which takes longer than a small op.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Save = Callable[[Any, Any, Any], None]

_DEVICES = (torch.DispatchKey.CPU, torch.DispatchKey.CUDA)
_BELOW_AUTOGRAD = torch._C._after_autograd_keyset


@functools.cache
def _is_plain(key_bits: int) -> bool:
    """Whether the device's kernel comes next: no mode, subclass, other layout or lazy negation."""
    keys = torch.DispatchKeySet.from_raw_repr(key_bits) & _BELOW_AUTOGRAD
    return keys.highestPriorityTypeId() in _DEVICES


def autograd_kernel(
    op: Any, kernel: Callable[..., Any], save: Save, backward: Callable[..., Sequence[Any]]
) -> Callable[..., Any]:
    """`kernel` is the op's own for the devices. `library.backward_of` describes the other two."""
    tensor_list = torch.ListType.ofTensors()
    lists = [at for at, each in enumerate(op._schema.arguments) if each.type == tensor_list]
    gives_list = op._schema.returns[0].type == tensor_list

    def compute(keys: Any, args: Sequence[object]) -> Any:
        if _is_plain(keys.raw_repr()):
            return kernel(*args)
        with torch._C._AutoDispatchBelowAutograd():
            return op.redispatch(keys & _BELOW_AUTOGRAD, *args)

    def forward(ctx: Any, *inputs: Any) -> Any:
        keys, args = inputs[-1]
        output = compute(keys, args)
        ctx.scope = args[-1]
        save(ctx, args, output)
        return tuple(output) if gives_list else output

    def padded(ctx: Any, *grads: Tensor | None) -> tuple[object, ...]:
        found = tuple(backward(ctx, *grads))
        return found + (None,) * (len(ctx.needs_input_grad) - len(found))

    function: Any = type(
        "Dlops" + op._opname.title().replace("_", ""),
        (torch.autograd.Function,),
        {"forward": staticmethod(forward), "backward": staticmethod(padded)},
    )

    def dispatch(keys: Any, *args: Any) -> Any:
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*args)):
            return compute(keys, args)
        inputs = args
        for at in reversed(lists):  # autograd does not look into them
            inputs = (*inputs[:at], *inputs[at], *inputs[at + 1 :])
        output = function.apply(*inputs, (keys, args))
        return list(output) if gives_list else output

    return dispatch
