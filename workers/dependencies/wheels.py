"""Laying wheels out as Python's user base. Their files are copied and compiled, and never run."""

import shutil
import sys
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from workers.dependencies.index import PackagesError, UnsatisfiedError, run
from workers.inside.packages import MOUNTED
from workers.interrupt import Interrupt
from workers.sandbox.backend import MB, Installed

_FILE_OVERHEAD_BYTES = 4096


def unpack(wheels: Sequence[Path], into: Installed, site: str, most_mb: int) -> None:
    room = most_mb * MB
    (into.base / site).mkdir(parents=True)
    for wheel in wheels:
        try:
            with zipfile.ZipFile(wheel) as archive:
                members = [member for member in archive.infolist() if not member.is_dir()]
                room -= sum(member.file_size + _FILE_OVERHEAD_BYTES for member in members)
                if room < 0:
                    raise UnsatisfiedError(
                        f"unpacked, the packages pass {most_mb} MB; "
                        "an operator can raise max_mb under [sandbox.packages] in trialyard.toml"
                    )
                for member in members:
                    _extract(archive, member, into.base, site)
        except (zipfile.BadZipFile, zlib.error, ValueError, FileExistsError, NotADirectoryError) as error:
            cause = "a file and a folder share a name" if isinstance(error, OSError) else error
            name = wheel.name.partition("-")[0]
            raise UnsatisfiedError(f"{wheel.name} cannot be unpacked: {cause}", name) from None


def compile_all(installed: Installed, log: Path, seconds: float, interrupt: Interrupt) -> None:
    """A file that does not compile is left as it is: many packages ship one that they never import."""
    command = [sys.executable, "-I", "-S", "-m", "compileall", "-qq", "--invalidation-mode=unchecked-hash"]
    command += ["-s", str(installed.base), "-p", MOUNTED, str(installed.base)]
    if run(command, {}, log, seconds, interrupt) is None:
        raise PackagesError(f"the packages were not compiled in {seconds:g} s")
    installed.bytecode.mkdir()
    for compiled in installed.base.glob("**/__pycache__/*.pyc"):
        twin = installed.bytecode / compiled.parent.parent.relative_to(installed.base) / compiled.name
        twin.parent.mkdir(parents=True, exist_ok=True)
        twin.hardlink_to(compiled)


def open_to_sandboxes(folder: Path) -> int:
    """Whatever the umask. Gives the bytes that the folder takes."""
    sizes = {}
    for path in (folder, *folder.rglob("*")):
        found = path.stat()
        path.chmod(0o755 if found.st_mode & 0o100 else 0o644)
        sizes[found.st_ino] = found.st_size
    return sum(sizes.values())


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, base: Path, site: str) -> None:
    path = PurePosixPath(member.filename)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f"the path {member.filename[:100]!r} leaves the wheel")
    target = base / site / path
    if path.parts[0].endswith(".data") and len(path.parts) > 2:
        folder = {"purelib": site, "platlib": site, "scripts": "bin", "data": ""}.get(path.parts[1])
        if folder is None:
            return
        target = base.joinpath(folder, *path.parts[2:])
    if target.is_dir():
        raise FileExistsError
    target.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(member) as source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    if member.external_attr >> 16 & 0o100:
        target.chmod(0o755)
