"""Telling from the latest calls whether their server queues them, and how many it serves at once.

A server with c places takes level/c times as long over a call that found `level` of ours open. Each c is
fitted to the logarithms of the latencies, allowing for each step and for the calls' sizes, and is weighed
against a server that has room for all. So is one that takes all calls at once and slows down for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np

WINDOW = 128
"""How many of a server's calls are kept. Once none of them was queued, a wider limit is tried again."""
QUICK_SECONDS = 0.1
"""Below this, a call's time is as much the worker's as the server's, and shows no queue."""

_PLACES = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, np.inf])
_WIDEST = 4096
# Log likelihood ratios.
_SUSPECTED, _SHOWN = 1.5, 4.0
# As though two more calls had been seen, which differed from the fit by 15%.
_PRIOR_CALLS, _PRIOR_SQUARES = 2, 2 * 0.15**2
_USUAL_SLOPE = 0.5
_LIKE_ALONE, _QUICK_AGAIN = 2.5, 1.5
_LATER_CALLS, _LOWER_CALLS, _FIRST_CALLS, _CLEAR_CALLS = 2, 3, 8, 24


class Sample(NamedTuple):
    job: str
    step: str
    level: int
    """How many of our calls were open once this one was, itself included."""
    size: float
    """The work that it asked for, in output tokens."""
    seconds: float
    last_level: int
    """The same as it ended."""
    finished_at: float

    @property
    def sent_at(self) -> float:
        return self.finished_at - self.seconds


@dataclass(frozen=True)
class Assessment:
    width: int
    """How many calls to have open from now on."""
    holds_back: bool = False
    """The width rests on signs of a queue, so a job that has seen none yet must not widen it."""
    shows_queue: bool = False
    is_clear: bool = False
    """Enough calls have shown no sign of a queue."""


@dataclass(frozen=True)
class Timing:
    queued_seconds: float = 0
    """The part of a call's time that it spent behind our other calls."""
    doubtful: bool = False
    """The rest may hold some waiting too."""
    final: bool = True
    """Otherwise the next few calls may tell more."""


@dataclass(frozen=True)
class _Fit:
    places: int
    evidence: float
    alone: list[float]
    """What each call would have taken by itself."""


