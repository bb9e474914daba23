"""How a command's process manages its memory. A program that calls the library keeps its own settings."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@contextmanager
def tuned_memory() -> Iterator[None]:
    # Each training step frees large tensors and makes them again. To get their pages back from the system can take a
    # fifth of the step, so the allocator keeps up to 1 GB that is free.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**30)
    # Rows are many small lists. By default they would make Python search all of torch for garbage again and again.
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
