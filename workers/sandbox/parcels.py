"""What a container is sent before its first frame: our code, the bundle, and the terms that it runs on."""

import importlib.util
import marshal
import sys
from functools import cache
from pathlib import Path, PurePosixPath

from workers.inside import boot
from workers.inside.packages import SENT
from workers.sandbox import runtime, seccomp
from workers.sandbox.backend import MB, Bundle, check_paths
from workers.sandbox.settings import SandboxSettings

COMMAND = ("python3", "-c", Path(boot.__file__).read_text(encoding="utf-8"))

_PAGE_BYTES = 64 * 1024
# Bytecode that is used without a look at its source.
_UNCHECKED = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)


class Parcels:
    def __init__(
        self, bundle: Bundle | None, limits: SandboxSettings, *, own_user: bool, has_network: bool
    ) -> None:
        files = dict(bundle.files) if bundle else {}
        if bundle and bundle.installed:
            base, inside = bundle.installed.base, PurePosixPath(SENT).relative_to(boot.BUNDLE)
            sent = (path for path in base.rglob("*") if path.is_file())
            files |= {str(inside / path.relative_to(base)): path.read_bytes() for path in sent}
        check_paths(files)
        terms = {
            "memory": limits.memory_mb * MB,
            "processes": limits.processes,
            "processors": limits.cpus,
            "disk": limits.disk_mb * MB,
            "own_user": own_user,
            "filters": _filters()[0],
            "network_filters": _filters()[1] if has_network else None,
        }
        # Every Python 3 that a sandbox may have reads format 4.
        packed = [marshal.dumps(content, 4) for content in (terms, _code(), files)]
        self.stream = b"".join(len(parcel).to_bytes(8, "big") + parcel for parcel in packed)
        self.folders = {boot.CODE: _room(_code()), boot.BUNDLE: _room(files)}
        """The size of the file system in memory that each needs."""
        # The supervisor enforces the limit, and can say so. This ceiling is for when it is too late.
        # While it is unpacked, the stream is in memory three times.
        self.memory_mb = limits.memory_mb + limits.disk_mb + 3 * (len(self.stream) // MB) + 128


@cache
def _code() -> dict[str, bytes]:
    """The sources, and bytecode that spares an image with this worker's Python from compiling them."""
    files = {}
    for name, path in runtime.sources().items():
        files[name] = path.read_bytes()
        cached = PurePosixPath(name).parent / f"__pycache__/{path.stem}.{sys.implementation.cache_tag}.pyc"
        code = compile(files[name], name, "exec", dont_inherit=True, optimize=0)
        files[str(cached)] = _UNCHECKED + marshal.dumps(code)
    return files


@cache
def _filters() -> tuple[dict[str, bytes], dict[str, bytes]]:
    """For every machine, as the container's need not be the worker's."""
    return (
        {machine: seccomp.program(machine) for machine in seccomp.MACHINES},
        {machine: seccomp.network_program(machine) for machine in seccomp.MACHINES},
    )


def _room(files: dict[str, bytes]) -> int:
    return MB + sum(len(content) + _PAGE_BYTES for content in files.values())
