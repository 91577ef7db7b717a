"""One attempt's dealings with the journal and the job's budget."""

import random
from decimal import Decimal

import sqlalchemy as sa

from orchestrator.calls import budgets, journal
from orchestrator.calls.journal import Answer, Entry, Outcome
from orchestrator.database.engine import brief, outlasting_outages, statement
from orchestrator.jobs import ending
from orchestrator.jobs.views import StepModel
from orchestrator.shapes import plain_usd
from orchestrator.work.queue import TrialClaim
from workers.gateway.conversation import Prepared
from workers.gateway.endings import JobStopError
from workers.gateway.purse import Purse, Quote
from workers.interrupt import Interrupt


class Ledger:
    def __init__(
        self, engine: sa.Engine, claim: TrialClaim, purse: Purse, interrupt: Interrupt, most_calls: int
    ):
        self.purse = purse
        self._engine = engine
        self._claim = claim
        self._interrupt = interrupt
        self._most_calls = most_calls
        self._admitted = most_calls == 1

    def wait_for_admission(self, quote: Quote) -> None:
        """Before the first call that costs anything: trials that have started come first."""
        if self._admitted or not quote.worst_case:
            return
        lease, job_id, first = self._claim.lease, self._claim.job_id, quote.worst_case
        at_most = min(self.purse.cap, quote.within_limit * self._most_calls) + quote.past_limit
        with statement(self._engine) as db:
            self._admitted = budgets.admit_if_ample(db, lease, job_id, first_call=first, at_most=at_most)
        while not self._admitted:
            with brief(self._engine) as db:
                self._admitted = budgets.admit(db, lease, job_id, first_call=first, at_most=at_most)
            if not self._admitted:
                self._pause(0.25)

    def reserve(
        self, step: str, model: StepModel, prepared: Prepared, quote: Quote, waited_seconds: float = 0
    ) -> int | None:
        """The id of the call, now committed; or None if the budget has no room for it at this moment."""
        entry = Entry(
            step=step,
            model=model.settings.model,
            settings_hash=journal.settings_hash(model),
            request_hash=prepared.hash,
            occurrence=prepared.occurrence,
            base_id=prepared.base_id,
            kept=prepared.kept,
            added=prepared.added,
            head=prepared.head,
            max_tokens=quote.max_tokens,
            reserved=quote.worst_case,
            past_limit=quote.past_limit or None,
            exposure=Decimal(0) if prepared.request.embed else quote.exposure,
            model_key=quote.model_key,
            waited_seconds=waited_seconds,
        )
        with statement(self._engine) as db:
            return journal.reserve(db, self._claim.lease, entry)

    def wait_for_room(self, quote: Quote) -> None:
        """Wait while only other calls' reservations are in the way."""
        wanted, pause = quote.worst_case or Decimal(0), 0.05
        while True:
            with statement(self._engine) as db:
                balances = budgets.balances(db, self._claim.job_id)
            balance = min(balances, key=lambda each: each.limit - each.spent)
            if balance.spent + wanted > balance.limit:
                why = ", as its model bills reasoning beyond max_tokens" if quote.past_limit else ""
                raise JobStopError(
                    "budget",
                    f"{balance.title} of ${plain_usd(balance.limit)} has no room for another call: "
                    f"${plain_usd(balance.spent)} is spent, and the next could cost ${plain_usd(wanted)}"
                    + why,
                )
            if not wanted or all(each.spent + each.held + wanted <= each.limit for each in balances):
                return
            self._pause(pause)
            pause = min(pause * 1.5, 0.4)

    def settle(self, call_id: int, quote: Quote, outcome: Outcome) -> None:
        cost = outcome.cost or Decimal(0)
        useful = outcome.state == "answered" and not outcome.estimated
        spent = cost - quote.past_limit if outcome.estimated else cost
        self.purse.count(spent=spent, useful=cost if useful else Decimal(0))
        usage = outcome.reply and outcome.reply.usage
        if quote.exposure and usage and usage.output >= quote.max_tokens:
            self._mark_bounded(quote.model_key, bounded=usage.output == quote.max_tokens)
        if outcome.cost is not None and quote.worst_case is not None and outcome.cost > quote.worst_case:
            self._stop_for_overrun(outcome.cost, quote.worst_case)
        self._write(call_id, outcome)

    @outlasting_outages
    def retime(self, answer: Answer, *, crowded: bool) -> None:
        with statement(self._engine) as db:
            journal.retime(db, answer, crowded=crowded)

    @outlasting_outages
    def _mark_bounded(self, model_key: str, *, bounded: bool) -> None:
        with statement(self._engine) as db:
            budgets.mark_bounded(db, self._claim.job_id, model_key, bounded=bounded)

    @outlasting_outages
    def _write(self, call_id: int, outcome: Outcome) -> None:
        with statement(self._engine) as db:
            settled = journal.settle(db, self._claim.job_id, call_id, outcome)
        if not settled and not outcome.estimated:
            with brief(self._engine) as db:
                journal.correct(db, self._claim.job_id, call_id, outcome)

    @outlasting_outages
    def _stop_for_overrun(self, cost: Decimal, reserved: Decimal) -> None:
        cause = (
            f"a call cost ${plain_usd(cost)} where at most ${plain_usd(reserved)} was possible, "
            "so no cap can be trusted; check that the provider obeys the output limit and adds no prompt"
        )
        with brief(self._engine) as db:
            ending.stop(db, self._claim.job_id, self._claim.revision, "overrun", cause)

    def _pause(self, seconds: float) -> None:
        self._interrupt.sleep(seconds * random.uniform(0.5, 1.5))
