"""Where Postgres, Redis and bubblewrap are, fetching them once for each user."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from trialyard.embedded.errors import StackError
from trialyard.embedded.locks import lock
from trialyard.embedded.process import Process

POSTGRES_MAJOR = 18
REDIS_MAJOR = 8
OLDEST_BWRAP = (0, 8)

_ON_LINUX = {"bubblewrap": "bwrap"} if sys.platform == "linux" else {}
_SPECS = (f"postgresql {POSTGRES_MAJOR}.*", f"redis-server {REDIS_MAJOR}.*", *_ON_LINUX)
_NEEDED = ("initdb", "postgres", "redis-server", *_ON_LINUX.values())
NAMES = "Postgres, Redis and bubblewrap" if _ON_LINUX else "Postgres and Redis"
_FETCH_SECONDS = 1800


@dataclass(frozen=True)
class Programs:
    prefix: Path

    def path(self, name: str) -> Path:
        return self.prefix / "bin" / name


def user_folder(variable: str, default: str) -> Path:
    """Ours within one of the XDG base folders, whose specification says to ignore a relative path."""
    base = Path(os.environ.get(variable, ""))
    return ((base if base.is_absolute() else Path.home() / default) / "trialyard").resolve()


def find() -> Programs | None:
    """The programs, if a fetch has finished."""
    programs = Programs(_prefix())
    # A prefix cannot be moved once filled, as programs have its path built in. So a mark says it is whole.
    mark = programs.prefix / "fetched"
    if not mark.is_file() or mark.read_bytes() != os.fsencode(programs.prefix):
        return None
    return programs if all(programs.path(name).is_file() for name in _NEEDED) else None


def ensure() -> Programs:
    prefix = _prefix()
    try:
        if programs := find():
            return programs
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with lock(prefix.parent / "fetch.lock", _FETCH_SECONDS) as held:
            return find() or _fetch(prefix, held.fileno())
    except OSError as error:
        raise StackError(f"cannot keep programs in {prefix}: {error}. Set XDG_CACHE_HOME.") from error


def installed_bwrap() -> Path | None:
    """The operator's choice, else the system's: a security policy may let only that one make sandboxes."""
    if chosen := os.environ.get("TRIALYARD_BWRAP"):
        if found := shutil.which(chosen):
            return Path(found).absolute()
        raise StackError(f"TRIALYARD_BWRAP: {chosen} is not a program")
    if (found := shutil.which("bwrap")) and _version(found) >= OLDEST_BWRAP:
        return Path(found).absolute()
    return None


def bwrap() -> Path:
    return installed_bwrap() or ensure().path("bwrap")


def _version(program: str) -> tuple[int, ...]:
    try:
        answer = subprocess.run([program, "--version"], capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return ()
    return tuple(int(part) for part in re.findall(rb"\d+", answer.stdout))


def _prefix() -> Path:
    return user_folder("XDG_CACHE_HOME", ".cache") / f"postgres{POSTGRES_MAJOR}-redis{REDIS_MAJOR}"


def _fetch(prefix: Path, held: int) -> Programs:
    print(f"Fetching {NAMES} from conda-forge into {prefix}", file=sys.stderr)
    downloads = prefix.parent / "downloads"
    for unfinished in (prefix, downloads):
        shutil.rmtree(unfinished, ignore_errors=True)
    command = [sys.executable, "-m", "trialyard.embedded.fetch", str(prefix), str(downloads), *_SPECS]
    try:
        Process("the fetch", command, environment=os.environ, keep_open=[held]).finish(_FETCH_SECONDS)
    except StackError as error:
        hint = "It needs to reach conda-forge, and honours HTTPS_PROXY and SSL_CERT_FILE."
        raise StackError(f"{error}\n{hint}") from error
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
    (prefix / "fetched").write_bytes(os.fsencode(prefix))
    return Programs(prefix)
