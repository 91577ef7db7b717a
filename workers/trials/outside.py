"""What a worker's trials may reach besides models: deployed services, and the hosts allowed to programs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestrator.jobs.setup import JobSetup
from workers.gateway.endings import FaultError
from workers.gateway.ledger import Ledger
from workers.hosts.allowed import AllowedHosts
from workers.targets.line import Target
from workers.targets.session import CATEGORY, Attempt, Session


@dataclass(frozen=True)
class Outside:
    targets: Mapping[str, Target] = field(default_factory=dict)
    hosts: AllowedHosts = field(default_factory=AllowedHosts)


@dataclass(frozen=True)
class Reach:
    """One attempt's part of it."""

    outside: Outside
    job: JobSetup
    attempt: Attempt

    @property
    def hosts(self) -> AllowedHosts:
        claim = self.attempt.claim
        return self.outside.hosts.of_trial(self.job.project, job=claim.job_id, trial=claim.trial_id)

    def session(self, ledger: Ledger, step: str) -> Session:
        model = self.job.plan.models[step]
        target = self.outside.targets[model.settings.name]
        # The operator may have changed the list since the job was submitted.
        if self.job.project not in (target.settings.projects or [self.job.project]):
            raise FaultError(CATEGORY, f"this project may no longer use {model.settings.model}", retry=False)
        return Session(target, self.attempt, ledger, step, model)
