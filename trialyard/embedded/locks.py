"""Locks on files. The kernel frees one when the last process that has it open ends, however it ends."""

import fcntl
import time
from pathlib import Path
from typing import BinaryIO

from trialyard.embedded.errors import StackError


def try_lock(path: Path) -> BinaryIO | None:
    """The locked file, to be closed by the caller, or None if another holds it."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        file.close()
        if isinstance(error, BlockingIOError):
            return None
        raise
    return file


def lock(path: Path, seconds: float) -> BinaryIO:
    deadline = time.monotonic() + seconds
    while (file := try_lock(path)) is None:
        if time.monotonic() > deadline:
            raise StackError(f"another process has held {path} for {seconds:.0f} s")
        time.sleep(0.02)
    return file


def shared(path: Path) -> BinaryIO:
    file = path.open("ab")
    fcntl.flock(file, fcntl.LOCK_SH)
    return file


def is_held(path: Path) -> bool:
    """Whether anyone has a `shared` lock. Two who ask at once take turns, or each would see the other."""
    with lock(path.with_suffix(".asking"), 10):
        if file := try_lock(path):
            file.close()
        return file is None
