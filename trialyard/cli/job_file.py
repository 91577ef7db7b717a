"""A job file, in which a test set, pipeline or recording may be a path to push first."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from orchestrator.documents import YamlFile
from orchestrator.errors import BadInputError
from orchestrator.importing.options import SUFFIXES, TABLES, suffix_of
from orchestrator.jobs.spec import JobSpec
from orchestrator.shapes import NAME_PATTERN
from orchestrator.versions.views import Kind
from trialyard.cli.notices import tell_notices
from trialyard.cli.terminal import tell
from trialyard.cli.uploads import Upload, prepare
from trialyard.client import Client, ServiceError

M = TypeVar("M", bound=BaseModel)

REPLAY = "replay/"

_REFERENCE = re.compile(rf"{NAME_PATTERN}(@[0-9]+)?")


@dataclass(frozen=True)
class _Mention:
    """A place in the document that names a version."""

    kind: Kind
    field: str
    holder: Any
    key: str | int

    @property
    def prefix(self) -> str:
        return REPLAY if self.kind == "recording" else ""

    def read(self) -> str:
        return str(self.holder[self.key]).removeprefix(self.prefix)

    def write(self, reference: str) -> None:
        self.holder[self.key] = self.prefix + reference


class SpecFile(Generic[M]):
    """Reading one checks all that can be checked without a service, so a mistake pushes nothing."""

    def __init__(self, path: Path, shape: type[M]) -> None:
        self._shape = shape
        if suffix_of(path.name) in (*TABLES, ".jsonl"):
            message = f"holds cases; give a YAML file that names it, as in `test_set: {path.name}`"
            raise BadInputError.at(message, file=str(path))
        self._document = YamlFile(str(path), path.read_bytes())
        if not isinstance(self._document.value, dict):
            keys = " and ".join(f"`{name}`" for name, key in shape.model_fields.items() if key.is_required())
            raise BadInputError.at(f"must be a mapping with {keys}", file=str(path))
        self._paths = [
            (mention, upload)
            for mention in _mentions(self._document.value)
            if (upload := self._upload(mention, path.parent))
        ]
        # Only now, since steps may share their settings through a YAML alias.
        for mention, upload in self._paths:
            mention.write(upload.name)
        self._document.validate(self._shape)

    def push(self, client: Client) -> M:
        """The job, with each path replaced by the version that it was stored as."""
        references: dict[tuple[Kind, Path], str] = {}
        for mention, upload in self._paths:
            if (key := (upload.kind, upload.path)) not in references:
                version = self._apart_from_cases(upload).push(client)
                references[key] = str(version)
                tell(f"Pushed {upload.kind.replace('_', ' ')} {references[key]}", "dim")
                tell_notices(version, upload, tell)
            mention.write(references[key])
        return self._document.validate(self._shape)

    @contextmanager
    def locating_problems(self) -> Iterator[None]:
        """Give the service's complaints about the job their lines in this file."""
        try:
            yield
        except ServiceError as error:
            if error.status >= 500 or not error.problems:
                raise
            located = (self._document.problem(problem.message, problem.field) for problem in error.problems)
            raise BadInputError(*located) from None

    def _apart_from_cases(self, upload: Upload) -> Upload:
        """The files beside a pipeline enter its sandbox, and a table of cases may look like any other."""
        for _, cases in self._paths:
            if upload.kind == "pipeline" and cases.kind == "test_set" and cases.path.is_file():
                return upload.without(cases)
        return upload

    def _upload(self, mention: _Mention, folder: Path) -> Upload | None:
        written = mention.read()
        path = folder / written
        if written and os.path.lexists(path):
            return prepare(path, mention.kind)
        if not written or (_REFERENCE.fullmatch(written) and not written.endswith(SUFFIXES)):
            return None
        message = f"there is no file or folder {path} (a stored version is written name or name@3)"
        raise BadInputError(self._document.problem(message, mention.field))


class JobFile(SpecFile[JobSpec]):
    def __init__(self, path: Path) -> None:
        super().__init__(path, JobSpec)


def _mentions(job: dict[str, Any]) -> Iterator[_Mention]:
    if isinstance(scheduled := job.get("job"), dict):
        yield from (replace(mention, field=f"job.{mention.field}") for mention in _mentions(scheduled))
    kinds: tuple[Kind, ...] = ("test_set", "pipeline")
    for kind in kinds:
        if isinstance(job.get(kind), str):
            yield _Mention(kind, kind, job, kind)
    if isinstance(models := job.get("models"), dict):
        yield from _recordings("models", models, models)
    if isinstance(candidates := job.get("candidates"), dict):
        for step, listed in candidates.items():
            if isinstance(listed, list):
                yield from _recordings(f"candidates.{step}", listed, range(len(listed)))


def _recordings(field: str, models: Any, places: Iterable[str | int]) -> Iterator[_Mention]:
    for place in places:
        settings = models[place]
        holder, key = (settings, "model") if isinstance(settings, dict) else (models, place)
        model = settings.get("model") if isinstance(settings, dict) else settings
        if isinstance(model, str) and model.startswith(REPLAY):
            yield _Mention("recording", f"{field}.{place}", holder, key)
