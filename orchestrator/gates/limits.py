"""The rules that need no baseline: floors and ceilings."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal

from orchestrator.comparing.wording import points
from orchestrator.gates.spec import GateSpec
from orchestrator.gates.views import RuleResult, RuleStatus
from orchestrator.reports.views import Report
from orchestrator.results.cases import CaseResult, Results, Totals
from orchestrator.shapes import plain_usd
from orchestrator.statistics.paired import pass_hat
from orchestrator.statistics.passes import pass_hat_k

MOST_NAMED = 20


def pass_floors(rules: GateSpec, results: Results) -> Iterator[RuleResult]:
    cases = list(results.cases.values())
    yield from _means("", rules.min_pass_hat_k, cases)
    for tag, floors in rules.tags.items():
        tagged = [case for case in cases if tag in case.tags and not case.holdout]
        yield from _means(f"tags.{tag}.", floors.min_pass_hat_k, tagged)
    for case_id, floors in rules.cases.items():
        yield from _each(f"cases.{case_id}.", floors.min_pass_hat_k, [results.cases[case_id]])
    if rules.every_case:
        yield from _each("every_case.", rules.every_case.min_pass_hat_k, cases)


def f1_floors(rules: GateSpec, report: Report) -> Iterator[RuleResult]:
    for rule, step, field, label, floor in rules.f1_floors:
        form = report if step is None else report.steps.get(step)
        figures = form.by_field.get(field) if form else None
        if figures is None or label not in figures.labels:
            detail = "No graded trial expected or gave this value."
            yield RuleResult(rule=rule, status="unmeasured", detail=detail, limit=floor)
            continue
        f1 = figures.labels[label].f1
        detail = f"F1 is {f1.value:.4g} (95% interval {f1.low:.2f} to {f1.high:.2f}); the floor is {floor:g}."
        yield _result(rule, round(f1.value, 12) >= floor, detail, f1.value, floor)


def ceilings(rules: GateSpec, totals: Totals) -> Iterator[RuleResult]:
    limits: list[tuple[str, str, Decimal | float | None, Decimal | float | None, Callable[..., str]]] = [
        ("max_cost_usd", "The cost", totals.cost_usd, rules.max_cost_usd, _dollars),
        (
            "max_cost_per_trial_usd",
            "The cost of a trial",
            totals.per_trial(),
            rules.max_cost_per_trial_usd,
            _dollars,
        ),
        (
            "max_p95_seconds",
            "The p95 of a trial's time",
            totals.p95_seconds,
            rules.max_p95_seconds,
            "{:g} s".format,
        ),
    ]
    for name, its in rules.steps.items():
        step = totals.steps.get(name)
        cost = totals.per_trial(name)
        limits += [
            (
                f"steps.{name}.max_cost_per_trial_usd",
                "Its cost per trial",
                cost,
                its.max_cost_per_trial_usd,
                _dollars,
            ),
            (
                f"steps.{name}.max_p95_ms",
                "The p95 of its calls",
                step.p95_ms if step else None,
                its.max_p95_ms,
                "{:g} ms".format,
            ),
        ]
    for rule, what, value, ceiling, show in limits:
        if ceiling is None:
            continue
        if value is None:
            yield RuleResult(
                rule=rule, status="unmeasured", detail=f"{what} is unknown.", limit=float(ceiling)
            )
        elif rule == "max_cost_usd" and totals.overcharged_usd:
            yield _estimated_cost(Decimal(value), totals.overcharged_usd, Decimal(ceiling))
        else:
            detail = f"{what} is {show(value)}; the ceiling is {show(ceiling)}."
            yield _result(rule, value <= ceiling, detail, float(value), float(ceiling))


def _estimated_cost(most: Decimal, overcharged: Decimal, ceiling: Decimal) -> RuleResult:
    """Reservations for lost calls fail no gate, and a guess at what they cost passes none."""
    likely = most - overcharged
    detail = f"The cost is likely {_dollars(likely)} and at most {_dollars(most)}"
    status: RuleStatus = "passed" if most <= ceiling else "unmeasured" if likely <= ceiling else "failed"
    return RuleResult(
        rule="max_cost_usd",
        status=status,
        detail=f"{detail}; the ceiling is {_dollars(ceiling)}.",
        value=float(most),
        limit=float(ceiling),
    )


def named(cases: Iterable[CaseResult]) -> list[str]:
    return [case.id for case in cases if not case.holdout][:MOST_NAMED]


def _means(prefix: str, floors: Mapping[int, float], cases: Sequence[CaseResult]) -> Iterator[RuleResult]:
    rates = pass_hat_k(Counter(case.tally for case in cases))
    for k, floor in sorted(floors.items()):
        rule = f"{prefix}min_pass_hat_k.{k}"
        if (rate := rates.get(k)) is None:
            detail = f"No case has enough graded trials for pass^{k}."
            yield RuleResult(rule=rule, status="unmeasured", detail=detail, limit=floor)
            continue
        over = f", over {rate.cases:,} of {len(cases):,} cases" if rate.cases < len(cases) else ""
        detail = (
            f"pass^{k} is {points(rate.value)}% (95% interval {points(rate.low)} to {points(rate.high)})"
            f"{over}; the floor is {points(floor)}%."
        )
        met = rate.value >= floor
        short = [] if met else sorted(_short(cases, k, floor), key=lambda case: pass_hat(case.tally, k))
        yield _result(rule, met, detail, rate.value, floor, short)


def _each(prefix: str, floors: Mapping[int, float], cases: Sequence[CaseResult]) -> Iterator[RuleResult]:
    for k, floor in sorted(floors.items()):
        rule = f"{prefix}min_pass_hat_k.{k}"
        short = _short(cases, k, floor)
        if not short and (ungraded := [case for case in cases if case.tally.graded < k]):
            detail = f"Cases with too few graded trials for pass^{k}: {len(ungraded):,}."
            yield RuleResult(
                rule=rule, status="unmeasured", detail=detail, limit=floor, case_ids=named(ungraded)
            )
            continue
        lowest = min(pass_hat(case.tally, k) for case in cases if case.tally.graded >= k)
        if len(cases) == 1:
            graded, passed = cases[0].tally
            detail = (
                f"pass^{k} is {points(lowest)}% ({passed} of {graded} passed); the floor is {points(floor)}%."
            )
        else:
            detail = f"{len(short):,} of {len(cases):,} cases have a pass^{k} under {points(floor)}%."
        yield _result(rule, not short, detail, lowest, floor, short)


def _short(cases: Iterable[CaseResult], k: int, floor: float) -> list[CaseResult]:
    return [case for case in cases if case.tally.graded >= k and pass_hat(case.tally, k) < floor]


def _result(
    rule: str, met: bool, detail: str, value: float, limit: float, short: Iterable[CaseResult] = ()
) -> RuleResult:
    status: RuleStatus = "passed" if met else "failed"
    return RuleResult(
        rule=rule, status=status, detail=detail, value=value, limit=limit, case_ids=named(short)
    )


def _dollars(amount: Decimal) -> str:
    return f"${plain_usd(amount)}"
