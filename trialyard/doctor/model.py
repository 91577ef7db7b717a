"""The checks of one model, in order."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial

from orchestrator.calls.messages import Usage
from orchestrator.errors import BadInputError
from orchestrator.jobs.unpriced import explain
from orchestrator.jobs.views import StepModel
from orchestrator.numerals import usd
from orchestrator.providers.catalogue import REPLAY
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.model_traits import traits_of
from trialyard.client import Client, ServiceError
from trialyard.doctor import cases, verdicts
from trialyard.doctor.findings import Finding
from trialyard.doctor.jobs import CheckJobs, Outcome
from trialyard.doctor.remedies import remedy

BUDGET_USD = Decimal("0.25")
_WAYS_TO_THINK: tuple[dict[str, object], ...] = (
    {"thinking": "adaptive"},
    {"thinking": 1024},
    {"reasoning_effort": "low"},
)
_OUT_OF_MONEY = "the budget does not cover this check; give a larger one with --budget-usd"
_UNANSWERED = re.compile(r"could not be sent|reply was lost|HTTP (429|50[234]|529)")

Judge = Callable[[Outcome, StepModel], verdicts.Result]


def examine(client: Client, settings: ModelSettings, budget: Decimal | None) -> Iterator[Finding]:
    if settings.provider == REPLAY:
        yield Finding("FAULT", "model", "a recording calls no model; name one as provider/model")
        return
    jobs = CheckJobs(client, settings.model)
    try:
        model = jobs.plan()
    except ServiceError as error:
        if error.status != 422:
            raise
        yield Finding("FAULT", "model", "\n".join(each.message for each in error.problems) or error.detail)
        return
    if not any(each.workers for each in client.providers() if each.name == settings.provider):
        yield Finding(
            "DOWN", "worker", "no live worker has this provider\nStart one with `trialyard worker`."
        )
        return
    yield from _set_budget(jobs, model, budget)
    yield from _checks(jobs, model)
    if model.price:
        yield Finding("ok", "cost", f"{usd(jobs.spent)} of {usd(jobs.budget)}")


def _set_budget(jobs: CheckJobs, model: StepModel, budget: Decimal | None) -> Iterator[Finding]:
    if model.price is None:
        refusal = explain(model, "a job is refused unless it has `budget_usd: unlimited`")
        if budget is not None:
            raise BadInputError.at(explain(model, "no budget could hold").rstrip(), field="--budget-usd")
        yield Finding("note", "price", refusal.rstrip())
        yield Finding(
            "note", "budget", f"none can hold; about ten calls of at most {cases.MAX_TOKENS:,} tokens each"
        )
        return
    rates = model.price.rates
    yield Finding("ok", "price", f"{usd(rates.input)} in and {usd(rates.output)} out, per million tokens")
    # Each call reserves what the model may bill beyond its limit, so no smaller budget would allow one.
    past_limit = model.price.cost(Usage(output=model.tokens_past_limit or 0))
    jobs.budget = BUDGET_USD + past_limit if budget is None else budget
    yield Finding("ok", "budget", f"at most {usd(jobs.budget)} for all checks")


def _checks(jobs: CheckJobs, model: StepModel) -> Iterator[Finding]:
    outcome = jobs.run("text")
    yield (first := _finding("text", outcome, model, verdicts.text))
    if outcome is None or first.verdict not in ("ok", "note"):
        return
    traits = traits_of(model.settings.name)
    reasons = traits.reasons or verdicts.shows_reasoning(outcome.replies[-1])
    run = partial(jobs.run, max_tokens=cases.MAX_TOKENS if reasons else cases.SHORT_REPLY_TOKENS)
    yield _finding("usage", outcome, model, verdicts.usage)
    yield _finding("limit", jobs.run("limit", max_tokens=cases.SMALL_LIMIT), model, verdicts.limit)
    yield (tools := _finding("tools", run("tools"), model, verdicts.tools))
    yield _finding("schema", run("schema"), model, verdicts.schema)
    if tools.verdict in ("ok", "note"):
        yield _thinking(jobs, model)
    # The vendors refuse a prompt that is too long, and theirs are the dear tokens.
    if traits.vendor is None:
        yield _finding("context", run("context"), model, verdicts.context)


def _thinking(jobs: CheckJobs, model: StepModel) -> Finding:
    """Tries each setting that a job may give this model, until the server takes one."""
    finding = Finding("note", "thinking", "this model has no setting for thinking")
    for way in _WAYS_TO_THINK:
        try:
            jobs.plan(**way)
        except ServiceError as error:
            if error.status != 422:
                raise
            continue
        outcome = jobs.run("thinking", **way)
        found = _finding("thinking", outcome, model, verdicts.thinking)
        [setting] = (f"`{name}: {value}`" for name, value in way.items())
        is_refused = outcome and not outcome.replies and found.verdict == "FAULT" and not outcome.job.stop
        if not (outcome and is_refused) or traits_of(model.settings.name).vendor:
            return Finding(found.verdict, "thinking", f"with {setting}, {found.text}")
        finding = Finding(
            "note", "thinking", f"the server refuses {setting}, so leave it out: {outcome.trial.cause}"
        )
    return finding


def _finding(subject: str, outcome: Outcome | None, model: StepModel, judge: Judge) -> Finding:
    # A call that broke can use the budget up, and it is then the one to report.
    if outcome is None or (_ran_out_of_money(outcome) and not outcome.faults):
        return Finding("SKIP", subject, _OUT_OF_MONEY)
    stop, trial = outcome.job.stop, outcome.trial
    # An overrun is what the check of the limit looks for.
    overran = subject == "limit" and stop is not None and stop.kind == "overrun"
    if outcome.replies and (overran or (trial.status in ("passed", "failed") and not stop)):
        verdict, text = judge(outcome, model)
        return Finding(verdict, subject, text)
    said = outcome.faults[-1] if outcome.faults and _ran_out_of_money(outcome) else None
    cause = said or outcome.unanswered or (stop.cause if stop else trial.cause) or "no call was made"
    fix = remedy(model.settings, cause, stop.kind if stop else None)
    if outcome.replies and not stop:
        cause = f"the call after the tool's result failed: {cause}"
    is_down = outcome.unanswered or (stop and stop.kind == "outage") or _UNANSWERED.search(cause)
    return Finding("DOWN" if is_down else "FAULT", subject, f"{cause}\n{fix}".strip())


def _ran_out_of_money(outcome: Outcome) -> bool:
    stop, record = outcome.job.stop, outcome.trial.record
    return bool(
        (stop and stop.kind == "budget")
        or (record and record.failure and record.failure.cap == "usd")
        or outcome.trial.category == "lost_calls"
    )
