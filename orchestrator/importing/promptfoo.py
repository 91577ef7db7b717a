"""promptfoo's tests, from its CSV files and its YAML or JSON configurations."""

import math
import re
from itertools import product
from typing import Any

from pydantic import Field

from orchestrator.errors import BadInputError
from orchestrator.importing.assertions import Assertion, add_assertion, from_cell
from orchestrator.importing.drafts import Draft, Foreign, LeftOutError, Record, Setting
from orchestrator.importing.headers import name_of
from orchestrator.importing.options import suffix_of
from orchestrator.importing.values import keep_metadata

_MOST_COMBINATIONS = 100
_FILE = "file://"
_TOLD_ELSEWHERE = {
    "prompts": "write each as a pipeline's step, in which a variable is {{ input.NAME }}",
    "providers": "a job names its models",
    "targets": "a job names its models",
}


class _Test(Foreign):
    description: str | None = None
    vars: Record | str = {}
    assertions: list[Assertion] = Field(default=[], alias="assert")
    metadata: Record = {}
    options: Record = {}
    threshold: float | None = None


def note_configuration(around: Record, setting: Setting) -> None:
    for key in around:
        if key not in ("defaultTest", "description", "$schema"):
            setting.drop(f"`{key}`: {_TOLD_ELSEWHERE.get(key, 'only the tests are read')}")


def from_row(row: dict[str, str]) -> Record:
    """The test that a row of a CSV file stands for."""
    test: Record = {"vars": {}, "assert": [], "metadata": {}, "options": {}}
    for header, cell in row.items():
        name = name_of(header)
        if not name.startswith("__"):
            test["vars"][name] = cell
        elif not cell.strip():
            continue
        elif name.startswith("__expected"):
            test["assert"].append(from_cell(cell.strip()))
        elif name.startswith("__metadata:") and name.endswith("[]"):
            values = (value.strip().replace("\\,", ",") for value in re.split(r"(?<!\\),", cell))
            test["metadata"][name.removeprefix("__metadata:")[:-2]] = [value for value in values if value]
        elif name.startswith("__metadata:") or name == "__metric":
            test["metadata"][name.removeprefix("__metadata:").removeprefix("__")] = cell
        else:
            (test["options"] if name in ("__prefix", "__suffix") else test)[name[2:]] = cell
    return test


def expand(record: Record, around: Record) -> list[Record]:
    """With the default test's parts, and once for each combination of the variables that are lists."""
    default = around.get("defaultTest") or {}
    if not isinstance(default, dict):
        raise BadInputError.at("is in another file; write it out here", field="defaultTest")
    shared, own = _Test.model_validate(default), _Test.model_validate(record)
    if isinstance(shared.vars, str) or isinstance(own.vars, str):
        raise LeftOutError("its variables are in another file")
    options = shared.options | own.options
    inherited = [] if options.pop("disableDefaultAsserts", False) else shared.assertions
    whole = options.pop("disableVarExpansion", False)
    variables = shared.vars | own.vars
    each = [
        value if not whole and isinstance(value, list) and value and isinstance(value[0], str) else [value]
        for value in variables.values()
    ]
    if math.prod(map(len, each)) > _MOST_COMBINATIONS:
        raise LeftOutError(f"its lists of variables make more than {_MOST_COMBINATIONS} tests")
    test = default | record | {"assert": inherited + own.assertions, "options": options}
    test["metadata"] = shared.metadata | own.metadata
    return [test | {"vars": dict(zip(variables, values, strict=True))} for values in product(*each)]


def read_test(draft: Draft, record: Record, setting: Setting) -> None:
    test = _Test.model_validate(record)
    if not test.vars or isinstance(test.vars, str):
        raise LeftOutError("it has no variables to be its input")
    variables = {name: _loaded(value, setting) for name, value in test.vars.items()}
    draft.case["input"] = variables
    keep_metadata(draft, test.metadata, description=test.description)
    if not {"transform", "postprocess", "transformVars"}.isdisjoint(test.options):
        raise LeftOutError("a transform, which is code, changes what its assertions see")
    draft.dropped += (f"`{key}`" for key in (*test.others, *test.options))
    if test.threshold is not None:
        draft.dropped.append(f"the threshold {test.threshold:g}: every assertion has to pass")
    for assertion in test.assertions:
        add_assertion(draft, assertion, variables, setting)


def _loaded(value: Any, setting: Setting) -> Any:
    if not (isinstance(value, str) and value.startswith(_FILE)):
        return value
    if suffix_of(value) not in (".txt", ".md", ".html", ".eml"):
        raise LeftOutError(f"the variable {value[:100]} is not a text file")
    try:
        return setting.inline(setting.locate(value.removeprefix(_FILE))).strip()
    except BadInputError as error:
        raise LeftOutError(str(error)) from None
