"""Telling what kind of file holds the cases, and handing each row to that kind's reader."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import Any

from pydantic import ValidationError

from orchestrator.errors import BadInputError, Problem, choices, problems_of
from orchestrator.importing import cells, columns, datasets, promptfoo, pydantic_evals, tau
from orchestrator.importing.delimited import read_delimited
from orchestrator.importing.drafts import Draft, LeftOutError, Record, Setting
from orchestrator.importing.headers import Target, name_of, targets_of
from orchestrator.importing.options import SUFFIXES, TABLES, Format, suffix_of
from orchestrator.importing.records import Records, read_records
from orchestrator.importing.sheets import Table
from orchestrator.testsets.cases import Case

Reader = Callable[[Draft, Record, Setting], None]

_RECORDS_LOOKED_AT = 20
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_ZIP = b"PK\x03\x04"
_READERS: dict[Format, Reader] = {
    "inspect": datasets.inspect,
    "openai-evals": datasets.openai_evals,
    "langfuse": datasets.langfuse,
    "langsmith": datasets.langsmith,
    "tau-bench": tau.tau_bench,
    "tau2-bench": tau.tau2_bench,
    "promptfoo": promptfoo.read_test,
}
_SIGNS: tuple[tuple[Format, set[str]], ...] = (
    ("tau2-bench", {"user_scenario"}),
    ("tau-bench", {"instruction", "actions"}),
    ("tau-bench", {"task_id", "info", "traj"}),
    ("promptfoo", {"vars"}),
    ("promptfoo", {"assert"}),
    ("pydantic-evals", {"inputs", "expected_output"}),
    ("pydantic-evals", {"inputs", "evaluators"}),
    ("langsmith", {"inputs", "outputs"}),
    ("langfuse", {"input", "expectedOutput"}),
    ("langfuse", {"input", "expected_output", "status"}),
    ("openai-evals", {"input", "ideal"}),
    ("inspect", {"input", "target"}),
)


def read_drafts(raw: bytes, setting: Setting, *, count_first: bool = True) -> Iterator[Draft]:
    """Raises BadInputError for a fault of the whole file. A row's own faults are in its draft."""
    suffix = suffix_of(setting.path)
    if raw.startswith(_OLD_OFFICE):
        raise setting.error("is an old .xls workbook, or has a password; save it as XLSX or CSV, with none")
    if raw.startswith(_ZIP) or suffix in (".xlsx", ".xlsm"):
        # The library takes a third of a second to load, which no other command should pay.
        from orchestrator.importing.workbooks import read_workbook

        return _from_table(read_workbook(raw, setting), setting)
    if suffix in (*TABLES, ".txt", ".tab"):
        table = read_delimited(raw, setting)
        if count_first:
            _refuse_too_many(table.lines, setting)
        return _from_table(table, setting)
    if suffix not in SUFFIXES:
        raise setting.error(f"the name of a file of cases ends in one of {', '.join(SUFFIXES)}")
    return _from_records(read_records(raw, setting), setting, count_first=count_first)


def _refuse_too_many(lines: Iterable[int], setting: Setting) -> None:
    excess = None
    # Damage is reported when the reading reaches it, together with the faults of the rows above.
    with suppress(BadInputError):
        excess = next(islice(lines, setting.most_cases, None), None)
    if excess is not None:
        raise setting.too_many(excess)


def _from_table(table: Table, setting: Setting) -> Iterator[Draft]:
    kind = setting.options.format or _table_format(table.headers, setting)
    read: Reader
    if kind == "promptfoo":
        read = _promptfoo_row
    elif kind in _READERS:
        read = partial(_json_cells, _READERS[kind])
    else:
        targets = targets_of(table.headers, setting, table.line, typed=True)
        read = partial(columns.fill, targets=targets, typed=True)
    for line, row in table.rows:
        yield _drafted(line, row, read, setting)


def _table_format(headers: list[str], setting: Setting) -> Format:
    names = set(map(name_of, headers))
    if setting.options.columns:
        return "columns"
    if any(name.startswith("__expected") for name in names):
        return "promptfoo"
    if {"input", "expectedOutput"} <= names:
        return "langfuse"
    if {"input", "target", "choices"} <= names:
        return "inspect"
    return "langsmith" if {"inputs", "outputs"} <= names else "columns"


def _promptfoo_row(draft: Draft, row: Record, setting: Setting) -> None:
    promptfoo.read_test(draft, promptfoo.from_row(row), setting)


def _json_cells(read: Reader, draft: Draft, row: Record, setting: Setting) -> None:
    read(draft, {name_of(header): cells.structure(cell) for header, cell in row.items() if cell}, setting)


