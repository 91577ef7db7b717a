"""Describes an image's Python, and compiles packages with it. None of their code runs."""

from __future__ import annotations

import base64
import contextlib
import os
import platform
import py_compile
import sys
import zlib
from pathlib import Path
from typing import NoReturn

from . import endings
from .driver import finish
from .packages import SENT
from .wire import Wire


def serve() -> NoReturn:
    wire = Wire()
    finish(wire, lambda: _answer(wire), endings.FAULT)


def _answer(wire: Wire) -> None:
    sources = wire.receive()["sources"]
    library, version = platform.libc_ver()
    wire.send(
        {
            "implementation": sys.implementation.name,
            "version": sys.version_info[:3],
            "machine": os.uname().machine,
            "glibc": int(version.split(".")[1]) if library == "glibc" else None,
        }
    )
    for source in sources:
        wire.send({"bytecode": base64.b64encode(zlib.compress(_compiled(f"{SENT}/{source}"), 1)).decode()})
    wire.receive()


def _compiled(path: str) -> bytes:
    """Empty if it does not compile: many packages ship a file that they never import."""
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    with contextlib.suppress(py_compile.PyCompileError):
        py_compile.compile(path, "/tmp/compiled", doraise=True, invalidation_mode=unchecked)
        return Path("/tmp/compiled").read_bytes()
    return b""
