"""Locking a version's requirements when it is pushed."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from orchestrator.dependencies.locks import Lock, Purpose, Wanted
from orchestrator.dependencies.reading import read_requirements
from orchestrator.errors import BadInputError
from orchestrator.testsets import checks
from orchestrator.testsets.hashes import files_digest
from orchestrator.text import digest


def lock_all(
    engine: sa.Engine,
    files: Mapping[str, bytes],
    paths: Mapping[Purpose, Sequence[str]],
    image: str | None,
    earlier: Mapping[Purpose, Lock],
) -> dict[Purpose, Lock]:
    """An `earlier` lock of the same files stays, so that editing a prompt upgrades no package.

    Raises BadInputError, and UnavailableError when there is no worker or the index is down.
    """
    wanted = {
        purpose: [line for path in listed for line in read_requirements(path, files[path])]
        for purpose, listed in paths.items()
    }
    locks = {}
    for purpose, lines in wanted.items():
        source = digest([files_digest({path: files[path] for path in paths[purpose]}), image])
        if purpose in earlier and earlier[purpose].source == source:
            locks[purpose] = earlier[purpose]
        elif lines and (lock := _resolve(engine, lines, image)).packages:
            locks[purpose] = lock.model_copy(update={"source": source})
    return locks


def _resolve(engine: sa.Engine, wanted: list[Wanted], image: str | None) -> Lock:
    found = checks.resolve(engine, checks.Requirements(wanted, image))
    if found.lock is None:
        blamed = next((line for line in wanted if line.name == found.blamed), None)
        file, line = (blamed.file, blamed.line) if blamed else (wanted[0].file, None)
        raise BadInputError.at(found.refusal, file=file, line=line)
    return found.lock
