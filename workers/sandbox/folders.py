"""A worker's private folder, and the bundles unpacked in it."""

import fcntl
import os
import shutil
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from workers.sandbox.backend import MB, Bundle, check_paths

PREFIX = "trialyard-sandbox-"
_CLAIMED = "claimed"


class PrivateFolder:
    """Locked while its process lives, so that the next worker can tell a dead one's and remove it."""

    def __init__(self) -> None:
        for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
            with suppress(OSError):
                _remove_if_abandoned(folder)
        self.path = Path(tempfile.mkdtemp(prefix=PREFIX))
        self._lock = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        (self.path / _CLAIMED).touch()

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._lock)


def _remove_if_abandoned(folder: Path) -> None:
    lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        # Without the mark, its owner may be just about to take the lock.
        if os.fstat(lock).st_uid == os.geteuid() and (folder / _CLAIMED).exists():
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder)
    finally:
        os.close(lock)


@dataclass
class _Unpacked:
    path: Path
    size: int
    users: int = 0


class BundleFolders:
    """Unpacks each bundle once. Past either bound, the idle ones go, least recently used first."""

    def __init__(self, parent: Path, *, max_bundles: int = 32, max_bytes: int = 512 * MB) -> None:
        self._parent = parent
        self._max_bundles = max_bundles
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._unpacked: OrderedDict[str, _Unpacked] = OrderedDict()

    @contextmanager
    def use(self, bundle: Bundle) -> Iterator[Path]:
        with self._lock:
            if bundle.key not in self._unpacked:
                self._unpacked[bundle.key] = self._unpack(bundle.files)
            self._unpacked.move_to_end(bundle.key)
            entry = self._unpacked[bundle.key]
            entry.users += 1
        try:
            yield entry.path
        finally:
            with self._lock:
                entry.users -= 1
                self._evict()

    def _unpack(self, files: Mapping[str, bytes]) -> _Unpacked:
        check_paths(files)
        folder = Path(tempfile.mkdtemp(prefix="bundle-", dir=self._parent))
        try:
            for name, content in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            make_readable(folder)
        except OSError:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        return _Unpacked(folder, sum(map(len, files.values())))

    def _evict(self) -> None:
        for key, entry in list(self._unpacked.items()):
            size = sum(each.size for each in self._unpacked.values())
            if len(self._unpacked) <= self._max_bundles and size <= self._max_bytes:
                return
            if not entry.users:
                del self._unpacked[key]
                shutil.rmtree(entry.path, ignore_errors=True)


def make_readable(folder: Path) -> None:
    """Open a folder to the sandbox's user, whatever the umask. The private folder above keeps others out."""
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
