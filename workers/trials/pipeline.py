"""Running a trial's pipeline in its sandbox."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from orchestrator.calls.messages import Attachment
from orchestrator.testsets.cases import Case
from orchestrator.trials.record import Record
from workers.gateway.gateway import Gateway
from workers.sandbox.backend import Bundle, Sandbox
from workers.sandbox.door import Door
from workers.sandbox.frames import RunPipeline
from workers.trials.conduct import Conductor
from workers.trials.customer import Customer
from workers.trials.library import LoadedJob, LoadedTestSet

Opener = Callable[[Bundle | None], AbstractContextManager[Sandbox]]


def run_pipeline(
    open_sandbox: Opener,
    gateway: Gateway,
    job: LoadedJob,
    test_set: LoadedTestSet,
    case: Case,
    attachments: tuple[Attachment, ...],
) -> Record:
    task = RunPipeline(
        pipeline=job.setup.pipeline,
        input=case.input,
        has_customer=case.customer is not None,
        tools=test_set.content.tools,
        ends_conversation=test_set.content.manifest.environment.ends_conversation,
    )
    customer = None if case.customer is None else Customer(gateway, case.customer, case.input)
    with open_sandbox(test_set.bundle) as sandbox:
        return Conductor(Door(sandbox), gateway, customer, job.setup.plan.caps).run(task)
