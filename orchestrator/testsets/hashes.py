"""The hashes by which a version, and a case across versions, is known.

Defaults are left out of what is hashed, so that giving a model a new optional field changes no hash.
"""

import hashlib
from collections.abc import Iterable, Mapping

from pydantic import JsonValue

from orchestrator.testsets.cases import Case
from orchestrator.text import digest

SCHEME = "1"


def scheme_hash(value: JsonValue) -> str:
    return f"{SCHEME}:{digest(value)}"


def files_digest(files: Mapping[str, bytes]) -> str:
    return digest({path: hashlib.sha256(raw).hexdigest() for path, raw in files.items()})


def input_digest(case: Case) -> str:
    """The order of the input's keys counts, because a model reads them in that order."""
    return digest(case.input, ordered=True)


def version_hash(cases: Iterable[Case], files: Mapping[str, bytes]) -> str:
    each: list[JsonValue] = [
        digest([input_digest(case), case.model_dump(exclude={"input"}, exclude_defaults=True)])
        for case in cases
    ]
    return scheme_hash({"cases": each, "files": files_digest(files)})
