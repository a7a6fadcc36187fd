"""The policy and the arithmetic, for the process and for a scope; verification; Fast's choices."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from . import _core
from ._errors import InvalidArgumentError

_POLICIES = ("safe", "fast")
_MATHS = ("native", "ieee", "hopper", "tf32")


class _Scope(threading.local):
    # In Python, so that torch.compile can follow it. An empty name is the process's setting.
    def __init__(self) -> None:
        self.policy = ""
        self.math = ""


_scope = _Scope()


def scope() -> str:
    """This thread's settings as an op's argument, which carries them to the backward pass."""
    return f"{_scope.policy},{_scope.math}"


def policy_in(scope: str) -> str:
    return scope.partition(",")[0] or _core.process_policy()


def _checked(setting: str, name: str, choices: tuple[str, ...]) -> str:
    if not isinstance(name, str) or name.lower() not in choices:
        raise InvalidArgumentError(f"{setting} must be one of {', '.join(choices)}, not {name!r}")
    return name.lower()


def set_policy(name: str) -> None:
    """Sets the process's policy: "safe", the default, or "fast"."""
    _core.set_policy(_checked("the policy", name, _POLICIES))


def current_policy() -> str:
    """The policy that an op on this thread gets."""
    return policy_in(scope())


@contextmanager
def policy(name: str) -> Iterator[None]:
    """Sets the policy of this thread's ops, and of their backward pass whenever that runs."""
    outer = _scope.policy
    _scope.policy = _checked("the policy", name, _POLICIES)
    try:
        yield
    finally:
        _scope.policy = outer


def set_math(name: str) -> None:
    """Sets the arithmetic of products: "native", the default, "ieee", "hopper" or "tf32"."""
    _core.set_math(_checked("the math", name, _MATHS))


def current_math() -> str:
    """The arithmetic that an op on this thread gets."""
    return _scope.math or _core.process_math()


@contextmanager
def math(name: str) -> Iterator[None]:
    """As `policy`, for the arithmetic."""
    outer = _scope.math
    _scope.math = _checked("the math", name, _MATHS)
    try:
        yield
    finally:
        _scope.math = outer


def set_verification(fraction: float) -> None:
    """Computes this fraction of the uncaptured Safe calls twice. The default is 0.

    A difference in their bits raises a VerificationError.
    """
    _core.set_verification(fraction)


def save_tuning(path: str | os.PathLike[str]) -> None:
    """Writes the kernels that Fast has chosen to a file, which it replaces atomically."""
    _core.save_tuning(os.fspath(path))


def load_tuning(path: str | os.PathLike[str]) -> bool:
    """Adds a file's choices. If it is missing, damaged or stale, warns and returns False."""
    return _core.load_tuning(os.fspath(path))


def clear_tuning() -> None:
    """Forgets Fast's choices and quarantines."""
    _core.clear_tuning()
