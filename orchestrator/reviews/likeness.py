"""How alike two cases' inputs are: the share of words and pairs of words that they have in common.

A MinHash sketch estimates that share, and picks the few pairs for which it is worked out exactly.
"""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.grading.fields.folding import fold, words
from orchestrator.grading.source import texts
from orchestrator.testsets.cases import Case
from orchestrator.text import mend

NEAR = 0.8

Sketches = NDArray[np.uint32]
"""A row for each case."""

_WIDTH = 64
_BAND = 4
# Four standard errors of the estimate below NEAR.
_WORTH_A_LOOK = 0.6
_MOST_COMPARED = 20
_TERMS_AT_ONCE = 10_000
# Sketches are stored, so these must never change, as a random generator's stream may.
_FACTORS, _OFFSETS = np.frombuffer(hashlib.shake_128(b"sketch").digest(16 * _WIDTH), "<u8").reshape(2, -1, 1)


class Pair(NamedTuple):
    """Two positions in a list of cases."""

    earlier: int
    later: int
    similarity: float


def similarity(one: Case, other: Case) -> float:
    return _share(_terms(one), _terms(other))


def sketch(case: Case) -> bytes:
    hashes = np.array([zlib.crc32(mend(term).encode()) for term in _terms(case)], np.uint64)
    least = [
        (_FACTORS * hashes[start : start + _TERMS_AT_ONCE] + _OFFSETS).min(axis=1)
        for start in range(0, len(hashes), _TERMS_AT_ONCE)
    ]
    packed: bytes = (np.min(least, axis=0) >> 32).astype("<u4").tobytes()
    return packed


def stacked(sketches: Sequence[bytes]) -> Sketches:
    return np.frombuffer(b"".join(sketches), "<u4").reshape(-1, _WIDTH)


def closest(wanted: bytes, among: Sketches) -> list[int]:
    """The rows that may be near, likeliest first."""
    shared = (among == stacked([wanted])).sum(axis=1)
    rows = np.flatnonzero(shared >= _WORTH_A_LOOK * _WIDTH)
    return [int(row) for row in rows[np.argsort(-shared[rows], kind="stable")][:_MOST_COMPARED]]


def near_duplicates(cases: Sequence[Case]) -> Iterator[Pair]:
    """Each case that is near an earlier one, with the nearest of those that were compared."""
    sketches = [sketch(case) for case in cases]
    rows = stacked(sketches)
    buckets: defaultdict[tuple[int, bytes], list[int]] = defaultdict(list)
    for later, packed in enumerate(sketches):
        mine = [buckets[at, packed[at : at + 4 * _BAND]] for at in range(0, len(packed), 4 * _BAND)]
        met = sorted({row for bucket in mine for row in bucket})
        if likely := [met[row] for row in closest(packed, rows[met])][:3]:
            terms = _terms(cases[later])
            pairs = (Pair(earlier, later, _share(terms, _terms(cases[earlier]))) for earlier in likely)
            if (best := max(pairs, key=lambda pair: pair.similarity)).similarity >= NEAR:
                yield best
        for bucket in mine:
            # Cases from one template share buckets, which would make this quadratic.
            bucket[_MOST_COMPARED:] = []
            bucket.append(later)


def _terms(case: Case) -> set[str]:
    given = case.input
    if isinstance(given, list):
        # A system prompt is the same in every case, and would drown what was asked.
        given = [one["content"] for one in given if isinstance(one, dict) and one["role"] != "system"]
    folded = fold(" ".join([*texts(given), case.customer or "", case.source_text or ""]))
    said = words(folded).split() or [folded]
    # One prompt over two different documents is two cases.
    files = "" if case.source_text else "\n".join(sorted(case.attachments))
    return {files + term for term in (*said, *map(" ".join, pairwise(said)))}


def _share(one: set[str], other: set[str]) -> float:
    return len(one & other) / len(one | other)
