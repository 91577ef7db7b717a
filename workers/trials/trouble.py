"""Trouble from outside that a program may have got over. If its trial then fails, that is an error."""

from collections.abc import Iterable

from orchestrator.text import storable
from orchestrator.trials.record import StepRun, Trouble
from workers.gateway.endings import FaultError


def trouble_of(fault: Exception) -> Trouble:
    assert isinstance(fault, FaultError), "no trouble that a program can get over is a failure or a stop"
    return Trouble(category=fault.category, cause=storable(str(fault), 500), retry=fault.retry)


def trouble_in(runs: Iterable[StepRun]) -> Trouble | None:
    """An inherited step has shown, by the trial that it came from, that it got over its own."""
    return next((run.trouble for run in runs if run.trouble and not run.inherited), None)


def fault_for(trouble: Trouble, failure: str | None, *, can_rerun: bool = True) -> FaultError:
    cause = storable(f"{trouble.cause}; after that, {failure}", 1000)
    return FaultError(trouble.category, cause, retry=trouble.retry and can_rerun)
