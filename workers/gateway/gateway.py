"""The one way to a model, for one attempt of one trial."""

from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal
from urllib.parse import quote

import sqlalchemy as sa

from orchestrator.calls import journal
from orchestrator.calls.journal import Answer, History, Outcome
from orchestrator.calls.messages import Request
from orchestrator.database.engine import statement
from orchestrator.jobs.setup import JobSetup
from orchestrator.jobs.views import StepModel
from orchestrator.pipelines.steps import GRADING_STEPS
from orchestrator.recordings import store as recordings
from orchestrator.recordings.lines import RecordedTrial
from orchestrator.work.queue import TrialClaim
from workers.gateway.conversation import Conversation, Prepared
from workers.gateway.ledger import Ledger
from workers.gateway.purse import Purse, Quote
from workers.gateway.sending import Endpoint, Inspect, Sending, cut_by_cap
from workers.leases import Hold
from workers.providers.replay import replay


class Gateway:
    def __init__(
        self,
        engine: sa.Engine,
        endpoints: Mapping[str, Endpoint],
        job: JobSetup,
        claim: TrialClaim,
        hold: Hold,
    ) -> None:
        self._engine = engine
        self._endpoints = endpoints
        self._job = job
        self._claim = claim
        self._hold = hold
        self._history = History(Decimal(0), {})
        if claim.lease.attempt > 1:
            with statement(engine) as db:
                self._history = journal.history(db, claim.trial_id)
        most_calls = job.pipeline.most_calls(job.plan.caps.steps) + len(
            GRADING_STEPS & job.plan.models.keys()
        )
        purse = Purse(job.plan.caps.usd, self._history.spent)
        self._pipeline_ledger = Ledger(engine, claim, purse, hold.interrupt, most_calls)
        # Only the budget limits a grader.
        self._grading_ledger = Ledger(engine, claim, Purse(Decimal("Infinity")), hold.interrupt, 1)
        self._conversations: dict[str, Conversation] = defaultdict(Conversation)
        self._recorded: dict[int, RecordedTrial | None] = {}

    @property
    def spent(self) -> Decimal:
        return self._pipeline_ledger.purse.spent + self._grading_ledger.purse.spent

    def call(self, step: str, request: Request, inspect: Inspect | None = None) -> Answer:
        """A reply that is paid for and committed: an earlier attempt's, if it got one to this request."""
        self._hold.interrupt.check()
        model, conversation = self._job.plan.models[step], self._conversations[step]
        prepared = conversation.prepare(request, model.price)
        answer = self._history.answers.get((step, model.settings.model, prepared.hash, prepared.occurrence))
        if answer is None and model.recording:
            answer = self._replay(step, model, prepared, conversation.length)
        elif answer is None:
            answer = self._send(step, model, prepared, inspect)
        purse = self._ledger(step).purse
        if cut_by_cap(model, answer.reply, answer.max_tokens):
            raise purse.exhausted(model, prepared.input_bound, answer.max_tokens)
        purse.useful += answer.cost or 0
        conversation.answered(prepared, answer.id, answer.reply)
        return answer

    def _ledger(self, step: str) -> Ledger:
        return self._grading_ledger if step in GRADING_STEPS else self._pipeline_ledger

    def _send(self, step: str, model: StepModel, prepared: Prepared, inspect: Inspect | None) -> Answer:
        headers = {
            "X-Trialyard-Job": self._claim.job_id,
            "X-Trialyard-Case": quote(self._claim.case_id, safe=""),
            "X-Trialyard-Trial": str(self._claim.index),
            "X-Trialyard-Step": step,
        }
        endpoint, hold = self._endpoints[model.settings.provider], self._hold
        return Sending(
            endpoint, self._ledger(step), step, model, prepared, headers, inspect, hold.interrupt, hold.abort
        ).send()

    def _replay(self, step: str, model: StepModel, prepared: Prepared, position: int) -> Answer:
        version_id = self._job.recording_ids[step]
        if version_id not in self._recorded:
            with statement(self._engine) as db:
                trial = recordings.load_trial(db, version_id, self._claim.case_id, self._claim.index)
            self._recorded[version_id] = trial
        reply, latency_ms = replay(self._recorded[version_id], step, position, prepared.hash)
        free = Quote(model.settings.max_tokens, Decimal(0))
        call_id = self._ledger(step).reserve(step, model, prepared, free)
        assert call_id is not None, "every budget has room for what is free"
        self._ledger(step).settle(
            call_id, free, Outcome("answered", Decimal(0), reply=reply, latency_ms=latency_ms)
        )
        return Answer(call_id, reply, free.max_tokens, latency_ms, Decimal(0))
