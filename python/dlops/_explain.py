"""Which kernels a piece of Python runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ParamSpec

_Arguments = ParamSpec("_Arguments")


@dataclass(frozen=True)
class Explanation:
    """The kernel of one op, and why not the others."""

    op: str
    device: str
    policy: str
    kernel: str
    guarantee: str
    math: str
    plan: str
    passed_over: dict[str, str] = field(repr=False)
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


class Explanations(list[Explanation]):
    """In the order in which the ops ran."""

    def __str__(self) -> str:
        return "\n".join(map(str, self))


# For the whole process, because a GPU's backward pass runs on a thread of PyTorch's.
listeners: dict[int, Explanations] = {}


def explain(
    function: Callable[_Arguments, object], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> Explanations:
    """Calls a module or a function, and explains each op that dlops runs meanwhile."""
    found = Explanations()
    listeners[id(found)] = found
    try:
        function(*args, **kwargs)
    finally:
        del listeners[id(found)]
    return found
