"""The C++ library's errors. Each also is the built-in exception that PyTorch would raise."""


class Error(RuntimeError):
    """The base of all that dlops raises."""


class InvalidArgumentError(Error, ValueError):
    """An argument is wrong."""


class UnsupportedError(Error, NotImplementedError):
    """The call is valid, but dlops cannot do it. Nothing falls back to another library."""


class OutOfMemoryError(Error):
    """One of dlops's own allocations failed. PyTorch's allocator raises its own error."""


class DeviceError(Error):
    """A device is missing, or CUDA or a vendor library failed."""


class VerificationError(DeviceError):
    """A Safe call gave two different results: see `set_verification`."""


class BadIndexError(Error, IndexError):
    """An id or a class lies outside [0, limit). `position` is the lowest row-major one."""

    def __init__(
        self,
        message: str,
        position: int | None = None,
        value: int | None = None,
        limit: int | None = None,
    ) -> None:
        # The defaults let a DataLoader rebuild a worker's error from its message.
        super().__init__(message)
        self.position = position
        self.value = value
        self.limit = limit
