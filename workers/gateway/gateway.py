"""The one way to a model, for one attempt of one trial."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Self
from urllib.parse import quote

import sqlalchemy as sa

from orchestrator.calls import journal
from orchestrator.calls.journal import Answer, History, Outcome
from orchestrator.calls.messages import Request
from orchestrator.calls.tables import calls
from orchestrator.database.engine import statement
from orchestrator.jobs.setup import JobSetup
from orchestrator.jobs.views import StepModel
from orchestrator.pipelines.steps import GRADING_STEPS
from orchestrator.providers.catalogue import REPLAY
from orchestrator.recordings import store as recordings
from orchestrator.recordings.lines import RecordedTrial
from orchestrator.work.queue import TrialClaim
from workers.gateway.conversation import Conversation, Prepared
from workers.gateway.ledger import Ledger
from workers.gateway.purse import Purse, Quote
from workers.gateway.sending import Endpoint, Inspect, Sending, cut_by_cap
from workers.gateway.wishes import with_wishes
from workers.holds import Hold
from workers.interrupt import Interrupt
from workers.providers.replay import replay


@dataclass(frozen=True)
class Entered:
    step: str
    model: StepModel
    prepared: Prepared
    position: int
    """Among the step's calls."""
    journaled: Answer | None
    """An earlier attempt's answer to the same request with the same settings."""


@dataclass(frozen=True)
class Timed:
    answer: Answer
    asked_at: float | None
    """In seconds, comparable among the calls that one attempt sent. None for a recording's.

    Calls that were asked for at once count as made at once, however long we held each of them back.
    """


@dataclass(frozen=True)
class Terms:
    """What a trial may ask of models."""

    models: Mapping[str, StepModel]
    """By step."""
    cap: Decimal
    most_calls: int
    recording_ids: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, job: JobSetup) -> Self:
        plan = job.plan
        most_calls = job.pipeline.most_calls(plan.caps.steps) + len(GRADING_STEPS & plan.models.keys())
        return cls(plan.models, plan.caps.usd, most_calls, job.recording_ids)


