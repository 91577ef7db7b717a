"""All that a push had to tell its author. A version shows the first of each kind; the rest is kept packed."""

import gzip
import io
from collections import Counter
from collections.abc import Iterator
from typing import Any

from orchestrator.versions.views import Notice

LISTED_OF_A_KIND = 1000

_HELD_OUT, _OPEN = b"h", b"o"


class NoticeLog:
    def __init__(self) -> None:
        self.listed: list[Notice] = []
        self._counts: Counter[str] = Counter()
        self._shown: Counter[str] = Counter()
        self._buffer = io.BytesIO()
        self._file = gzip.GzipFile(fileobj=self._buffer, mode="wb", compresslevel=1, mtime=0)

    def add(self, notice: Notice, *, held_out: bool = False) -> None:
        self._counts[notice.kind] += 1
        if not held_out and self._shown[notice.kind] < LISTED_OF_A_KIND:
            self._shown[notice.kind] += 1
            self.listed.append(notice)
        line = notice.model_dump_json(exclude_defaults=True).encode()
        self._file.write((_HELD_OUT if held_out else _OPEN) + line + b"\n")

    def summary(self) -> dict[str, Any]:
        listed = [notice.model_dump(exclude_defaults=True) for notice in self.listed]
        return {"notices": listed, "notice_counts": dict(self._counts)}

    def pack(self) -> bytes:
        """Nothing can be added after this."""
        self._file.close()
        return self._buffer.getvalue()


def unpack(packed: bytes, *, with_held_out: bool) -> Iterator[Notice]:
    with gzip.GzipFile(fileobj=io.BytesIO(packed)) as file:
        for line in file:
            if with_held_out or line.startswith(_OPEN):
                yield Notice.model_validate_json(line[1:])
