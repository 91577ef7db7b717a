"""Finding out, when a pipeline is pushed, whether its Python programs can be imported."""

import re
from collections.abc import Mapping

import sqlalchemy as sa

from orchestrator.dependencies.locks import Lock
from orchestrator.errors import BadInputError, Problem
from orchestrator.pipelines.steps import Pipeline, Program
from orchestrator.testsets import checks
from orchestrator.testsets.hashes import files_digest
from orchestrator.testsets.reading import TOOLS
from orchestrator.text import dump_json

_FOLDER, _PROGRAMS = "pipeline/", "programs.json"
"""Where the code inside a sandbox looks for them."""
_PYTHON = re.compile(r"python3?")


def require_importable(
    engine: sa.Engine, pipeline: Pipeline, files: Mapping[str, bytes], lock: Lock | None
) -> None:
    """Raises BadInputError, and UnavailableError when there is no worker."""
    programs = [_described(step.program) for step in pipeline.steps if step.program]
    if not (programs := [program for program in programs if program]):
        return
    sent = {_FOLDER + path: raw for path, raw in files.items()} | {_PROGRAMS: dump_json(programs).encode()}
    check = checks.Check(f"{files_digest(sent)}/imports", sent, [], pipeline.image, lock)
    # A sandbox that met one of its limits says so of an environment's file. That settles nothing here.
    problems = [one for one in checks.run(engine, check, "the program").problems if one.file != TOOLS]
    if problems:
        raise BadInputError(*(problems if pipeline.image else map(_with_remedy, problems)))


def _with_remedy(problem: Problem) -> Problem:
    """A push cannot know which test set the program will run on."""
    remedy = "If it needs the image of a test set or a job, name that as `image` in the pipeline's file too."
    return problem.model_copy(update={"message": f"{problem.message.rstrip('.')}. {remedy}"})


def _described(program: Program) -> dict[str, object] | None:
    """None for a command that does not plainly run one of Python's scripts or modules."""
    described: dict[str, object] = {"env": program.env, "needs_trial": program.keeps_state}
    if program.entrypoint:
        return described | {"kind": "entrypoint", "target": program.entrypoint}
    match [word for word in program.command if word not in ("-u", "-B")]:
        case [python, "-m", module, *_] if _PYTHON.fullmatch(python):
            return described | {"kind": "module", "target": module}
        case [python, script, *_] if _PYTHON.fullmatch(python) and script.endswith(".py"):
            return described | {"kind": "script", "target": script}
    return None
