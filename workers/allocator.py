"""Making glibc give freed memory back. Left alone, it keeps tens of megabytes for each thread."""

import ctypes
import platform

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_THRESHOLD_BYTES = 2 * 2**20


def release_free_memory() -> None:
    if _LIBC is not None:
        _LIBC.malloc_trim(0)


def fix_thresholds() -> None:
    """Otherwise glibc raises them to the size of the largest block that has been freed."""
    if _LIBC is not None:
        _LIBC.mallopt(_M_MMAP_THRESHOLD, _THRESHOLD_BYTES)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, _THRESHOLD_BYTES)
