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


def case_digest(written: dict[str, JsonValue]) -> str:
    """Of a case as JSON, without its defaults."""
    rest = {key: value for key, value in written.items() if key != "input"}
    return digest([digest(written.get("input"), ordered=True), rest])


def version_hash(case_digests: Iterable[str], files: Mapping[str, bytes]) -> str:
    return scheme_hash({"cases": [*case_digests], "files": files_digest(files)})
