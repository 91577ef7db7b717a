"""What a push works out about a test set's cases, beyond reading them."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from pydantic import JsonValue

from orchestrator import json_schemas
from orchestrator.errors import BadInputError, Problem, choices
from orchestrator.grading.fields.form import Form, complaints, infer_form
from orchestrator.grading.fields.kinds import FieldType
from orchestrator.grading.fields.verdicts import doubts
from orchestrator.grading.source import source_of
from orchestrator.grading.wording import says
from orchestrator.pipelines.steps import EMBEDDINGS, JUDGE
from orchestrator.python_files import require_function
from orchestrator.shapes import Value
from orchestrator.testsets.attachments import ATTACHMENT_PATHS, Attached, Inspector
from orchestrator.testsets.cases import Case, Expected, Manifest
from orchestrator.testsets.graders import Function, GraderSpec, JsonSchema, Judge, Similarity
from orchestrator.testsets.hashes import files_digest, input_digest, scheme_hash
from orchestrator.testsets.reading import HEALTH
from orchestrator.text import digest, dump_json
from orchestrator.versions.views import Notice

MANIFEST = "test-set.yaml"

_OFFERED_TO_A_GRADER = ("output", "form", "input", "expected", "metadata", "steps", "turns")
_CASES_SAMPLED = 200
_MOSTLY = 0.75


class GradingNeeds(Value):
    """What grading any of a test set's cases may take."""

    form: Form = Form()
    schemas: dict[str, json_schemas.Schema] = {}
    """By path."""
    models: list[str] = []
    """`judge`, `embeddings`, both or neither."""
    steps: list[str] = []
    """The steps of which something is expected."""


@dataclass(frozen=True, slots=True)
class Examined:
    attached: Attached
    input_hash: str
    """Of all that the pipeline and the customer see."""
    grading_hash: str
    """Of all that decides the grade of a given record."""
    notices: list[Notice]