class Gateway:
    def __init__(
        self,
        engine: sa.Engine,
        endpoints: Mapping[str, Endpoint],
        terms: Terms,
        claim: TrialClaim,
        hold: Hold,
    ) -> None:
        self._engine = engine
        self._endpoints = endpoints
        self._terms = terms
        self._claim = claim
        self._hold = hold
        self._history = History(Decimal(0), {})
        self._asked_at: dict[int, float] = {}
        if claim.lease.attempt > 1 or hold.alone:
            with statement(engine) as db:
                self._history = journal.history(db, claim.trial_id)
                times = calls.c["id", "started_at", "waited_seconds"]
                sent = db.execute(sa.select(*times).filter_by(trial_id=claim.trial_id))
                self._asked_at = {row.id: row.started_at.timestamp() - row.waited_seconds for row in sent}
        self._unused_answers = len(self._history.answers)
        purse = Purse(terms.cap, self._history.spent)
        self._pipeline_ledger = Ledger(engine, claim, purse, hold.interrupt, terms.most_calls)
        # Only the budget limits a grader.
        self._grading_ledger = Ledger(engine, claim, Purse(Decimal("Infinity")), hold.interrupt, 1)
        self._conversations: dict[str, Conversation] = defaultdict(Conversation)
        self._asked: dict[str, Counter[str]] = defaultdict(Counter)
        self._asked_alike: Counter[tuple[str, str, str]] = Counter()
        self._lock = threading.Lock()
        self._recorded: dict[int, RecordedTrial | None] = {}

    @property
    def spent(self) -> Decimal:
        return self._pipeline_ledger.purse.spent + self._grading_ledger.purse.spent

    @property
    def pipeline_ledger(self) -> Ledger:
        """For the requests to a deployed service, which are journaled but never answered from the journal."""
        return self._pipeline_ledger

    def call(self, step: str, request: Request, inspect: Inspect | None = None) -> Answer:
        """A reply that is paid for and committed: an earlier attempt's, if it got one to this request."""
        return self.answer(self.enter(step, self._terms.models[step], request), inspect).answer

    def model_for(self, step: str, wishes: Mapping[str, object]) -> StepModel:
        """The step's model, with a program's own settings. Raises ValueError for one that it cannot take."""
        model = self._terms.models[step]
        provider = None if model.recording else self._endpoints[model.settings.provider].settings
        kind, api = (provider.kind, provider.api) if provider else (REPLAY, None)
        return model.model_copy(update={"settings": with_wishes(model.settings, wishes, kind, api)})

    def enter(self, step: str, model: StepModel, request: Request) -> Entered:
        """Give a call its place among the trial's. Calls may then be answered at once, in any order."""
        self._hold.interrupt.check()
        answers, name = self._history.answers, model.settings.model
        settings = journal.settings_hash(model)
        with self._lock:
            prepared = self._conversations[step].prepare(request, model.price)
            asked, alike = self._asked[step], (step, settings, prepared.hash)
            prepared = replace(prepared, occurrence=self._asked_alike[alike])
            journaled = answers.get((step, name, settings, prepared.hash, prepared.occurrence))
            # Calls that were stored without their settings were numbered without regard to them.
            journaled = journaled or answers.get((step, name, None, prepared.hash, asked[prepared.hash]))
            entered = Entered(step, model, prepared, asked.total(), journaled)
            asked[prepared.hash] += 1
            self._unused_answers -= journaled is not None
            self._hold.starts_over |= journaled is None and self._unused_answers > 0
            self._asked_alike[alike] += 1
        return entered

    def answer(self, call: Entered, inspect: Inspect | None = None, drop: Interrupt | None = None) -> Timed:
        step, model, prepared = call.step, call.model, call.prepared
        purse = self._ledger(step).purse
        answer = call.journaled
        if answer is not None:
            purse.count(useful=answer.cost or Decimal(0))
            asked_at = None if model.recording else self._asked_at.get(answer.id)
        elif model.recording:
            answer, asked_at = self._replay(step, model, prepared, call.position), None
        else:
            sending = self._sending(call, inspect, drop)
            answer, asked_at = sending.send(), sending.asked_at
        if cut_by_cap(model, answer.reply, answer.max_tokens):
            raise purse.exhausted(model, prepared.input_bound, answer.max_tokens, answer.cost)
        purse.check()
        with self._lock:
            self._conversations[step].answered(prepared, answer.id, answer.reply)
        return Timed(answer, asked_at)

    def _ledger(self, step: str) -> Ledger:
        return self._grading_ledger if step in GRADING_STEPS else self._pipeline_ledger

    def _sending(self, call: Entered, inspect: Inspect | None, drop: Interrupt | None) -> Sending:
        step, model, prepared = call.step, call.model, call.prepared
        headers = {
            "X-Trialyard-Job": self._claim.job_id,
            "X-Trialyard-Case": quote(self._claim.case_id, safe=""),
            "X-Trialyard-Trial": str(self._claim.index),
            "X-Trialyard-Step": step,
        }
        endpoint = self._endpoints[model.settings.provider]
        return Sending(
            endpoint,
            self._ledger(step),
            step,
            model,
            prepared,
            headers,
            inspect,
            self._claim,
            self._hold,
            drop,
        )

    def replies_left(self, steps: Iterable[str]) -> dict[str, int]:
        """For each of these steps that is replayed. It is negative once a step has asked for too many."""
        left = {}
        for step in filter(self._terms.recording_ids.__contains__, steps):
            recorded = trial.calls if (trial := self._recording(step)) else ()
            left[step] = sum(call.step == step for call in recorded) - self._asked[step].total()
        return left

    def _recording(self, step: str) -> RecordedTrial | None:
        version_id = self._terms.recording_ids[step]
        if version_id not in self._recorded:
            with statement(self._engine) as db:
                trial = recordings.load_trial(db, version_id, self._claim.case_id, self._claim.index)
            self._recorded[version_id] = trial
        return self._recorded[version_id]

    def _replay(self, step: str, model: StepModel, prepared: Prepared, position: int) -> Answer:
        reply, latency_ms = replay(self._recording(step), step, position, prepared.hash)
        free = Quote(model.settings.max_tokens, Decimal(0))
        call_id = self._ledger(step).reserve(step, model, prepared, free)
        assert call_id is not None, "every budget has room for what is free"
        self._ledger(step).settle(
            call_id, free, Outcome("answered", Decimal(0), reply=reply, latency_ms=latency_ms)
        )
        return Answer(call_id, reply, free.max_tokens, latency_ms, Decimal(0))
