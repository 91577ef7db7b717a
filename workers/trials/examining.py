"""Running a scenario's health checks while it is graded, in a sandbox that the pipeline never touched."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from orchestrator.grading.findings import Examine
from orchestrator.grading.states import setup_of
from orchestrator.testsets.cases import Case
from workers.sandbox.checking import Bench
from workers.sandbox.grading import OpenSandbox


@contextmanager
def examining(open_sandbox: OpenSandbox, case: Case) -> Iterator[Examine]:
    """No sandbox is opened until one is needed."""
    setup = setup_of(case)
    with closing(Bench(open_sandbox)) as bench:
        yield lambda asked: bench.run(asked.model_copy(update={"setup": setup + asked.setup}))