class Examiner:
    def __init__(
        self,
        manifest: Manifest,
        files: Mapping[str, bytes],
        world_hash: str | None,
        cases: Iterable[Case],
    ) -> None:
        """Reads `cases` more than once. Raises BadInputError for a fault of the manifest's graders."""
        self._manifest = manifest
        self._files = files
        self._world_hash = world_hash
        self._inspector = Inspector(files)
        self._schemas: dict[str, json_schemas.Schema] = {}
        self._checked: set[str] = set()
        self.functions: set[str] = set()
        """The team's own graders among what has been examined."""
        self._models: set[str] = set()
        self._steps: set[str] = set()
        forms = (fields for case in cases for _, fields in case.expected.forms())
        self._form = infer_form(manifest.fields, manifest.date_order, forms)
        self._form = self._without_false_choices(islice(cases, _CASES_SAMPLED))
        if problems := list(self._grader_problems(manifest.grading.graders, "grading.graders")):
            raise BadInputError(*(_placed(problem, MANIFEST, None) for problem in problems))

    def examine(self, case: Case, file: str, line: int | None) -> Examined:
        """Raises BadInputError."""
        problems = list(self._problems(case.expected))
        attached = Attached()
        try:
            attached = self._inspector.attached(case.attachments) if case.attachments else attached
        except BadInputError as error:
            problems += (Problem(message=str(problem), field="attachments") for problem in error.problems)
        if problems:
            raise BadInputError(*(_placed(problem, file, line) for problem in problems))
        notices = list(self._unsupported(case, attached, file, line))
        return Examined(attached, self._input_hash(case, attached), self._grading_hash(case), notices)

    def needs(self) -> GradingNeeds:
        """Once every case has been examined."""
        return GradingNeeds(
            form=self._form, schemas=self._schemas, models=sorted(self._models), steps=sorted(self._steps)
        )

    def _without_false_choices(self, sample: Iterable[Case]) -> Form:
        """Cities repeat as labels do, but are taken from the input. As a choice, none could be invented."""
        inferred = {name for name, kind in self._form.fields.items() if kind.type == "choice"}
        inferred -= self._manifest.fields.keys()
        quoted: dict[str, list[bool]] = defaultdict(list)
        for case in sample if inferred else ():
            text = source_of(case, Attached()).text
            for name, value in (item for _, fields in case.expected.forms() for item in fields.items()):
                if name in inferred and isinstance(value, str):
                    quoted[name].append(says(text, value))
        plain = {
            name: FieldType(type="text") for name, seen in quoted.items() if sum(seen) >= _MOSTLY * len(seen)
        }
        return self._form.model_copy(update={"fields": self._form.fields | plain})

    @cached_property
    def _code_hash(self) -> str:
        """Of every file that a team's own grader can read, but for the manifest."""
        given = (
            path for path in self._files if path != MANIFEST and not re.search(ATTACHMENT_PATHS, path.lower())
        )
        return files_digest({path: self._files[path] for path in given})

    def _problems(self, expected: Expected) -> Iterator[Problem]:
        self._steps.update(expected.steps)
        for step, fields in expected.forms():
            for message, name in complaints(fields, self._form):
                yield Problem(message=message, field=f"{_place(step)}.fields.{name}")
        yield from self._grader_problems(expected.graders, "expected.graders")
        for step, wanted in expected.steps.items():
            yield from self._grader_problems(wanted.graders, f"{_place(step)}.graders")

    def _grader_problems(self, graders: Iterable[GraderSpec], where: str) -> Iterator[Problem]:
        for index, grader in enumerate(graders):
            if grader.step:
                self._steps.add(grader.step)
            try:
                self._provide_for(grader)
            except BadInputError as error:
                for problem in error.problems:
                    here = Problem(message=str(problem), field=f"{where}.{index}")
                    yield problem if problem.file else here

    def _provide_for(self, grader: GraderSpec) -> None:
        match grader:
            case Judge():
                self._models.add(JUDGE)
            case Similarity(method="embeddings"):
                self._models.add(EMBEDDINGS)
            case Function() if (key := digest([grader.function, *grader.arguments])) not in self._checked:
                require_function(self._files, grader.function, (*_OFFERED_TO_A_GRADER, *grader.arguments))
                self._checked.add(key)
                self.functions.add(grader.function)
            case JsonSchema(json_schema=str(path)) if path not in self._schemas:
                if path not in self._files:
                    raise BadInputError.at(f"there is no file {path!r}; {choices(path, self._files)}")
                self._schemas[path] = _gradable(json_schemas.read_schema(path, self._files[path]))
            case JsonSchema(json_schema=dict(schema)) if (key := digest(schema)) not in self._checked:
                json_schemas.check_schema(schema)
                _gradable(schema)
                self._checked.add(key)

    def _unsupported(self, case: Case, attached: Attached, file: str, line: int | None) -> Iterator[Notice]:
        for step, fields in case.expected.forms():
            for name, value, reason in doubts(fields, source_of(case, attached), self._form):
                message = (
                    f"the input does not support {dump_json(value)[:100]}, "
                    "so it counts as uncertain until it is marked as derived"
                ) + (f" ({reason})" if reason else "")
                field = f"{_place(step)}.fields.{name}"
                yield Notice(
                    kind="unsupported", message=message, case_id=case.id, field=field, file=file, line=line
                )

    def _input_hash(self, case: Case, attached: Attached) -> str:
        endings: list[JsonValue] = [*sorted(set(self._manifest.environment.ends_conversation))]
        files = (file.hash for file in attached.files)
        setup: list[JsonValue] = [edit.model_dump(mode="json") for edit in case.setup]
        return scheme_hash([input_digest(case), case.customer, self._world_hash, endings, *files, *setup])

    def _grading_hash(self, case: Case) -> str:
        expected = case.expected.plus(self._manifest.grading)
        parts: list[JsonValue] = [
            expected.model_dump(mode="json", exclude_defaults=True),
            [*sorted(set(self._manifest.environment.handoff_tools))],
        ]
        if names := {name for _, fields in expected.forms() for name in fields}:
            parts.append(self._form.only(names).model_dump(mode="json", exclude_defaults=True))
        if expected.healthy:
            parts.append(hashlib.sha256(self._files[HEALTH]).hexdigest())
        if case.source_text:
            parts.append(case.source_text)
        for grader in expected.all_graders():
            if isinstance(grader, Function):
                parts += [self._code_hash, case.metadata]
            elif isinstance(grader, JsonSchema) and isinstance(grader.json_schema, str):
                parts.append(hashlib.sha256(self._files[grader.json_schema]).hexdigest())
        return scheme_hash(parts)


def _gradable(schema: json_schemas.Schema) -> json_schemas.Schema:
    try:
        json_schemas.misfit(None, schema)
    except (ValueError, TimeoutError) as error:
        raise BadInputError.at(str(error) or "the schema takes too long") from None
    return schema


def _place(step: str | None) -> str:
    return "expected" if step is None else f"expected.steps.{step}"


def _placed(problem: Problem, file: str, line: int | None) -> Problem:
    return problem if problem.file else problem.model_copy(update={"file": file, "line": line})
