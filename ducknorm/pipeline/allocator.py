"""Letting a Dask worker reuse the memory of one batch for the next."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_DEFAULT_MMAP_THRESHOLD = 128 << 10


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Dask starts workers with a setting that returns every freed buffer to the system.

    Getting them back page by page doubles the time that reading takes, so it is lifted for a while.
    """
    asked = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not asked.isdigit() or platform.libc_ver()[0] != "glibc":
        yield
        return
    _set(trim=128 << 20, mmap=32 << 20)
    try:
        yield
    finally:
        _set(int(asked), int(os.environ.get("MALLOC_MMAP_THRESHOLD_", _DEFAULT_MMAP_THRESHOLD)))


def _set(trim: int, mmap: int) -> None:
    libc = ctypes.CDLL(None)
    libc.mallopt(_TRIM_THRESHOLD, trim)
    libc.mallopt(_MMAP_THRESHOLD, mmap)
