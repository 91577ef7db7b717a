"""The least of this machine that runs our code in a sandbox: Python, its libraries and the time zones."""

import os
import py_compile
import re
import subprocess
import sys
import sysconfig
import zoneinfo
from dataclasses import dataclass
from pathlib import Path

import workers.inside
from workers.inside.packages import MOUNTED
from workers.sandbox.backend import Installed
from workers.sandbox.folders import make_readable

# A name that no module beside a tools.py is likely to have.
PACKAGE = "_trialyard"
VARIABLES = {
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    # Each further arena reserves 64 MB of address space, which the memory limit would count.
    "MALLOC_ARENA_MAX": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONSAFEPATH": "1",
    "PYTHONUTF8": "1",
    "TZ": "UTC",
}
"""Those of every sandbox, whichever back end made it."""
_COMMON_MODULES = (
    "copy, ctypes, dataclasses, datetime, decimal, inspect, json, random, traceback, typing, uuid, "
    # What Jinja imports.
    "ast, fnmatch, hashlib, numbers, pickle, string, tempfile, textwrap, urllib.parse, weakref"
)
_WHEELS_EXPECT = (
    "libstdc++.so.6",
    "libgcc_s.so.1",
    "libz.so.1",
    "libdl.so.2",
    "librt.so.1",
    "libpthread.so.0",
    "libutil.so.1",
)
"""What a manylinux wheel may link to without bringing it along."""
_BYTECODE = "/trialyard/bytecode"


@dataclass(frozen=True)
class Runtime:
    mounts: dict[str, Path]
    """What is mounted read-only at each path inside, in order."""
    variables: dict[str, str]
    libraries_of_wheels: dict[str, Path]

    def mounts_for(self, installed: Installed) -> dict[str, Path]:
        mounts = self.libraries_of_wheels | {MOUNTED: installed.base}
        if "PYTHONPYCACHEPREFIX" in self.variables:
            mounts[_BYTECODE + MOUNTED] = installed.bytecode
        return mounts


def command(module: str) -> list[str]:
    """What runs the `main` of one of our modules."""
    return ["/python/bin/python3", "-S", "-c", f"from {PACKAGE}.{module} import main; main()"]


def sources() -> dict[str, Path]:
    """Our modules, by their paths below the folder of code inside."""
    package = Path(workers.inside.__file__).parent
    return {f"{PACKAGE}/{path.relative_to(package)}": path for path in package.rglob("*.py")}


def prepare(folder: Path) -> Runtime:
    """Describe the interpreter that runs this worker, and compile our code for it into `folder`."""
    program = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    library = Path(sysconfig.get_path("stdlib"))
    library_inside = f"/python/{sys.platlibdir}/{library.name}"
    code = folder / "code"
    (code / "empty").mkdir(parents=True)

    mounts = {"/python/bin/python3": program, library_inside: library, "/trialyard": code}
    for installed in ("site-packages", "dist-packages"):
        if (library / installed).is_dir():
            mounts[f"{library_inside}/{installed}"] = code / "empty"
    mounts |= _shared_libraries(program, library / "lib-dynload")
    if zones := next((path for path in map(Path, zoneinfo.TZPATH) if path.is_dir()), None):
        mounts["/python/zoneinfo"] = zones

    variables = VARIABLES | {
        "LD_LIBRARY_PATH": "/python/shared:/python/system",
        "PATH": "/python/bin",
        "PYTHONHOME": "/python",
        "PYTHONPATH": "/trialyard",
        "PYTHONTZPATH": "/python/zoneinfo",
    }
    for name, source in sources().items():
        py_compile.compile(str(source), str(code / f"{name}c"), name, doraise=True, optimize=0)
    if not any(library.glob("__pycache__/typing.*.pyc")):
        _compile_library(program, library, folder / "compiled", code / f"bytecode{library_inside}")
        variables["PYTHONPYCACHEPREFIX"] = _BYTECODE
        (code / f"bytecode{MOUNTED}").mkdir()
    make_readable(code)
    of_wheels = _shared_libraries(program, library / "lib-dynload", *_WHEELS_EXPECT)
    return Runtime(mounts, variables, of_wheels)


def _shared_libraries(program: Path, extensions: Path, *others: str) -> dict[str, Path]:
    # This is what ldd does, but for all the extension modules at once instead of in a second or two.
    modules = [f"./{path.name}" for path in extensions.glob("*.so")]
    listing = subprocess.run(
        [program, "-I", "-S", "-c", ""],
        capture_output=True,
        text=True,
        check=True,
        cwd=extensions if modules else "/",
        env={
            "LD_TRACE_LOADED_OBJECTS": "1",
            "LD_PRELOAD": ":".join([*modules, *others]),
            "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
        },
    ).stdout
    multiarch = sysconfig.get_config_var("MULTIARCH")
    system = [Path(parent, multiarch) for parent in ("/usr/lib", "/lib") if multiarch]
    mounts: dict[str, Path] = {}
    for name, found in re.findall(r"^\t(?:(.+) => )?(/.+) \(0x\w+\)$", listing, re.MULTILINE):
        path = Path(found)
        if found.startswith(f"{program.parent}/../") and not name:
            mounts[os.path.normpath(f"/python/bin/{path.relative_to(program.parent)}")] = path  # By $ORIGIN.
        elif not name or name.startswith("/"):
            mounts[name or found] = path  # The loader, which a program names by its full path.
        elif path.parent in system and mounts.setdefault("/python/system", path.parent) == path.parent:
            continue  # Debian keeps only libraries there, and one mount starts faster than thirty.
        else:
            mounts[f"/python/shared/{name}"] = path
    return mounts


def _compile_library(program: Path, library: Path, scratch: Path, target: Path) -> None:
    """Container images ship no bytecode, and a sandbox would compile what it imports at every start."""
    command = [program, "-I", "-S", "-X", f"pycache_prefix={scratch}", "-c", f"import {_COMMON_MODULES}"]
    subprocess.run([str(part) for part in command], capture_output=True, check=True, env={})
    target.parent.mkdir(parents=True)
    (scratch / library.resolve().relative_to("/")).rename(target)
