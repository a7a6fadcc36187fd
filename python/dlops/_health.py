"""What NVML says of a GPU's memory."""

import re
from dataclasses import dataclass

from . import _core
from ._errors import InvalidArgumentError


@dataclass(frozen=True)
class ErrorCounts:
    """Errors in a GPU's memory that ECC has found."""

    corrected: int | None
    uncorrected: int | None


@dataclass(frozen=True)
class RemappedRows:
    """Rows of memory that the GPU has replaced by spare ones."""

    corrected: int
    uncorrected: int
    pending: bool
    failed: bool


@dataclass(frozen=True)
class DeviceHealth:
    """None is not supported or could not be read, which is not zero. `notes` says why."""

    ecc_enabled: bool | None
    ecc_enabled_after_reboot: bool | None
    since_driver_load: ErrorCounts
    lifetime: ErrorCounts
    remapped_rows: RemappedRows | None
    notes: list[str]


def _gpu_of(device: object) -> int:
    """-1 for the CPU."""
    match = re.fullmatch(r"(cpu)(?::0)?|cuda|(?:cuda:)?(\d{1,4})", str(device))
    if match is None:
        raise InvalidArgumentError(f'device must be "cpu", "cuda" or "cuda:N", not {device!r}')
    return -1 if match[1] else int(match[2] or 0)


def device_health(device: object = None) -> DeviceHealth:
    """Reads a device, given by name, index or `torch.device`; by default the first GPU, if any."""
    found = _core.device_health(None if device is None else _gpu_of(device))
    rows = found.get("remapped_rows")
    return DeviceHealth(
        found["ecc_enabled"],
        found["ecc_enabled_after_reboot"],
        ErrorCounts(*found["since_driver_load"]),
        ErrorCounts(*found["lifetime"]),
        RemappedRows(*rows) if rows else None,
        found["notes"],
    )
