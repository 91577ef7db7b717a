"""From the files of a pipeline to the pipeline as it is run."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from orchestrator.documents import YamlFile, decode, unix_line_ends
from orchestrator.errors import BadInputError, choices
from orchestrator.json_schemas import read_schema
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
            schema = read_schema(*named(step.schema_file, f"steps.{index}.schema"))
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
