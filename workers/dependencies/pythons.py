"""The Python that packages are for: the worker's own, or an image's, which only a sandbox can tell of."""

import base64
import platform
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import Field, TypeAdapter

from orchestrator.shapes import Value
from workers.inside.packages import PREPARE
from workers.inside.wire import MAX_FRAME_BYTES
from workers.interrupt import Interrupt
from workers.sandbox.backend import Backend, Bundle, Installed, RunawayError, SandboxError
from workers.sandbox.door import Door

_SECONDS = 120
_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class Python(Value):
    implementation: str = Field(pattern=r"^[a-z]{1,20}$")
    version: tuple[int, int, int]
    machine: str = Field(pattern=r"^\w{1,20}$")
    glibc: int | None = Field(default=None, le=200)
    """The minor version. None for musl."""
    is_ours: bool = False

    def __str__(self) -> str:
        return f"Python {self.release} on {self.machine}"

    @property
    def release(self) -> str:
        return f"{self.version[0]}.{self.version[1]}"

    @property
    def site(self) -> str:
        return f"lib/python{self.release}/site-packages"

    def pip_options(self) -> list[str]:
        if self.is_ours:
            return []
        systems = ["musllinux_1_2", "musllinux_1_1"] if self.glibc is None else []
        for minor in range(self.glibc or 0, 4, -1):
            systems += filter(None, [f"manylinux_2_{minor}", _OLD_NAMES.get(minor)])
        options = [f"--python-version={'.'.join(map(str, self.version))}", "--implementation=cp"]
        return options + [f"--platform={system}_{self.machine}" for system in systems]

    def markers(self) -> dict[str, str]:
        """Whatever its options say, pip would take these from the worker."""
        full = ".".join(map(str, self.version))
        system = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}
        versions = {
            "python_version": self.release,
            "python_full_version": full,
            "implementation_version": full,
        }
        return {} if self.is_ours else system | versions | {"platform_machine": self.machine}


OURS = Python(
    implementation=sys.implementation.name,
    version=sys.version_info[:3],
    machine=platform.machine(),
    is_ours=True,
)


class _Compile(Value):
    sources: Sequence[str]


class _Compiled(Value):
    bytecode: str


_PYTHON, _COMPILED = TypeAdapter(Python), TypeAdapter(_Compiled)


def python_of(backend: Backend, image: str, interrupt: Interrupt) -> Python:
    with _preparing(backend, image, None, [], interrupt) as (_, python):
        return python.model_copy(update={"is_ours": False})


def compile_in(backend: Backend, image: str, installed: Installed, interrupt: Interrupt) -> None:
    sources = sorted(path for path in installed.base.rglob("*.py") if path.is_file())
    names = [str(path.relative_to(installed.base)) for path in sources]
    with _preparing(backend, image, installed, names, interrupt) as (door, python):
        for source in sources:
            try:
                _, compiled = door.receive(_COMPILED, _SECONDS)
            except RunawayError:
                return  # Past a sandbox's limits, the rest is compiled when it is imported.
            packed = base64.b64decode(compiled.bytecode)
            if bytecode := zlib.decompressobj().decompress(packed, MAX_FRAME_BYTES):
                _keep(source, python, bytecode)


def _keep(source: Path, python: Python, bytecode: bytes) -> None:
    cache = source.with_name("__pycache__")
    cache.mkdir(exist_ok=True)
    (cache / f"{source.stem}.cpython-{python.release.replace('.', '')}.pyc").write_bytes(bytecode)


@contextmanager
def _preparing(
    backend: Backend, image: str, installed: Installed | None, sources: list[str], interrupt: Interrupt
) -> Iterator[tuple[Door, Python]]:
    bundle = Bundle(PREPARE, {PREPARE: b""}, installed=installed)
    with backend.open(bundle, image) as sandbox, interrupt.waking(sandbox.kill):
        door = Door(sandbox)
        door.send(_Compile(sources=sources))
        try:
            yield door, door.receive(_PYTHON, _SECONDS)[1]
        except TimeoutError:
            raise SandboxError(f"the image's Python did not answer in {_SECONDS} s") from None
