"""Running a trial's pipeline in its sandboxes."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack

from orchestrator.calls.messages import Attachment
from orchestrator.grading.states import setup_of, start_of
from orchestrator.testsets.cases import Case
from orchestrator.trials.record import Record, StepRun
from workers.gateway.endings import FaultError
from workers.gateway.gateway import Gateway
from workers.interrupt import InterruptedWorkError
from workers.sandbox.backend import Bundle, Sandbox, SandboxError
from workers.sandbox.door import Door
from workers.sandbox.frames import Ready, RunPipeline
from workers.targets.session import Attempt
from workers.trials.conduct import FRAMES, Conductor, Doors, Task
from workers.trials.customer import Customer
from workers.trials.leavings import Start
from workers.trials.library import LoadedJob, LoadedTestSet
from workers.trials.meter import Meter
from workers.trials.outside import Reach
from workers.trials.visit import Visitor
from workers.trials.waits import HeldUpError

Opener = Callable[[Bundle | None], AbstractContextManager[Sandbox]]

_START_SECONDS = 120
_SPARE_ATTEMPTS = 20


def run_pipeline(
    open_sandbox: Opener,
    gateway: Gateway,
    job: LoadedJob,
    test_set: LoadedTestSet,
    case: Case,
    attachments: tuple[Attachment, ...],
    inherited: Sequence[StepRun] = (),
    reach: Reach | None = None,
) -> Record:
    """`inherited` stands in for the leading steps, as far as `Pipeline.inheritable_steps` allows."""
    pipeline = job.setup.pipeline
    names = [run.name for run in inherited]
    if names != pipeline.inheritable_steps()[: len(names)]:
        raise ValueError(f"this pipeline cannot inherit the steps {', '.join(names)}")
    customer = None
    if case.customer is not None:
        customer = Customer(gateway, case.customer, case.input, test_set.content.customer_tools)
    with ExitStack() as stack:
        doors = _open(lambda bundle: stack.enter_context(open_sandbox(bundle)), job, test_set, case)
        content = test_set.content
        ends = content.manifest.environment.ends_conversation
        files = test_set.bundle.files if test_set.bundle else {}
        start = Start(start_of(case, test_set.start), files, has_setup=bool(case.setup))
        meter = Meter(gateway, job.setup.plan.caps, reach.hosts if reach else None)
        visitor = Visitor(reach, meter, case, content.manifest, start.state, attachments) if reach else None
        task = Task(
            pipeline, case.input, attachments, inherited, content.tools, ends, start, visitor, case.last_turn
        )
        try:
            return Conductor(doors, meter, customer, task).run()
        except FaultError as error:
            if reach and _costs_no_attempt(error, reach.attempt, job.setup.plan.caps.steps):
                raise InterruptedWorkError from error
            raise


def _costs_no_attempt(error: FaultError, attempt: Attempt, steps: int) -> bool:
    """An attempt that was held up leaves the journal a reply further on, so the next one gets further.

    That fails for a program whose requests differ each time, and so the number of them is bounded.
    """
    may_go_on = isinstance(error, HeldUpError) and attempt.claim.lease.attempt <= steps + _SPARE_ATTEMPTS
    return may_go_on or attempt.hold.interrupt.is_set()


def _open(
    enter: Callable[[Bundle | None], Sandbox], job: LoadedJob, test_set: LoadedTestSet, case: Case
) -> Doors:
    """Nothing of the pipeline's that can run shares a sandbox with an agent and its environment."""
    pipeline = job.setup.pipeline
    openings: list[tuple[Bundle | None, RunPipeline]] = []
    if job.bundle or not pipeline.has("agent"):
        jinja = job.bundle is not None and job.bundle.has_our_jinja
        code, program = pipeline.has("code"), pipeline.has("program")
        openings.append((job.bundle, RunPipeline(input=case.input, code=code, program=program, jinja=jinja)))
    borrows_tools = any(step.program and not step.program.own_tools for step in pipeline.steps)
    content = test_set.content
    customer_acts = case.customer is not None and content.customer_tools and pipeline.has("program")
    if pipeline.has("agent") or (borrows_tools and content.tools) or customer_acts:
        opening = RunPipeline(
            input=case.input,
            agent=True,
            tools=content.tools,
            customer_tools=content.customer_tools,
            setup=setup_of(case),
            ends_conversation=content.manifest.environment.ends_conversation,
        )
        openings.append((test_set.bundle, opening))
    doors = []
    for bundle, opening in openings:
        doors.append(Door(enter(bundle)))
        doors[-1].send(opening)
    for door in doors:
        _await_ready(door)
    return Doors(doors[0], doors[-1], own_code=job.bundle is not None)


def _await_ready(door: Door) -> None:
    try:
        _, first = door.receive(FRAMES, _START_SECONDS)
    except TimeoutError:
        raise SandboxError(f"the sandbox was not ready after {_START_SECONDS} s") from None
    if not isinstance(first, Ready):
        raise SandboxError(f"the sandbox sent {first.type!r} before it was ready")
