"""Running the checks' jobs one after another, within one budget."""

import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from orchestrator.calls.messages import Reply
from orchestrator.jobs.doctor import DOCTOR
from orchestrator.jobs.spec import Caps, JobSpec
from orchestrator.jobs.views import Job, StepModel
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.shapes import UNLIMITED
from orchestrator.trials.views import TrialDetail
from trialyard.client import Client, ClientError
from trialyard.doctor import cases

MOST_STEPS = 3
PATIENCE_SECONDS = 180
"""For one check. A local server may have to load its model first."""


@dataclass(frozen=True)
class Outcome:
    job: Job
    trial: TrialDetail
    unanswered: str | None
    """Why we stopped waiting, if we did."""

    @property
    def replies(self) -> list[Reply]:
        return [call.reply for call in self.trial.calls if call.reply and call.state == "answered"]

    @property
    def faults(self) -> list[str]:
        """The errors that its calls met, also those that the gateway got over."""
        return [call.fault for call in self.trial.calls if call.fault]


class CheckJobs:
    def __init__(self, client: Client, model: str) -> None:
        self._client = client
        self._model = model
        self._test_set = str(client.push("test_set", DOCTOR, cases.test_set()))
        self._pipeline = str(client.push("pipeline", DOCTOR, cases.pipeline()))
        self.budget = UNLIMITED
        self.spent = Decimal(0)

    def plan(self, **settings: object) -> StepModel:
        """Gives the model with its price. Raises ServiceError if a job could not have these settings."""
        return self._client.dry_run(self._spec("text", UNLIMITED, settings)).plan.models["text"]

    def run(self, case: str, **settings: object) -> Outcome | None:
        """Gives None if no money is left."""
        if self.spent >= self.budget:
            return None
        spec, key = self._spec(case, self.budget - self.spent, settings), str(uuid.uuid4())
        try:
            job = self._client.submit(spec, idempotency_key=key)
            unanswered = self._watch(job.id)
        except KeyboardInterrupt:
            # The job may have started although its id never arrived. The same key finds it.
            with suppress(ClientError):
                self._client.cancel(self._client.submit(spec, idempotency_key=key).id)
            raise
        if unanswered:
            with suppress(ClientError):
                self._client.cancel(job.id)
        job = self._client.wait(job.id)
        self.spent += job.cost_usd or 0
        return Outcome(job, self._client.trial(next(self._client.trials(job.id)).id), unanswered)

    def _watch(self, job_id: str) -> str | None:
        """A job would wait through an outage for an hour, which is of no use here."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        for job in self._client.watch(job_id):
            if job.active and job.waiting and job.waiting.kind in ("outage", "rate_limit"):
                return job.waiting.cause
            if job.active and time.monotonic() > deadline:
                what = "no worker took the job" if job.status == "queued" else "no reply came"
                return f"{what} in {PATIENCE_SECONDS} s"
        return None

    def _spec(self, case: str, budget: Decimal, settings: dict[str, object]) -> JobSpec:
        model = ModelSettings.model_validate(
            {"model": self._model, "max_tokens": cases.MAX_TOKENS} | settings
        )
        return JobSpec(
            test_set=self._test_set,
            pipeline=self._pipeline,
            models={"default": model},
            cases=(case,),
            caps=Caps(steps=MOST_STEPS, usd=None if budget == UNLIMITED else budget),
            budget_usd=budget,
        )
