"""Telling from a job's latest calls whether their server queues them, and how many it serves at once.

A server with c places takes level/c times as long over a call that found `level` of ours open. Each c is
fitted to the logarithms of the latencies, allowing for each step and for the calls' sizes, and is weighed
against a server that has room for all. So is one that takes all calls at once and slows down for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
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
_LIKE_ALONE = 2.5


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


@dataclass(frozen=True)
class Assessment:
    width: int
    """How many calls to have open from now on."""
    queued_seconds: float = 0
    """The part of the newest call's time that it spent behind our other calls."""
    holds_back: bool = False
    """The width rests on signs of a queue, so a job that has seen none yet must not widen it."""


@dataclass(frozen=True)
class _Fit:
    places: int
    evidence: float
    alone: list[float]
    """What each call would have taken by itself."""


def assess(window: Sequence[Sample], width: int) -> Assessment:
    """`window` is in the order of finishing, and ends with the call in hand."""
    newest = window[-1]
    own = [at for at, sample in enumerate(window) if sample.job == newest.job]
    samples = [window[at] for at in own]
    in_line = _fit(samples, [sample.level for sample in samples])
    sharing = _fit(samples, _mean_levels(window)[own].tolist())
    fit = max(in_line, sharing, key=lambda fit: fit.evidence)
    if fit.evidence < _SUSPECTED:
        return Assessment(_widened(width, newest.level, len(own), cautious=len(own) >= WINDOW))
    if fit.evidence < _SHOWN:
        # The doubt is settled by whichever kind of call there are fewer of.
        crowded = sum(max(sample.level, sample.last_level) > fit.places for sample in samples)
        return Assessment(
            fit.places if 2 * crowded >= len(own) else max(width, 2 * fit.places), holds_back=True
        )
    queued = _queued(window, own, in_line) if in_line.evidence >= _SHOWN else 0
    return Assessment(fit.places, queued, holds_back=True)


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
    _, steps = np.unique([sample.step for sample in samples], return_inverse=True)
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


def _queued(window: Sequence[Sample], own: Sequence[int], fit: _Fit) -> float:
    """A queued call starts when the one so many places before it ends.

    Time is taken off only where that leaves most crowded calls with about what they would take alone. A
    model that is slow for all its calls at once ends them together, and keeps its time.
    """

    places = fit.places
    crowded = [(at, alone) for at, alone in zip(own, fit.alone, strict=True) if window[at].level > places]

    def served(at: int) -> float:
        freed_at = window[at - places].finished_at if at >= places else -np.inf
        return min(window[at].seconds, window[at].finished_at - freed_at)

    if not crowded or crowded[-1][0] != len(window) - 1:
        return 0
    alike = sum(1 / _LIKE_ALONE <= served(at) / alone <= _LIKE_ALONE for at, alone in crowded)
    if 3 * alike < 2 * len(crowded):
        return 0
    at, alone = crowded[-1]
    return max(window[at].seconds - max(served(at), alone / _LIKE_ALONE), 0)
