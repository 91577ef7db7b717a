"""From the files of a pipeline to the pipeline as it is run."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from pydantic import Field, JsonValue, field_validator, model_validator
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from orchestrator.documents import YamlFile, decode, read_json, unix_line_ends
from orchestrator.errors import BadInputError, choices
from orchestrator.pipelines.steps import RESERVED_NAMES, Pipeline, Step
from orchestrator.shapes import Input, Name
from orchestrator.testsets.hashes import files_digest, scheme_hash

PIPELINE = "pipeline.yaml"


@dataclass(frozen=True)
class PipelineContent:
    name: str | None
    pipeline: Pipeline
    hash: str


class _WrittenStep(Input):
    name: Name
    kind: Literal["prompt", "agent"] = "prompt"
    system: str | None = None
    system_file: str | None = None
    schema_file: str | None = Field(default=None, alias="schema")

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if name in RESERVED_NAMES:
            raise ValueError(f"the step name {name!r} is reserved")
        return name

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.system is not None and self.system_file is not None:
            raise ValueError("give `system` or `system_file`, not both")
        if self.schema_file is not None and self.kind != "prompt":
            raise ValueError("only a prompt step takes a `schema`")
        return self


class _WrittenPipeline(Input):
    name: Name | None = None
    steps: list[_WrittenStep]

    @field_validator("steps")
    @classmethod
    def _check_steps(cls, steps: list[_WrittenStep]) -> list[_WrittenStep]:
        if len(steps) != 1:
            raise ValueError(f"a pipeline has exactly one step, and this has {len(steps)}")
        return steps


def read_pipeline(files: Mapping[str, bytes]) -> PipelineContent:
    """Raises BadInputError, naming the file and the line or the field."""
    path = _find_pipeline_file(files)
    file = YamlFile(path, files[path])
    written = file.validate(_WrittenPipeline)

    def named(name: str, field: str) -> tuple[str, bytes]:
        if (plain := posixpath.normpath(name)) not in files:
            message = f"{name!r} is not among the pipeline's files; {choices(name, files.keys() - {path})}"
            raise BadInputError(file.problem(message, field))
        return plain, files[plain]

    steps = []
    for index, step in enumerate(written.steps):
        system, schema = step.system, None
        if step.system_file is not None:
            system = unix_line_ends(decode(*named(step.system_file, f"steps.{index}.system_file")))
        if step.schema_file is not None:
            schema = _read_schema(*named(step.schema_file, f"steps.{index}.schema"))
        steps.append(Step(name=step.name, kind=step.kind, system=system, output_schema=schema))

    others = {name: raw for name, raw in files.items() if name != path}
    content_hash = scheme_hash([written.model_dump(exclude_defaults=True), files_digest(others)])
    return PipelineContent(name=written.name, pipeline=Pipeline(steps=tuple(steps)), hash=content_hash)


def _find_pipeline_file(files: Mapping[str, bytes]) -> str:
    if PIPELINE in files:
        return PIPELINE
    found = [path for path in files if "/" not in path and path.lower().endswith((".yaml", ".yml"))]
    if len(found) != 1:
        raise BadInputError.at(f"a pipeline is one .yaml file, or a folder with {PIPELINE} at its top")
    return found[0]


def _read_schema(path: str, raw: bytes) -> dict[str, JsonValue]:
    schema = read_json(path, raw)
    if not isinstance(schema, dict):
        raise BadInputError.at("a schema must be a JSON object", file=path, line=1)
    if not isinstance(schema.get("$schema", ""), str):
        raise BadInputError.at("must be text", file=path, field="$schema")
    try:
        validator_for(schema, default=Draft202012Validator).check_schema(schema)
        _check_references(path, Resource.from_contents(schema, default_specification=DRAFT202012))
    except SchemaError as error:
        field = ".".join(map(str, error.absolute_path)) or None
        raise BadInputError.at(
            f"not valid JSON Schema: {error.message[:300]}", file=path, field=field
        ) from None
    except (RecursionError, OverflowError, ValueError) as error:
        # What a schema nested too deeply, a pattern such as a{9999999999} and a malformed URI raise.
        raise BadInputError.at(f"not a usable JSON Schema: {error}", file=path) from None
    return schema


def _check_references(path: str, root: Resource[JsonValue]) -> None:
    """Nothing is ever fetched, so a reference must lead to a part of the same file."""
    pending = [(root, Registry[JsonValue]().resolver_with_root(root))]
    while pending:
        resource, resolver = pending.pop()
        reference = resource.contents.get("$ref") if isinstance(resource.contents, dict) else None
        try:
            if reference is not None:
                resolver.lookup(str(reference))
        except (Unresolvable, TypeError):
            message = f"{reference!r} does not lead to a part of this file"
            raise BadInputError.at(message, file=path, field="$ref") from None
        pending.extend((inner, resolver.in_subresource(inner)) for inner in resource.subresources())
