"""Finds the ops of a real step that run outside the guarantee."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch._ops import HigherOrderOperator
from torch.utils._python_dispatch import TorchDispatchMode

from .._errors import Error
from ._verdicts import keeps_guarantee, replacement_for

_LIBRARIES = (f"{Path(torch.__file__).parent}/", f"{Path(__file__).parents[1]}/")
_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd

Line = tuple[str, int]


@dataclass
class Finding:
    """An op outside the guarantee. In a backward pass, the line is that of its forward op."""

    op: str
    file: str
    line: int
    in_backward: bool
    replacement: str | None
    count: int = 1

    def __str__(self) -> str:
        where = " in the backward pass" if self.in_backward else ""
        times = f", {self.count} times" if self.count > 1 else ""
        advice = f"use {self.replacement}" if self.replacement else "dlops has no replacement"
        return f"{self.file}:{self.line}: {self.op}{where}{times}: {advice}"


class Findings(list[Finding]):
    """In the order in which they first ran."""

    def __str__(self) -> str:
        return "\n".join(map(str, self)) or "every op ran within the guarantee"


class AuditError(Error):
    """A strict audit met an op outside the guarantee."""


class AuditWarning(UserWarning):
    """An audit that is not strict has findings."""


def _is_made_of_others(op: Any) -> bool:
    name = op.name()
    return torch._C._dispatch_has_kernel(name) and torch._C._dispatch_has_kernel_for_dispatch_key(
        name, _COMPOSITE
    )


def _users_line() -> Line | None:
    """The innermost line outside both libraries, but none beyond the start of a backward pass."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "_engine_run_backward":
        file = frame.f_code.co_filename
        if not file.startswith(_LIBRARIES) and frame.f_globals.get("__name__") != "contextlib":
            return file, frame.f_lineno
        frame = frame.f_back
    return None


class _Watcher(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, strict: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.findings = Findings()
        self._strict = strict
        self._known: dict[tuple[str, Line, bool], Finding] = {}
        # The line that made each node of autograd, by its sequence number.
        self._origins: dict[int, Line] = {}
        self._last_line: Line = ("unknown", 0)

    def __torch_dispatch__(
        self,
        func: Any,
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if isinstance(func, HigherOrderOperator):  # such as torch.cond, whose parts go unseen
            self._note(f"higher_order.{func.name()}", _users_line() or self._last_line)
            return func(*args, **(kwargs or {}))
        # In inference mode an op that is made of others arrives whole.
        if torch.is_inference_mode_enabled() and _is_made_of_others(func):
            with self:
                return func._op_dk(_COMPOSITE, *args, **(kwargs or {}))
        node = torch._C._current_autograd_node()
        line = _users_line()
        if node is None and line is not None:
            self._origins.setdefault(torch._C._autograd._get_sequence_nr() - 1, line)
            self._last_line = line
        result = func(*args, **(kwargs or {}))
        names = (argument.name for argument in func._schema.arguments)
        if not keeps_guarantee(
            func, dict(zip(names, args, strict=False), **(kwargs or {})), result
        ):
            origin = None if node is None else self._origins.get(node._sequence_nr())
            in_backward = line is None and node is not None
            self._note(
                f"{func.namespace}.{func._opname}",
                line or origin or self._last_line,
                in_backward,
                replacement_for(func, in_backward),
            )
        return result

    def _note(
        self, name: str, line: Line, in_backward: bool = False, replacement: str | None = None
    ) -> None:
        if known := self._known.get((name, line, in_backward)):
            known.count += 1
        else:
            known = Finding(name, *line, in_backward, replacement)
            self._known[name, line, in_backward] = known
            self.findings.append(known)
        if self._strict:
            raise AuditError(f"an op ran outside dlops's guarantee: {known}")


@contextmanager
def audit(*, strict: bool = False) -> Iterator[Findings]:
    """Watches this thread's ops, and the backward passes that it starts.

    The list that it gives gets each op whose bits may differ between machines or runs, and an
    AuditWarning repeats them at the end. With `strict`, the first raises an AuditError.
    """
    watcher = _Watcher(strict)
    with watcher:
        yield watcher.findings
    if watcher.findings:
        message = f"ops ran outside dlops's guarantee:\n{watcher.findings}"
        if strict:  # the block has caught the first error
            raise AuditError(message)
        warnings.warn(message, AuditWarning, stacklevel=3)