def assess(window: Sequence[Sample], width: int) -> Assessment:
    """`window` is in the order of finishing, and ends with the call in hand."""
    newest = window[-1]
    first, in_line, sharing = _fits(window, newest.job)
    fit, samples = max(in_line, sharing, key=lambda fit: fit.evidence), window[first:]
    if fit.evidence < _SUSPECTED:
        wider = _widened(width, newest.level, len(samples), cautious=len(samples) >= WINDOW)
        return Assessment(wider, is_clear=len(samples) >= _CLEAR_CALLS)
    if fit.evidence < _SHOWN:
        # The doubt is settled by whichever kind of call there are fewer of.
        crowded = sum(max(sample.level, sample.last_level) > fit.places for sample in samples)
        wider = max(width, 2 * fit.places)
        return Assessment(fit.places if 2 * crowded >= len(samples) else wider, holds_back=True)
    # There may be fewer places still, which only calls at a lower level can show. A first call is often slow.
    lower = max(fit.places // 2, 1)
    # Of two calls sent together, either may reach the server first.
    levels = (each.level if lower > 1 else max(each.level, each.last_level) for each in samples)
    is_known = sum(level <= lower for level in levels) >= _LOWER_CALLS
    return Assessment(fit.places if is_known else lower, holds_back=True, shows_queue=True)


def time_of(window: Sequence[Sample], at: int) -> Timing:
    """How much of the time of the call at this place in the window was our own queue's.

    Cases that get longer one by one look just like a queue. So time is taken off only once later calls,
    which had the server to themselves, have been quick again.
    """
    first, in_line, sharing = _fits(window, window[at].job)
    samples, level = window[first:], window[at].level
    if max(in_line.evidence, sharing.evidence) < _SUSPECTED:
        return Timing(doubtful=len(samples) < _CLEAR_CALLS, final=level == 1 or len(samples) >= _FIRST_CALLS)
    places = in_line.places if in_line.evidence >= _SUSPECTED else sharing.places
    began = next((each.finished_at for each in samples if each.level > places), np.inf)
    later = [n for n, each in enumerate(samples) if each.level <= places and each.sent_at >= began]
    if in_line.evidence < _SHOWN or len(later) < _LATER_CALLS:
        return Timing(doubtful=True, final=level == 1 or began == np.inf or len(later) >= _FIRST_CALLS)

    # A queued call starts when the one so many places before it ends.
    def served(n: int) -> float:
        freed_at = window[first + n - places].finished_at if first + n >= places else -np.inf
        return min(samples[n].seconds, samples[n].finished_at - freed_at)

    # A model that is slow for all its calls at once ends them together, which leaves them too little.
    shares = [served(n) / in_line.alone[n] for n, each in enumerate(samples) if each.level > places]
    in_turn = 3 * sum(1 / _LIKE_ALONE <= share <= _LIKE_ALONE for share in shares) >= 2 * len(shares)
    if not in_turn or median(samples[n].seconds / in_line.alone[n] for n in later) > _QUICK_AGAIN:
        return Timing(doubtful=True)
    own = max(served(at - first), in_line.alone[at - first] / _LIKE_ALONE)
    # A server with several places may have fewer than the fit gives it.
    return Timing(max(window[at].seconds - own, 0) if level > places else 0, doubtful=places > 1)


def _fits(window: Sequence[Sample], job: str) -> tuple[int, _Fit, _Fit]:
    """Where the job's time in the window begins, and from there the fits of a line and of sharing."""
    since = min(sample.sent_at for sample in window if sample.job == job)
    first = next(at for at, sample in enumerate(window) if sample.job == job or sample.finished_at > since)
    samples = window[first:]
    in_line = _fit(samples, [sample.level for sample in samples])
    return first, in_line, _fit(samples, _mean_levels(window)[first:].tolist())


def _widened(width: int, level: int, seen: int, *, cautious: bool) -> int:
    """The limit after a call that showed no queue. It grows once it is reached, and as the evidence does."""
    if level < width:
        return width
    return max(width, min(2 * level if cautious else 4 * min(level, seen), _WIDEST))


def _mean_levels(window: Sequence[Sample]) -> np.ndarray:
    """Over each call's time. From one call's end to the next, the level is taken to be the latter's last."""
    ends = np.array([sample.finished_at for sample in window]) - window[0].finished_at
    seconds = np.array([max(sample.seconds, QUICK_SECONDS) for sample in window])
    times = np.append((ends - seconds).min(), ends)
    areas = np.append(0, np.cumsum(np.diff(times) * [sample.last_level for sample in window]))
    return np.asarray((areas[1:] - np.interp(ends - seconds, times, areas)) / seconds)


def _fit(samples: Sequence[Sample], crowding: Sequence[float]) -> _Fit:
    levels = np.array(crowding)
    places = _PLACES[(levels.max() > _PLACES) | np.isinf(_PLACES)]
    _, steps = np.unique([f"{sample.job} {sample.step}" for sample in samples], return_inverse=True)
    in_step = np.eye(steps.max() + 1)[steps]

    def centred(values: np.ndarray) -> np.ndarray:
        means: np.ndarray = (values @ in_step / in_step.sum(axis=0))[..., steps]
        return np.asarray(values - means)

    times = np.log([max(sample.seconds, QUICK_SECONDS) for sample in samples])
    served = times - np.log(np.maximum(levels / places[:, None], 1))
    sizes, spread = centred(np.log([sample.size for sample in samples])), centred(served)
    slopes = np.clip(
        (spread @ sizes + _USUAL_SLOPE * _PRIOR_SQUARES) / (sizes @ sizes + _PRIOR_SQUARES), 0, 1
    )
    misses = spread - slopes[:, None] * sizes
    squares = (misses**2).sum(axis=1) + _PRIOR_SQUARES
    # Levels that are all above some c fit every lower c as well, and the highest of them is taken.
    best = int(np.flatnonzero(squares <= squares.min() + 1e-9)[-1])
    if np.isinf(places[best]):
        return _Fit(_WIDEST, 0, [])
    freedom = len(samples) - in_step.shape[1] + _PRIOR_CALLS
    evidence = freedom / 2 * float(np.log(squares[-1] / squares[best]))
    return _Fit(int(places[best]), evidence, np.exp(served[best] - misses[best]).tolist())
