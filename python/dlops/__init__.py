"""Deterministic deep-learning ops for CPU and CUDA. The PyTorch modules are in `dlops.torch`."""

from . import _core
from ._core import numerics_version
from ._errors import (
    BadIndexError,
    DeviceError,
    Error,
    InvalidArgumentError,
    OutOfMemoryError,
    UnsupportedError,
    VerificationError,
)
from ._explain import Explanation, Explanations, explain
from ._health import DeviceHealth, ErrorCounts, RemappedRows, device_health
from ._settings import (
    clear_tuning,
    current_math,
    current_policy,
    load_tuning,
    math,
    policy,
    save_tuning,
    set_math,
    set_policy,
    set_verification,
)

__version__ = _core.version()

__all__ = [
    "BadIndexError",
    "DeviceError",
    "DeviceHealth",
    "Error",
    "ErrorCounts",
    "Explanation",
    "Explanations",
    "InvalidArgumentError",
    "OutOfMemoryError",
    "RemappedRows",
    "UnsupportedError",
    "VerificationError",
    "clear_tuning",
    "current_math",
    "current_policy",
    "device_health",
    "explain",
    "load_tuning",
    "math",
    "numerics_version",
    "policy",
    "save_tuning",
    "set_math",
    "set_policy",
    "set_verification",
]

# Tracebacks and pickles then name the classes by their public path.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
