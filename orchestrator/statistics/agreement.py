"""How well a judge agrees with people, from the verdicts that both gave.

Verdicts on one case are not independent. So each figure is of all the verdicts, and its 95% interval is that
of as many as they would be worth if those of a case always went together (Kish's effective size).
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from orchestrator.statistics.intervals import CONFIDENCE, mean_interval

_DRAWS = 20_000
_JEFFREYS = 0.5


class Verdicts(NamedTuple):
    case: Hashable
    judge_passed: bool
    person_passed: bool


class Bounded(NamedTuple):
    value: float
    low: float
    high: float


def agreement(verdicts: Sequence[Verdicts]) -> Bounded | None:
    return _share(verdicts, sum(one.judge_passed == one.person_passed for one in verdicts))


def false_pass_rate(verdicts: Sequence[Verdicts]) -> Bounded | None:
    """Of what people failed, the share that the judge passed."""
    failed = [one for one in verdicts if not one.person_passed]
    return _share(failed, sum(one.judge_passed for one in failed))


def false_fail_rate(verdicts: Sequence[Verdicts]) -> Bounded | None:
    """Of what people passed, the share that the judge failed."""
    passed = [one for one in verdicts if one.person_passed]
    return _share(passed, sum(not one.judge_passed for one in passed))


def kappa(verdicts: Sequence[Verdicts]) -> Bounded | None:
    """Cohen's. None while both have only ever given one and the same verdict, as chance would too."""
    counts = Counter((one.judge_passed, one.person_passed) for one in verdicts)
    cells = (counts[True, True], counts[True, False], counts[False, True], counts[False, False])
    if len(verdicts) in (cells[0], cells[3]):
        return None
    value = float(_kappa(np.array(cells, dtype=np.float64)))
    worth = _effective_size(verdicts) / len(verdicts)
    low, high = _credible_kappa(tuple(cell * worth for cell in cells))
    return Bounded(value, min(low, value), max(high, value))


@lru_cache(maxsize=1024)
def _credible_kappa(cells: tuple[float, ...]) -> tuple[float, float]:
    """Jeffreys' interval. The usual one, from a standard error, has no width when all verdicts agree."""
    tables = np.random.default_rng(0).dirichlet(np.add(cells, _JEFFREYS), _DRAWS)
    tail = (1 - CONFIDENCE) / 2
    low, high = np.quantile(_kappa(tables.T), [tail, 1 - tail])
    return float(low), float(high)


def _kappa(cells: NDArray[np.float64]) -> NDArray[np.float64]:
    a, b, c, d = cells
    return np.asarray(2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d)))


def _share(verdicts: Sequence[Verdicts], count: int) -> Bounded | None:
    if not verdicts:
        return None
    share, size = count / len(verdicts), _effective_size(verdicts)
    return Bounded(share, *mean_interval(size, share * size, share * size))


def _effective_size(verdicts: Sequence[Verdicts]) -> int:
    return len(verdicts) ** 2 // sum(count**2 for count in Counter(one.case for one in verdicts).values())
