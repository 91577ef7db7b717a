"""What takes a pass over all of a version's cases. A process keeps the last few."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")

_KEPT = 8


class PerVersion(Generic[T]):
    def __init__(self) -> None:
        self._kept: dict[Hashable, T] = {}
        self._working = threading.Lock()

    def get(self, key: Hashable, work_out: Callable[[], T]) -> T:
        if (known := self._kept.get(key)) is not None:
            return known
        with self._working:
            if key not in self._kept:
                self._kept[key] = work_out()
                if len(self._kept) > _KEPT:
                    del self._kept[next(iter(self._kept))]
            return self._kept[key]
