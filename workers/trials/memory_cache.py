"""A cache that is bounded in bytes, and that never drops what a running trial is using."""

import dataclasses
import gc
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from workers import allocator

V = TypeVar("V")


@dataclass
class _Entry:
    value: Any
    size: int
    owner: Hashable


class MemoryCache:
    """Each load drops the idle values that pass the bound, least recently used first.

    Nothing is dropped between loads, so a value that is larger than the bound is still loaded only once.
    A value is in use while anything else refers to it, so it must allow weak references.
    """

    def __init__(self, max_bytes: int) -> None:
        allocator.fix_thresholds()
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._loading: dict[Hashable, Future[Any]] = {}

    def get(self, key: Hashable, load: Callable[[], tuple[V, int]], *, owner: Hashable = None) -> V:
        """Callers with the same key share one call of `load`, which gives the value and its size.

        The value also stays for as long as that of the key `owner` does.
        """
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
                return cast(V, entry.value)
            theirs = self._loading.get(key)
            ours = self._loading.setdefault(key, Future())
        if theirs:
            return cast(V, theirs.result())
        try:
            value, size = load()
        except BaseException as error:
            with self._lock:
                del self._loading[key]
            ours.set_exception(error)
            raise
        with self._lock:
            del self._loading[key]
            self._entries[key] = _Entry(value, size, owner)
        ours.set_result(value)
        if not self._evict() or size > self._max_bytes // 50:
            # A trial that has ended leaves reference cycles, and large files do not prompt a collection.
            gc.collect()
            self._evict()
            allocator.release_free_memory()
        return value

    def _evict(self) -> bool:
        """Says whether the rest is within the bound."""
        with self._lock:
            excess = sum(entry.size for entry in self._entries.values()) - self._max_bytes
            # What has an owner comes last, when it is known whether the owner stays.
            for key, entry in sorted(self._entries.items(), key=lambda item: item[1].owner is not None):
                if excess > 0 and entry.owner not in self._entries and _release_if_idle(entry):
                    del self._entries[key]
                    excess -= entry.size
            return excess <= 0


def _release_if_idle(entry: _Entry) -> bool:
    """Lets go of the value, and takes it back if another holder kept it alive."""
    watched, entry.value = weakref.ref(entry.value), None
    entry.value = watched()
    return entry.value is None


def deep_size(root: object) -> int:
    """Estimates the memory of data. Files are often held twice, and are counted once."""
    size, files, waiting = 0, set(), [root]
    while waiting:
        value = waiting.pop()
        if isinstance(value, bytes):
            if id(value) in files:
                continue
            files.add(id(value))
        size += sys.getsizeof(value)
        if isinstance(value, str | bytes | int | float | None):
            continue
        if isinstance(value, dict | Mapping):
            waiting += [*value.keys(), *value.values()]
        elif isinstance(value, list | tuple | set | frozenset):
            waiting += value
        elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
            waiting.append(vars(value))
    return size
