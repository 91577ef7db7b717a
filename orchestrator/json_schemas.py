"""Users' JSON Schemas. Nothing is ever fetched, and validating is bounded in time."""

import time
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.validators import extend, validator_for
from pydantic import JsonValue
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from orchestrator import patterns
from orchestrator.documents import read_json
from orchestrator.errors import BadInputError
from orchestrator.text import digest

Schema = dict[str, JsonValue]

_DATA_KEYWORDS = ("const", "default", "enum", "examples")
_NAMING_KEYWORDS = ("$defs", "definitions", "properties", "patternProperties", "dependentSchemas")


def read_schema(path: str, raw: bytes) -> Schema:
    schema = read_json(path, raw)
    if not isinstance(schema, dict):
        raise BadInputError.at("a schema must be a JSON object", file=path, line=1)
    check_schema(schema, path)
    return schema


def check_schema(schema: Schema, path: str | None = None) -> None:
    """Raises BadInputError."""
    if not isinstance(schema.get("$schema", ""), str):
        raise BadInputError.at("must be text", file=path, field="$schema")
    try:
        validator_for(schema, default=Draft202012Validator).check_schema(schema)
        _check_references(path, Resource.from_contents(schema, default_specification=DRAFT202012))
    except SchemaError as error:
        field = ".".join(map(str, error.absolute_path)) or None
        message = f"not valid JSON Schema: {error.message[:300]}"
        raise BadInputError.at(message, file=path, field=field) from None
    except (RecursionError, OverflowError, ValueError) as error:
        # What a schema nested too deeply, a pattern such as a{9999999999} and a malformed URI raise.
        raise BadInputError.at(f"not a usable JSON Schema: {error}", file=path) from None


def misfit(value: JsonValue, schema: Schema, seconds: float = patterns.SECONDS) -> str | None:
    """One way in which the value does not fit. Raises TimeoutError, and ValueError for an unusable schema."""
    deadline = time.thread_time() + seconds
    base = validator_for(schema, default=Draft202012Validator)

    def matches(pattern: str, text: str) -> bool:
        return patterns.occurs(patterns.check_pattern(pattern), text, deadline - time.thread_time())

    def pattern(_: Any, pattern: str, instance: Any, __: Any) -> Iterator[ValidationError]:
        if isinstance(instance, str) and not matches(pattern, instance):
            yield ValidationError(f"{instance[:100]!r} does not match {pattern!r}")

    def unique(_: Any, wanted: bool, instance: Any, __: Any) -> Iterator[ValidationError]:
        if wanted and isinstance(instance, list) and len(set(map(digest, instance))) < len(instance):
            yield ValidationError("has an item twice")

    def multiple(_: Any, unit: float, instance: Any, __: Any) -> Iterator[ValidationError]:
        # In binary, 19.99 is no multiple of 0.01.
        if type(instance) in (int, float) and Fraction(str(instance)) % Fraction(str(unit)):
            yield ValidationError(f"is not a multiple of {unit}")

    def timed(keyword: Any) -> Any:
        def check(validator: Any, argument: Any, instance: Any, part: Any) -> Any:
            if time.thread_time() > deadline:
                raise TimeoutError
            return keyword(validator, argument, instance, part)

        return check

    keywords = {**base.VALIDATORS, "pattern": pattern, "uniqueItems": unique, "multipleOf": multiple}
    bounded = extend(base, {name: timed(keyword) for name, keyword in keywords.items()})  # type: ignore[no-untyped-call]
    try:
        error = next(bounded(_boundable(schema), registry=Registry()).iter_errors(value), None)
    except (RecursionError, Unresolvable):
        raise ValueError("the schema refers to itself without end, or to nothing") from None
    return error and f"at /{'/'.join(map(str, error.absolute_path))}: {error.message[:300]}"


def _boundable(part: Any, *, named: bool = False) -> Any:
    """Without `$schema`, at which the library would change to a validator that has no time limit."""
    if isinstance(part, list):
        return [_boundable(item) for item in part]
    if not isinstance(part, dict):
        return part
    if named:
        return {name: _boundable(item) for name, item in part.items()}
    if "patternProperties" in part:
        # Three keywords run these with the standard library's engine, which cannot be stopped.
        raise ValueError("patternProperties cannot be graded; use propertyNames with a pattern")
    return {
        name: item if name in _DATA_KEYWORDS else _boundable(item, named=name in _NAMING_KEYWORDS)
        for name, item in part.items()
        if name != "$schema"
    }


def _check_references(path: str | None, root: Resource[JsonValue]) -> None:
    """A reference must lead to a part of the same file."""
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
