"""From the files of a pipeline to the pipeline as it is run."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, StrictBool, field_validator, model_validator

from orchestrator.documents import YamlFile, decode, unix_line_ends
from orchestrator.errors import BadInputError, choices
from orchestrator.json_schemas import Schema, misfit, read_schema
from orchestrator.pipelines.steps import RESERVED_NAMES, Checks, Kind, OnFail, Pipeline, Program, Step
from orchestrator.pipelines.templates import names_in_condition, names_in_template, not_earlier
from orchestrator.python_files import REFERENCE_PATTERN, require_function
from orchestrator.sandboxes.images import ImageName
from orchestrator.shapes import NAME_PATTERN, Input, Name
from orchestrator.testsets.hashes import files_digest, scheme_hash

PIPELINE = "pipeline.yaml"
MAX_STEPS = 50

_OF_ANY_STEP = {"name", "kind", "when", "of"}
_OF_A_MODEL = {"system", "system_file", "prompt", "prompt_file", "attachments"}
_KEYS: dict[Kind, set[str]] = {
    "prompt": _OF_A_MODEL | {"schema"},
    "agent": _OF_A_MODEL,
    "code": {"code", "arguments", "schema", "on_fail"},
    "checks": {"checks", "on_fail"},
    "program": {"command", "entrypoint", "env", "steps", "models", "tools", "schema", "database", "leaves"},
    "http": {"http", "prompt", "prompt_file", "attachments", "schema"},
}
_IMPLIED: dict[str, Kind] = {
    "code": "code",
    "checks": "checks",
    "command": "program",
    "entrypoint": "program",
    "http": "http",
}
_ENTRYPOINT = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SET_BY_US = re.compile(
    r"TRIALYARD_\w*|(AZURE_)?(OPENAI|ANTHROPIC)_(API_KEY|BASE_URL|API_BASE|API_URL|ENDPOINT)"
    r"|(?i:(HTTPS?|NO)_PROXY)|PATH|PYTHON(PATH|HOME|USERBASE)"
)


@dataclass(frozen=True)
class PipelineContent:
    name: str | None
    pipeline: Pipeline
    hash: str


def _check_inner_path(path: str) -> str:
    path = posixpath.normpath(path)
    if path.partition("/")[0] in ("", ".", "..") or not path.isprintable():
        raise ValueError("must be a file within the folder that the program starts in")
    return path


_InnerPath = Annotated[str, AfterValidator(_check_inner_path)]


class _WrittenStep(Input):
    name: Name
    kind: Kind = "prompt"
    when: str | None = None
    system: str | None = None
    system_file: str | None = None
    prompt: str | None = None
    prompt_file: str | None = None
    attachments: StrictBool | None = None
    schema_file: str | None = Field(default=None, alias="schema")
    code: str | None = None
    arguments: dict[str, JsonValue] | None = None
    checks: Checks | None = None
    of: Name | None = None
    on_fail: OnFail | None = None
    command: list[str] | None = None
    entrypoint: str | None = None
    env: dict[str, str] | None = Field(default=None, max_length=200)
    steps: list[Name] | None = Field(default=None, max_length=MAX_STEPS)
    models: dict[str, Name] | None = Field(default=None, max_length=MAX_STEPS)
    tools: Literal["environment", "own"] | None = None
    database: _InnerPath | None = None
    leaves: list[_InnerPath] | None = Field(default=None, max_length=100)
    http: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _tell_the_kind(cls, step: object) -> object:
        if not isinstance(step, dict):
            return step
        return {"kind": next((kind for key, kind in _IMPLIED.items() if key in step), "prompt")} | step

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if name in RESERVED_NAMES:
            raise ValueError(f"the step name {name!r} is reserved")
        return name

    @field_validator("when", mode="before")
    @classmethod
    def _read_a_constant(cls, when: object) -> object:
        return str(when).lower() if isinstance(when, bool) else when

    @field_validator("code")
    @classmethod
    def _check_code(cls, code: str | None) -> str | None:
        if code is not None and not re.fullmatch(REFERENCE_PATTERN, code := code.removeprefix("./")):
            raise ValueError("must name a file and a function in it, as in verify.py:check")
        return code

    @field_validator("command", mode="before")
    @classmethod
    def _read_command(cls, command: object) -> object:
        if not isinstance(command, list) or not command or not command[0]:
            raise ValueError("must list a program and its arguments, as in [python3, agent.py]")
        if any(isinstance(word, str) and "\0" in word for word in command):
            raise ValueError("cannot hold a NUL character")
        return command

    @field_validator("entrypoint")
    @classmethod
    def _check_entrypoint(cls, entrypoint: str | None) -> str | None:
        if entrypoint is None:
            return None
        entrypoint = entrypoint.removeprefix("./").replace(".py:", ":").replace("/", ".")
        if not _ENTRYPOINT.fullmatch(entrypoint):
            raise ValueError("must name a module and a function in it, as in agent:respond")
        return entrypoint

    @field_validator("env")
    @classmethod
    def _check_variables(cls, env: dict[str, str] | None) -> dict[str, str] | None:
        for name, value in (env or {}).items():
            if not _VARIABLE.fullmatch(name):
                raise ValueError(f"{name!r} is not the name of a variable")
            if _SET_BY_US.fullmatch(name):
                raise ValueError(f"{name} is set by the sandbox, so leave it out")
            if "\0" in value:
                raise ValueError(f"{name} cannot hold a NUL character")
        return env

    @field_validator("http", mode="before")
    @classmethod
    def _check_target(cls, target: object) -> object:
        if not (isinstance(target, str) and re.fullmatch(NAME_PATTERN, target)):
            raise ValueError("must be the name of a target in the operator's trialyard.toml, not a URL")
        return target

    @property
    def inner_steps(self) -> list[str]:
        named = dict.fromkeys([*(self.steps or ()), *(self.models or {}).values()])
        return [name for name in named if name != self.name]

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.model_dump(exclude_none=True).keys()
        for key in ("system", "prompt"):
            if {key, f"{key}_file"} <= given:
                raise ValueError(f"give `{key}` or `{key}_file`, not both")
        if foreign := sorted(given - _OF_ANY_STEP - _KEYS[self.kind]):
            raise ValueError(f"a step of kind {self.kind} takes no `{foreign[0]}`")
        if self.kind in ("code", "checks", "http") and self.kind not in given:
            raise ValueError(f"a step of kind {self.kind} needs `{self.kind}`")
        if self.kind == "program" and (self.command is None) == (self.entrypoint is None):
            raise ValueError("a program needs either `command` or `entrypoint`")
        if self.tools == "environment" and (self.database or self.leaves):
            raise ValueError("the end state is either what it leaves or what the environment's tools make")
        if reserved := sorted(RESERVED_NAMES.intersection(self.inner_steps)):
            raise ValueError(f"the step name {reserved[0]!r} is reserved")
        if self.checks and not (self.checks.required or self.checks.allowed or self.checks.quotes):
            raise ValueError("`checks` needs `required`, `allowed` or `quotes`")
        if self.kind == "code" and self.on_fail == "blank":
            raise ValueError("a function blanks fields itself, so its `on_fail` is report or reject")
        return self


class _WrittenPipeline(Input):
    name: Name | None = None
    steps: list[_WrittenStep]
    output: Name | None = None
    image: ImageName | None = None

    @field_validator("steps")
    @classmethod
    def _check_steps(cls, steps: list[_WrittenStep]) -> list[_WrittenStep]:
        if not 1 <= len(steps) <= MAX_STEPS:
            raise ValueError(f"a pipeline has from 1 to {MAX_STEPS} steps, and this has {len(steps)}")
        return steps


def read_pipeline(files: Mapping[str, bytes]) -> PipelineContent:
    """Raises BadInputError, naming the file and the line or the field."""
    path = find_pipeline_file(files)
    file = YamlFile(path, files[path])
    written = file.validate(_WrittenPipeline)
    others = {name: raw for name, raw in files.items() if name != path}
    names = [step.name for step in written.steps]
    steps = tuple(_StepReader(file, others, names, at).read(step) for at, step in enumerate(written.steps))
    conversing = [step for step in steps if step.converses]
    if len(conversing) > 1 and any(step.program and step.program.keeps_state for step in conversing):
        message = "a program with `database` or `leaves` must be the pipeline's only program or agent"
        raise BadInputError(file.problem(message, "steps"))
    taken = set(names)
    for at, step in enumerate(written.steps):
        if shared := sorted(taken.intersection(step.inner_steps)):
            raise BadInputError(file.problem(f"another step is named {shared[0]!r} too", f"steps.{at}"))
        taken.update(step.inner_steps)
    if written.output not in (None, *names):
        raise BadInputError(file.problem(not_earlier(str(written.output), names, names), "output"))
    content_hash = scheme_hash([written.model_dump(exclude_defaults=True), files_digest(others)])
    return PipelineContent(
        written.name, Pipeline(steps=steps, output=written.output, image=written.image), content_hash
    )


class _StepReader:
    def __init__(self, file: YamlFile, files: Mapping[str, bytes], names: list[str], position: int) -> None:
        self._file = file
        self._files = files
        self._names = names
        self._earlier = names[:position]
        self._used: set[str] = set()

    def read(self, step: _WrittenStep) -> Step:
        if step.name in self._earlier:
            raise self._refusal(f"an earlier step is named {step.name!r} too", "name")
        if step.of not in (None, *self._earlier):
            raise self._refusal(not_earlier(str(step.of), self._earlier, self._names), "of")
        if step.checks and not self._earlier:
            raise self._refusal("there is no earlier step whose output it could check", "checks")
        if step.when is not None:
            with self._at("when"):
                names_in_condition(step.when, self._earlier, self._names)
        if step.code is not None:
            with self._at("code"):
                require_function(
                    self._files, step.code, ("input", "steps", "output", "form", *(step.arguments or ()))
                )
        system = self._template("system", step.system, step.system_file)
        prompt = self._template("prompt", step.prompt, step.prompt_file)
        if prompt is not None and not prompt.strip():
            raise self._refusal("is empty", "prompt_file" if step.prompt_file else "prompt")
        # A prompt that names nothing at all can only be about the attachments.
        reads_the_case = prompt is None or "input" in self._used or not self._used
        return Step(
            name=step.name,
            kind=step.kind,
            when=step.when,
            system=system,
            prompt=prompt,
            attachments=reads_the_case if step.attachments is None else step.attachments,
            output_schema=None if step.schema_file is None else self._schema(step.schema_file),
            code=step.code,
            arguments=step.arguments or {},
            checks=step.checks,
            program=self._program(step) if step.kind == "program" else None,
            http=step.http,
            of=step.of,
            on_fail=step.on_fail or "report",
        )

    def _program(self, step: _WrittenStep) -> Program:
        match step.command:
            case ["python" | "python3", script, *_] if script.endswith(".py") and script[0] not in "/-":
                self._path(script, "command")
        return Program(
            command=tuple(step.command or ()),
            entrypoint=step.entrypoint,
            env=step.env or {},
            steps=tuple(step.inner_steps),
            models=step.models or {},
            own_tools=step.tools == "own" or bool(step.database or step.leaves),
            database=step.database,
            leaves=tuple(step.leaves or ()),
        )

    def _template(self, key: str, text: str | None, name: str | None) -> str | None:
        path = None
        if name is not None:
            path = self._path(name, f"{key}_file")
            text = decode(path, self._files[path])
        if text is None:
            return None
        text = unix_line_ends(text)
        with self._at(key):
            self._used |= names_in_template(text, self._earlier, self._names, path)
        return text

    def _schema(self, name: str) -> Schema:
        path = self._path(name, "schema")
        schema = read_schema(path, self._files[path])
        try:
            with suppress(TimeoutError):
                misfit(None, schema)
        except ValueError as error:
            raise BadInputError.at(str(error), file=path) from None
        return schema

    def _path(self, name: str, key: str) -> str:
        if (path := posixpath.normpath(name)) not in self._files:
            raise self._refusal(
                f"{name!r} is not among the pipeline's files; {choices(name, self._files)}", key
            )
        return path

    @contextmanager
    def _at(self, key: str) -> Iterator[None]:
        """Lays a problem that names no file to this key of the step."""
        try:
            yield
        except BadInputError as error:
            problem = error.problems[0]
            if problem.file:
                raise
            within = f" (line {problem.line} of the template)" if (problem.line or 1) > 1 else ""
            raise self._refusal(problem.message + within, key) from None

    def _refusal(self, message: str, key: str) -> BadInputError:
        return BadInputError(self._file.problem(message, f"steps.{len(self._earlier)}.{key}"))


def find_pipeline_file(files: Mapping[str, bytes]) -> str:
    if PIPELINE in files:
        return PIPELINE
    found = [path for path in files if "/" not in path and path.lower().endswith((".yaml", ".yml"))]
    if len(found) != 1:
        raise BadInputError.at(f"a pipeline is one .yaml file, or a folder with {PIPELINE} at its top")
    return found[0]
