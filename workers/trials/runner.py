"""The life of a unit of work: claim, run in a sandbox, record, grade, finish."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial

import sqlalchemy as sa
import structlog

from orchestrator.database.engine import OUTAGES, brief, describe_outage, outlasting_outages, statement
from orchestrator.grading import graders
from orchestrator.grading.source import source_of
from orchestrator.grading.states import start_of
from orchestrator.jobs import ending, outages
from orchestrator.jobs.inheritance import Inheritance, Upstream, upstream
from orchestrator.shapes import Value
from orchestrator.testsets import checks
from orchestrator.testsets.store import load_case
from orchestrator.trials.record import Record
from orchestrator.work import queue
from orchestrator.work.lease import LeaseLostError
from orchestrator.work.queue import CheckClaim, TrialClaim
from workers.builds.builder import run_build
from workers.dependencies.index import PackagesError, UnsatisfiedError
from workers.dependencies.installer import Installer
from workers.gateway.endings import FaultError, JobStopError, OutageError
from workers.gateway.gateway import Gateway, Terms
from workers.gateway.route import Traffic
from workers.gateway.sending import Endpoint
from workers.holds import Hold
from workers.interrupt import Interrupt, InterruptedWorkError
from workers.leases import Leases
from workers.sandbox.backend import Backend, Bundle, RunawayError, Sandbox, SandboxError
from workers.sandbox.checking import check_environment
from workers.targets.session import Attempt
from workers.trials.consulting import Consultant
from workers.trials.examining import examining
from workers.trials.images import Images
from workers.trials.library import Library
from workers.trials.outside import Outside, Reach
from workers.trials.pipeline import run_pipeline
from workers.trials.retiming import Retimer
from workers.trials.trouble import fault_for, trouble_in

log = structlog.get_logger()


class Runner:
    def __init__(
        self,
        engine: sa.Engine,
        leases: Leases,
        backend: Backend,
        endpoints: Mapping[str, Endpoint],
        outside: Outside,
        traffic: Traffic,
    ):
        self._engine = engine
        self._leases = leases
        self._backend = backend
        self._endpoints = endpoints
        self._outside = outside
        self._traffic = traffic
        self._installer = Installer(backend)
        self._library = Library(engine)
        self._retimer = Retimer(engine)
        self._images = Images(engine, backend)

    def run_one(self) -> bool:
        """Run the next unit. False if there was none."""
        with self._leases.claiming(self._engine) as held, suppress(LeaseLostError):
            if held is None:
                return False
            claim, hold = held
            try:
                if isinstance(claim, CheckClaim):
                    self._run_check(claim, hold)
                else:
                    self._run_unit_of_job(claim, hold)
            except Exception as error:
                self._end_early(claim, hold, error)
        return True

    def _run_unit_of_job(self, claim: TrialClaim, hold: Hold) -> None:
        if claim.probes:
            hold.on_answer = lambda name: self._end_outage(claim, hold) if name == claim.probes else None
        if claim.graded_against_id is None:
            self._run_build(claim, hold)
        else:
            self._run_trial(claim, claim.graded_against_id, hold)
        self._end_outage(claim, hold)

    def _end_outage(self, claim: TrialClaim, hold: Hold) -> None:
        """If this fails, the next probe does it."""
        if hold.is_probe:
            with suppress(*OUTAGES), statement(self._engine) as db:
                outages.end(db, claim.job_id)
                hold.is_probe = False

    def _run_trial(self, claim: TrialClaim, version_id: int, hold: Hold) -> None:
        job = self._library.job(claim.job_id, claim.revision)
        test_set = self._library.test_set(version_id)
        with statement(self._engine) as db:
            stored = load_case(db, version_id, claim.case_id)
        case, content = stored.case, test_set.content
        start = start_of(case, test_set.start)
        context = graders.Context(content.manifest, start, stored.end_state, content.needs)
        if cause := graders.broken(case.expected, context):
            raise FaultError("broken_case", cause, retry=False)
        open_gateway = partial(Gateway, self._engine, self._endpoints, Terms.of(job.setup), claim, hold)
        gateway = open_gateway()
        attachments = cache(partial(self._library.with_bytes, stored.attached.files))

        image = partial(self._images.of_job, claim.job_id, job.setup.plan.image, hold.interrupt)
        opener = partial(self._open, hold, image)

        record = claim.record
        if record is None:
            taken = self._upstream(claim, job.setup.inheritance)
            record = taken.ended
            if record is None:
                reach = Reach(self._outside, job.setup, Attempt(self._engine, claim, hold, self._traffic))

                def run(through: Gateway) -> Record:
                    return run_pipeline(
                        opener, through, job, test_set, case, attachments(), taken.runs, reach
                    )

                record = self._retimer.confirm(claim, hold, run(gateway), lambda: run(open_gateway()))
                record = record.model_copy(update={"calls": taken.calls + record.calls})
            # A failure after trouble has the pipeline run again, which a stored record would prevent.
            if not trouble_in(record.runs):
                with statement(self._engine) as db:
                    queue.store_record(db, claim.lease, record)

        source = source_of(case, stored.attached, record)
        consultant = Consultant(
            gateway,
            lambda: opener(self._library.grader_files(version_id)),
            case,
            record,
            stored.attached,
            attachments,
            has_environment=content.environment_hash is not None,
        )
        with examining(lambda: opener(self._library.health_files(version_id)), case) as examine:
            context = replace(context, source=source, consult=consultant, examine=examine)
            grade = graders.grade(record, case.expected, context)
        if (trouble := trouble_in(record.runs)) and grade.status == "failed":
            raise fault_for(trouble, grade.cause, can_rerun=claim.record is None)
        with statement(self._engine) as db:
            if trouble and claim.record is None:
                queue.store_record(db, claim.lease, record)
            queue.finish(db, claim.lease, grade, gateway.spent)

    def _run_build(self, claim: TrialClaim, hold: Hold) -> None:
        image = partial(self._images.of_job, claim.job_id, None, hold.interrupt)
        run_build(self._engine, self._endpoints, partial(self._open, hold, image), claim, hold)

    def _upstream(self, claim: TrialClaim, inheritance: Inheritance | None) -> Upstream:
        if inheritance is None:
            return Upstream()
        with statement(self._engine) as db:
            taken = upstream(db, inheritance, claim.case_id, claim.index)
        if taken is None:
            raise FaultError("baseline", "the baseline's trial has no result to build on", retry=False)
        return taken

    @contextmanager
    def _open(self, hold: Hold, image: Callable[[], str | None], bundle: Bundle | None) -> Iterator[Sandbox]:
        with (
            self._installer.providing(bundle, image(), hold.interrupt) as provided,
            self._leases.start_times.timing(self._backend.open(provided, image())) as sandbox,
            hold.interrupt.waking(sandbox.kill),
        ):
            yield sandbox

    def _run_check(self, claim: CheckClaim, hold: Hold) -> None:
        with statement(self._engine) as db:
            check = checks.load(db, claim.check_id)
        if check is not None:
            found = self._check(check, hold.interrupt)
            with statement(self._engine) as db:
                queue.finish_check(db, claim.lease, result=found.model_dump_json())

    def _check(self, check: checks.Check | checks.Requirements, interrupt: Interrupt) -> Value:
        image = self._backend.pin(check.image)
        if isinstance(check, checks.Requirements):
            return self._installer.resolve(check.wanted, image, interrupt)
        bundle = Bundle(check.environment_hash, check.files, check.lock)
        with self._installer.providing(bundle, image, interrupt) as provided:
            return check_environment(
                self._backend, provided or bundle, check.action_lists, interrupt, image=image
            )

    @outlasting_outages
    def _end_early(self, claim: TrialClaim | CheckClaim, hold: Hold, error: Exception) -> None:
        if isinstance(error, OutageError) and isinstance(claim, TrialClaim):
            outage = error.outage
            # It got through again to where it fails, and could go round like that for ever.
            if hold.starts_over and claim.probes == outage.name and not hold.is_probe:
                error = FaultError(outage.category, outage.error, retry=True)
            else:
                with brief(self._engine) as db:
                    outages.wait_out(db, claim, outage)
                return
        fault = _as_fault(error, interrupted=hold.interrupt.is_set())
        with brief(self._engine) as db:
            if isinstance(error, JobStopError) and isinstance(claim, TrialClaim):
                ending.stop(db, claim.job_id, claim.revision, error.kind, str(error))
            if fault is None:
                queue.hand_back(db, claim)
            else:
                queue.fault(db, claim, fault.category, str(fault), retry=fault.retry)
                log.warning(
                    "an attempt met a fault", unit=claim.lease.unit_id, kind=fault.category, cause=str(fault)
                )


def _as_fault(error: Exception, *, interrupted: bool) -> FaultError | None:
    """None when the attempt was merely stopped, which is held against nobody."""
    match error:
        case InterruptedWorkError() | LeaseLostError() | JobStopError(kind="budget"):
            return None
        case SandboxError() if interrupted:
            return None
        case FaultError():
            return error
        case JobStopError():
            return FaultError(error.category, str(error), retry=False)
        case PackagesError():
            return FaultError("dependencies", str(error), retry=not isinstance(error, UnsatisfiedError))
        case RunawayError():
            return FaultError("environment", str(error), retry=False)
        case SandboxError():
            return FaultError("sandbox", str(error), retry=True)
    if isinstance(error, OUTAGES):
        return FaultError("database", describe_outage(error), retry=True)
    log.error("an attempt failed unexpectedly", exc_info=error)
    return FaultError(
        "internal", f"{type(error).__name__} in the worker; its log has the details", retry=True
    )