def _from_records(records: Records, setting: Setting, *, count_first: bool) -> Iterator[Draft]:
    head = list(islice(records.items, _RECORDS_LOOKED_AT))
    items: Iterator[tuple[int, Any]] = chain(head, records.items)
    samples = [record for _, record in head if isinstance(record, dict)]
    kind = setting.options.format or _record_format(samples, records, setting)
    many_to_a_case = kind == "tau-bench" and any("task_id" in sample for sample in samples)
    if count_first and not many_to_a_case:
        _refuse_too_many(records.lines, setting)
    if kind == "promptfoo":
        promptfoo.note_configuration(records.around, setting)
        return _promptfoo_tests(items, records.around, setting)
    for key, value in records.around.items():
        if value and key not in ("$schema", "name", *(["evaluators"] if kind == "pydantic-evals" else [])):
            setting.drop(f"`{key}`: only `{records.key}` is read")
    if kind == "tau-bench":
        items = _tasks_of_runs(items, setting)
    read = _record_reader(kind, samples, records.around, setting)
    return (_drafted(line, record, read, setting) for line, record in items)


def _record_format(samples: list[Record], records: Records, setting: Setting) -> Format:
    keys = {key for sample in samples for key in sample}
    if setting.options.columns:
        flat = {key for sample in samples for key in _flattened(sample, setting)}
        for name in setting.options.columns:
            if samples and name_of(name) not in map(name_of, flat):
                raise setting.error(f"the first records have no key {name!r}; {choices(name, flat)}")
        return "columns"
    if any(isinstance(sample.get("expected"), dict) for sample in samples):
        return "trialyard"
    if records.key == "cases" and "inputs" in keys and "outputs" not in keys:
        return "pydantic-evals"
    if "defaultTest" in records.around or "prompts" in records.around:
        return "promptfoo"
    usual: Format = "trialyard" if keys <= Case.model_fields.keys() - {"expected"} else "columns"
    return next((kind for kind, signs in _SIGNS if signs <= keys), usual)


def _record_reader(kind: Format, samples: list[Record], around: Record, setting: Setting) -> Reader:
    known: dict[tuple[str, ...], dict[str, Target]] = {}
    # Read by its own keys alone, a record with no answer would have its other keys taken for fields.
    usual = dict.fromkeys(key for sample in samples for key in _flattened(sample, setting))

    def flat(draft: Draft, record: Record, _: Setting) -> None:
        record = _flattened(record, setting)
        if (keys := tuple(record)) not in known:
            targets = targets_of([*(usual | record)], setting, draft.line, typed=False)
            known[keys] = {key: targets[key] for key in keys}
        columns.fill(draft, record, setting, targets=known[keys], typed=False)

    def native(draft: Draft, record: Record, _: Setting) -> None:
        draft.case, draft.native = record, True

    def dataset_case(draft: Draft, record: Record, _: Setting) -> None:
        pydantic_evals.read_case(draft, record, around, setting)

    own: dict[Format, Reader] = {"columns": flat, "trialyard": native, "pydantic-evals": dataset_case}
    return (own | _READERS)[kind]


def _flattened(record: Record, setting: Setting) -> Record:
    """With the objects opened that a mapping such as `inputs.question` reaches into."""
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict) and any(name.startswith(f"{key}.") for name in setting.options.columns):
            flat |= _flattened({f"{key}.{inner}": item for inner, item in value.items()}, setting)
        else:
            flat[key] = value
    return flat


def _promptfoo_tests(items: Iterator[tuple[int, Any]], around: Record, setting: Setting) -> Iterator[Draft]:
    for line, record in items:
        if not isinstance(record, dict):
            elsewhere = Draft(line, left_out=f"the tests in {str(record)[:100]} are pushed on their own")
            yield (
                elsewhere if isinstance(record, str) else _drafted(line, record, promptfoo.read_test, setting)
            )
            continue
        tests: list[Record] = []
        with _accounting(failed := Draft(line), setting):
            tests = promptfoo.expand(record, around)
        yield from [_drafted(line, test, promptfoo.read_test, setting) for test in tests] or [failed]


def _tasks_of_runs(items: Iterator[tuple[int, Any]], setting: Setting) -> Iterator[tuple[int, Any]]:
    """A file of τ-bench's results has each task once for every run of it."""
    seen = set()
    for line, record in items:
        match record:
            case {"task_id": int(number) | str(number), "info": {"task": dict(task)}}:
                setting.assume("this is a file of runs: each task is read once, and the runs are not", line)
                if number not in seen:
                    seen.add(number)
                    yield line, task | {"id": number}
            case {"traj": _}:
                setting.drop("a run that does not hold its task", line)
            case _:
                yield line, record


def _drafted(line: int, record: Any, read: Reader, setting: Setting) -> Draft:
    draft = Draft(line)
    with _accounting(draft, setting):
        if isinstance(record, Problem):
            raise BadInputError(record)
        if not isinstance(record, dict):
            raise BadInputError.at("must be an object")
        read(draft, record, setting)
    return draft


@contextmanager
def _accounting(draft: Draft, setting: Setting) -> Iterator[None]:
    """Whatever goes wrong with a row is noted in its draft, so that the next row is still read."""
    try:
        yield
    except LeftOutError as error:
        draft.left_out = str(error)
    except ValidationError as error:
        draft.problems = tuple(problems_of(error, file=setting.path, line=draft.line))
    except BadInputError as error:
        place = {"file": setting.path, "line": draft.line}
        draft.problems = tuple(one if one.file else one.model_copy(update=place) for one in error.problems)
