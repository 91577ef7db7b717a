"""Simulate how often comparisons and gates raise a false alarm, and how often they catch a real change.

Usage: python -m benchmarks.gate_power [--runs N]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from orchestrator.comparing.pairing import Matched, tallies
from orchestrator.gates.regressions import regressions
from orchestrator.gates.spec import GatePlan, GateSpec
from orchestrator.results.cases import CaseResult, Fault, Outcome
from orchestrator.statistics.corrections import holm
from orchestrator.statistics.paired import ALPHA, difference
from orchestrator.statistics.passes import Tally

SHAPE = (0.64, 0.86)
"""Of the Beta distribution that the cases' pass rates are drawn from."""
FIELDS = 5
RERUN_TRIALS = 10


@dataclass(frozen=True)
class World:
    cases: int
    trials: int
    drop: float = 0
    """In the mean pass rate, from scaling every case's by one factor."""
    errors: float = 0
    """The share of the candidate's trials that are not graded."""
    prone: float = 0
    """The share of fields that both jobs invent, each at a rate drawn between 0 and 1."""
    invents: bool = False
    """The candidate always invents one field of one case, which the baseline never does."""


class Jobs:
    """Draws jobs on one set of cases."""

    def __init__(self, world: World, random: np.random.Generator) -> None:
        self._world, self._random = world, random
        self._passing = random.beta(*SHAPE, world.cases)
        self._inventing = random.random((world.cases, FIELDS)) * (
            random.random((world.cases, FIELDS)) < world.prone
        )
        if world.invents:
            self._inventing[0, 0] = 0

    def baseline(self, trials: int | None = None) -> list[CaseResult]:
        return self._draw(self._passing, self._inventing, 0, trials or self._world.trials)

    def candidate(self, trials: int | None = None) -> list[CaseResult]:
        world, inventing = self._world, self._inventing.copy()
        if world.invents:
            inventing[0, 0] = 1
        passing = self._passing * (1 - world.drop * sum(SHAPE) / SHAPE[0])
        return self._draw(passing, inventing, world.errors, trials or world.trials)

    def _draw(
        self, passing: np.ndarray, inventing: np.ndarray, errors: float, trials: int
    ) -> list[CaseResult]:
        size = (len(passing), trials)
        graded = self._random.random(size) >= errors
        passed = graded & (self._random.random(size) < passing[:, None])
        invented = self._random.random((*size, FIELDS)) < inventing[:, None, :]
        # Each trial as one number: a bit for passing, then one for each field.
        codes = np.where(graded, passed + invented @ (2 << np.arange(FIELDS)), -1).tolist()
        counts = zip(graded.sum(1).tolist(), passed.sum(1).tolist(), strict=True)
        return [
            CaseResult(str(n), "", (), False, Tally(*tally), tuple(map(_OUTCOMES.get, codes[n])))
            for n, tally in enumerate(counts)
        ]


_OUTCOMES = {
    code: Outcome(
        passed=bool(code & 1),
        marked=True,
        faults=tuple(Fault(None, f"f{n}", "invented") for n in range(FIELDS) if code & 2 << n),
    )
    for code in range(2 << FIELDS)
}
_GATE = GatePlan(rules=GateSpec(baseline="main"), baseline=None, grades_fields=True)


def called_different(jobs: Jobs, candidates: int = 1) -> bool:
    baseline = jobs.baseline()
    found = [difference(tallies(map(Matched, baseline, jobs.candidate()))) for _ in range(candidates)]
    return min(holm([one.p_value if one else 1 for one in found])) <= ALPHA


def any_of_four_called_different(jobs: Jobs) -> bool:
    return called_different(jobs, 4)


def gate_fails(jobs: Jobs, *, rerun: bool = False) -> bool:
    matched = list(map(Matched, jobs.baseline(), jobs.candidate()))
    fresh = list(map(Matched, jobs.baseline(RERUN_TRIALS), jobs.candidate(RERUN_TRIALS))) if rerun else []
    return any(rule.status == "failed" for rule in regressions(_GATE, matched, fresh).rules)


def gate_fails_with_rerun(jobs: Jobs) -> bool:
    return gate_fails(jobs, rerun=True)


def rate(event: Callable[[Jobs], bool], world: World, runs: int) -> float:
    random = np.random.default_rng(0)
    return sum(event(Jobs(world, random)) for _ in range(runs)) / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    same = World(0, 0)
    rows: list[tuple[str, Callable[[Jobs], bool], World]] = [
        ("compare, equal", called_different, same),
        ("compare, equal, 20% errors", called_different, replace(same, errors=0.2)),
        ("compare, four equal candidates", any_of_four_called_different, same),
        ("compare, 15 points down", called_different, replace(same, drop=0.15)),
        ("gate, equal", gate_fails, same),
        ("gate and rerun, equal, 10% of fields prone", gate_fails_with_rerun, replace(same, prone=0.1)),
        ("gate, 15 points down", gate_fails, replace(same, drop=0.15)),
        ("gate, 15 points down, 10% prone", gate_fails, replace(same, drop=0.15, prone=0.1)),
        ("gate, one field invented", gate_fails, replace(same, invents=True)),
        ("gate, one field invented, 10% prone", gate_fails, replace(same, invents=True, prone=0.1)),
        ("gate and rerun, the same", gate_fails_with_rerun, replace(same, invents=True, prone=0.1)),
    ]
    print(f"{f'{runs} runs each':45}{'20 x 5':>8}{'50 x 4':>8}")
    for title, event, world in rows:
        sizes = (replace(world, cases=cases, trials=trials) for cases, trials in ((20, 5), (50, 4)))
        print(f"{title:45}" + "".join(f"{rate(event, size, runs):8.1%}" for size in sizes), flush=True)


if __name__ == "__main__":
    main()
