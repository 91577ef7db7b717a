"""False alarms and detection rates of the drift detectors, on simulated schedules.

python -m benchmarks.drift [--years 150] [--runs 2000] [--seed 1] [--only false-alarms|detection|others]
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice, product

import numpy as np

from orchestrator.statistics.drift import JOB, Detectors, Kind
from orchestrator.statistics.drift_scores import Count
from orchestrator.statistics.drift_tracks import Sample

HISTORY = 14
Samples = dict[str, Sample]


@dataclass(frozen=True)
class Suite:
    cases: int
    trials: int
    beta: tuple[float, float]
    """What the cases' pass rates are drawn from."""
    steps: int = 1
    clumped: float = 0
    """The chance that all of a night's trials of a case go the same way."""

    def __str__(self) -> str:
        return f"{self.cases} x {self.trials}" + (f", {self.steps} steps" if self.steps > 1 else "")


HARD, EASY = Suite(50, 4, (0.64, 0.86)), Suite(20, 5, (4.5, 0.5))


class Schedule:
    """A trial passes if each step does, and the steps share a case's difficulty at random."""

    def __init__(self, suite: Suite, random: np.random.Generator, *, patient: bool = False) -> None:
        self.suite, self.random, self.patient = suite, random, patient
        self.rates = random.beta(*suite.beta, suite.cases)
        self.steps = self.rates ** random.dirichlet(np.ones(suite.steps), suite.cases).T
        self.detectors = Detectors()
        self.nights = count()

    def lower(self, points: float) -> None:
        """One step gets worse by the same factor in every case."""
        self.steps[-1] *= max(1 - points / 100 / self.steps.prod(axis=0).mean(), 0)

    def break_a_case(self) -> None:
        self.steps[-1, self.rates.argmax()] = 0

    def night(self) -> bool:
        self._run()
        if self.detectors.doubted:
            self._run()
        return self.detectors.firing

    def _run(self) -> None:
        suite = self.suite
        draws = self.random.random((suite.steps, suite.cases, suite.trials))
        together = self.random.random(suite.cases) < suite.clumped
        draws[:, together] = draws[:, together, :1]
        failed = draws >= self.steps[:, :, None]
        by_step = {f"step{n}": each for n, each in enumerate(failed)} if suite.steps > 1 else {}
        samples = {name: sample_of(each) for name, each in ({JOB: failed.any(axis=0)} | by_step).items()}
        self.detectors.observe("drift", next(self.nights), samples, patient=self.patient)


def sample_of(by_trial: np.ndarray) -> Sample:
    trials = by_trial.shape[1]
    return {str(case): Count(trials, total) for case, total in enumerate(by_trial.sum(axis=1).tolist())}


def alerts_in(firing: Iterator[bool], nights: int) -> int:
    states = list(islice(firing, nights))
    return sum(now and not before for before, now in zip([False, *states], states, strict=False))


def false_alarms(suite: Suite, years: int, random: np.random.Generator, *, patient: bool = False) -> float:
    """Each year is a new schedule's first, counted from its first night."""
    schedules = (Schedule(suite, random, patient=patient) for _ in range(years))
    return sum(alerts_in(iter(schedule.night, None), HISTORY + 365) for schedule in schedules) / years


def caught(
    suite: Suite,
    harm: Callable[[Schedule], None],
    within: int,
    runs: int,
    random: np.random.Generator,
    *,
    nightly: bool = False,
) -> float:
    """A run in which a false alarm was firing when the harm came counts as a miss."""
    found = 0
    for _ in range(runs):
        schedule = Schedule(suite, random)
        if [schedule.night() for _ in range(HISTORY)][-1]:
            continue
        for night in range(within):
            if nightly or night == 0:
                harm(schedule)
            if schedule.night():
                found += 1
                break
    return found / runs


def other_figure(kind: Kind, random: np.random.Generator, rise: float = 1) -> Iterator[bool]:
    """50 x 4 in two steps. After the history, the figure is `rise` times what it was."""
    shape = (2, HARD.cases, HARD.trials)
    usual = random.lognormal(0, 0.7, (*shape[:2], 1))
    rates = random.beta(0.3, 9, (*shape[:2], 1))
    detectors = Detectors()
    for night in count():
        factor = rise if night >= HISTORY else 1
        if kind == "inventions":
            steps = random.random(shape) < rates + (factor - 1) * rates.mean()
            job = steps.any(axis=0)
        else:
            whole_night = random.lognormal(0, 0.15 if kind == "latency" else 0.03)
            steps = 3 * factor * usual * whole_night * random.lognormal(0, 0.5, shape)
            job = steps.sum(axis=0)
        detectors.observe(
            kind, night, {JOB: sample_of(job), "a": sample_of(steps[0]), "b": sample_of(steps[1])}
        )
        yield detectors.firing


def show_rate(label: str, per_year: float, years: int) -> None:
    print(f"{label:<62}{per_year:.2f} ± {1.96 * math.sqrt(per_year / years):.2f} a year", flush=True)


def show_share(label: str, share: float, runs: int) -> None:
    print(f"{label:<62}{share:.1%} ± {1.96 * math.sqrt(share * (1 - share) / runs):.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=150)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=["false-alarms", "detection", "others"])
    options = parser.parse_args()
    parts = {"false-alarms": _false_alarms, "detection": _detection, "others": _others}
    for name, part in parts.items():
        if options.only in (None, name):
            part(options.years, options.runs, np.random.default_rng(options.seed))
    print(f"{time.process_time():.0f} CPU seconds")


def _false_alarms(years: int, _: int, random: np.random.Generator) -> None:
    for suite in (HARD, EASY, replace(HARD, steps=3), replace(EASY, steps=3)):
        show_rate(f"False alarms, {suite}", false_alarms(suite, years, random), years)


def _detection(_: int, runs: int, random: np.random.Generator) -> None:
    for steps, (size, points, within) in product((1, 3), ((HARD, 15, 1), (EASY, 15, 1), (HARD, 5, 7))):
        suite = replace(size, steps=steps)
        share = caught(suite, lambda schedule, by=points: schedule.lower(by), within, runs, random)
        show_share(f"{points} points down, caught by night {within}, {suite}", share, runs)


def _others(years: int, runs: int, random: np.random.Generator) -> None:
    years, runs = max(years // 5, 1), max(runs // 10, 1)
    show_rate(f"False alarms with reruns, {EASY}", false_alarms(EASY, years, random, patient=True), years)
    clumped = false_alarms(replace(HARD, clumped=0.5), years, random)
    show_rate(f"False alarms when trials often fail together, {HARD}", clumped, years)
    share = caught(HARD, lambda schedule: schedule.lower(0.25), 40, runs, random, nightly=True)
    show_share(f"A quarter point down each night, caught by night 40, {HARD}", share, runs)
    share = caught(HARD, Schedule.break_a_case, 2, runs, random)
    show_share(f"The best case never passes, caught by night 2, {HARD}", share, runs)
    rises: dict[Kind, float] = {"cost": 1.3, "latency": 2, "inventions": 2}
    for kind, rise in rises.items():
        alarms = sum(alerts_in(other_figure(kind, random), HISTORY + 365) for _ in range(years))
        show_rate(f"False alarms of {kind}, {HARD}", alarms / years, years)
        spells = (
            list(islice(other_figure(kind, random, rise), HISTORY - 1, HISTORY + 3)) for _ in range(runs)
        )
        share = sum(not before and any(after) for before, *after in spells) / runs
        show_share(f"{rise} times the {kind}, caught by night 3, {HARD}", share, runs)


if __name__ == "__main__":
    main()
