"""A worker's installed packages: each lock once, however many trials ask for it at the same moment."""

import atexit
import shutil
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.dependencies.locks import Lock, Resolution, Wanted
from workers.dependencies import wheels
from workers.dependencies.index import Index, PackagesError, UnsatisfiedError
from workers.dependencies.pythons import OURS, Python, compile_in, python_of
from workers.interrupt import Interrupt
from workers.sandbox.backend import MB, Backend, Bundle, Installed
from workers.sandbox.folders import PrivateFolder


@dataclass
class _Entry:
    done: threading.Event = field(default_factory=threading.Event)
    installed: Installed | None = None
    fault: PackagesError | None = None
    size: int = 0
    users: int = 0


class Installer:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._settings = backend.packages
        self._lock = threading.Lock()
        self._entries: OrderedDict[str, _Entry] = OrderedDict()
        self._folder: PrivateFolder | None = None

    def resolve(self, wanted: Sequence[Wanted], image: str | None, interrupt: Interrupt) -> Resolution:
        """A lock is given only once it has been installed. Raises PackagesError."""
        try:
            lock = self._index(image, interrupt)[0].resolve(wanted)
            if lock.packages:
                with self._using(lock, image, interrupt):
                    pass
        except UnsatisfiedError as error:
            return Resolution(refusal=str(error), blamed=error.package)
        return Resolution(lock=lock)

    @contextmanager
    def providing(
        self, bundle: Bundle | None, image: str | None, interrupt: Interrupt
    ) -> Iterator[Bundle | None]:
        """The bundle with its packages, which stay for the block. Raises PackagesError."""
        if bundle is None or bundle.lock is None:
            yield bundle
            return
        with self._using(bundle.lock, image, interrupt) as installed:
            yield replace(bundle, installed=installed)

    def close(self) -> None:
        with self._lock:
            if self._folder:
                self._folder.remove()
            self._folder = None
            self._entries.clear()

    def _index(self, image: str | None, interrupt: Interrupt) -> tuple[Index, Python]:
        python = OURS if image is None else python_of(self._backend, image, interrupt)
        if python.implementation != "cpython":
            raise UnsatisfiedError(f"packages are installed for CPython, and this is {python.implementation}")
        return Index(self._settings, python, interrupt), python

    @contextmanager
    def _using(self, lock: Lock, image: str | None, interrupt: Interrupt) -> Iterator[Installed]:
        key = f"{lock.key} {image}"
        with ExitStack() as stack:
            while True:
                with self._lock:
                    first = key not in self._entries
                    entry = self._entries.setdefault(key, _Entry())
                    self._entries.move_to_end(key)
                    entry.users += 1
                stack.callback(self._release, entry)
                if first:
                    self._fill(key, entry, lock, image, interrupt)
                while not entry.done.wait(0.1):
                    interrupt.check()
                if entry.fault:
                    raise type(entry.fault)(str(entry.fault))
                # Otherwise whoever was installing it has been interrupted, and another takes over.
                if entry.installed:
                    break
            yield entry.installed

    def _fill(self, key: str, entry: _Entry, lock: Lock, image: str | None, interrupt: Interrupt) -> None:
        try:
            entry.installed, entry.size = self._install(lock, image, interrupt)
        except PackagesError as error:
            entry.fault = error
            raise
        except OSError as error:
            entry.fault = PackagesError(f"the packages could not be written to the worker's disk: {error}")
        finally:
            if entry.installed is None:
                with self._lock:
                    del self._entries[key]
            entry.done.set()

    def _install(self, lock: Lock, image: str | None, interrupt: Interrupt) -> tuple[Installed, int]:
        with self._lock:
            if self._folder is None:
                self._folder = PrivateFolder()
                atexit.register(self.close)
            parent = self._folder.path
        installed = Installed(Path(tempfile.mkdtemp(prefix="packages-", dir=parent)))
        try:
            with tempfile.TemporaryDirectory(dir=parent) as scratch:
                index, python = self._index(image, interrupt)
                fetched = index.download(lock, Path(scratch))
                wheels.unpack(fetched, installed, python.site, self._settings.max_mb)
                if image is None:
                    wheels.compile_all(installed, Path(scratch, "log.txt"), self._settings.seconds, interrupt)
                else:
                    compile_in(self._backend, image, installed, interrupt)
            return installed, wheels.open_to_sandboxes(installed.folder)
        except BaseException:
            shutil.rmtree(installed.folder, ignore_errors=True)
            raise

    def _release(self, released: _Entry) -> None:
        """Past the bound, the idle ones go, least recently used first. The latest always stays."""
        evicted = []
        with self._lock:
            released.users -= 1
            excess = sum(entry.size for entry in self._entries.values()) - self._settings.cache_mb * MB
            for key, entry in list(self._entries.items())[:-1]:
                if excess > 0 and entry.installed and not entry.users:
                    excess -= self._entries.pop(key).size
                    evicted.append(entry.installed.folder)
        for folder in evicted:
            shutil.rmtree(folder, ignore_errors=True)
