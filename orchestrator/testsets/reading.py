"""From the files of a test set to its checked content, or to everything that is wrong with them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from pydantic import ValidationError

from orchestrator.calls.messages import Tool
from orchestrator.documents import YamlFile, decode, parse_json, read_json, text_lines
from orchestrator.errors import MAX_PROBLEMS, BadInputError, Problem, TooLargeError, choices, problems_of
from orchestrator.grading.states import State, UnappliableError, after, stated_changes
from orchestrator.testsets.cases import Case, Expected, Manifest, Rules
from orchestrator.testsets.hashes import files_digest, scheme_hash, version_hash
from orchestrator.testsets.pointers import find, keys_of

MAX_CASES = 100_000
MAX_CASES_WITH_ENVIRONMENT = 10_000
MAX_CASE_BYTES = 1_000_000
MAX_TAGS = 500

CASES = "cases.jsonl"
MANIFEST = "test-set.yaml"
ENVIRONMENT = "environment/"
TOOLS = ENVIRONMENT + "tools.py"
STATE = ENVIRONMENT + "state.json"
POLICY = ENVIRONMENT + "policy.md"
SCHEMAS = ENVIRONMENT + "tools.json"

_MISNAMED = {
    **{stem + end: MANIFEST for stem in ("test-set", "test_set", "testset") for end in (".yaml", ".yml")},
    **{path: path for path in (TOOLS, STATE, POLICY, SCHEMAS)},
    "tools.py": TOOLS,
}
"""Near misses, in lower case. Passed over in silence, they would leave a job without its rules or tools."""
_WITHOUT_ENVIRONMENT = frozenset({"answer", "reply_contains", "fields", "steps", "graders"})
_NEEDS_ENVIRONMENT = f"needs an environment, and there is no {TOOLS}"

_Complaint = tuple[str, str]
"""A message and its field."""


@dataclass(frozen=True)
class TestSetContent:
    manifest: Manifest
    cases: list[Case]
    cases_file: str
    lines: list[int]
    """The line of each case."""
    files: dict[str, bytes]
    """All but the cases file. The policy, the state and the schemas are in UTF-8 with no byte-order mark."""
    has_environment: bool
    environment_hash: str | None
    hash: str
    start: State = field(default_factory=dict, repr=False)
    """The parsed starting state."""


def read_test_set(files: Mapping[str, bytes]) -> TestSetContent:
    """Raises BadInputError with the first problems that it finds."""
    cases_file = _find_cases_file(files)
    others = {path: raw for path, raw in sorted(files.items()) if path != cases_file}
    problems = list(_layout_problems(others))
    has_environment = any(path.startswith(ENVIRONMENT) for path in others)

    manifest = None
    with _collecting(problems):
        manifest = _read_manifest(others.get(MANIFEST, b""), has_environment=has_environment)
    start: State = {}
    with _collecting(problems):
        start = _read_environment(others)
    reader = _CaseReader(cases_file, manifest, has_environment)
    with _collecting(problems):
        problems.extend(islice(reader.read(files[cases_file]), MAX_PROBLEMS))
    if problems or manifest is None:
        raise BadInputError(*problems[:MAX_PROBLEMS])

    others |= {
        path: decode(path, others[path]).encode() for path in (POLICY, STATE, SCHEMAS) if path in others
    }
    environment = {path: raw for path, raw in others.items() if path.startswith(ENVIRONMENT)}
    return TestSetContent(
        manifest=manifest,
        cases=reader.cases,
        cases_file=cases_file,
        lines=[reader.lines[case.id] for case in reader.cases],
        files=others,
        has_environment=has_environment,
        environment_hash=scheme_hash(files_digest(environment)) if has_environment else None,
        hash=version_hash(reader.cases, others),
        start=start,
    )


def check_against_environment(content: TestSetContent, tools: Sequence[Tool]) -> None:
    """Raises BadInputError for rules that name a tool or a place that the environment does not have."""
    problems = list(islice(_environment_problems(content, {tool.name for tool in tools}), MAX_PROBLEMS))
    if problems:
        raise BadInputError(*problems)


@contextmanager
def _collecting(problems: list[Problem]) -> Iterator[None]:
    try:
        yield
    except TooLargeError:
        raise
    except BadInputError as error:
        problems.extend(error.problems)


def _find_cases_file(files: Mapping[str, bytes]) -> str:
    if CASES in files:
        return CASES
    found = sorted(path for path in files if "/" not in path and path.lower().endswith(".jsonl"))
    if len(found) > 1:
        raise BadInputError.at(f"there are {len(found)} .jsonl files; name the one with the cases {CASES}")
    if not found:
        raise BadInputError.at(f"a test set is a .jsonl file of cases, or a folder with {CASES} at its top")
    return found[0]


def _layout_problems(files: Mapping[str, bytes]) -> Iterator[Problem]:
    for path in files:
        if (meant := _MISNAMED.get(path.lower())) and meant not in files:
            yield Problem(message=f"is not read under this name; call it {meant}", file=path)
    if TOOLS not in files and any(path.startswith(ENVIRONMENT) for path in files):
        yield Problem(message="is missing; an environment's tools are defined there", file=TOOLS)


def _read_manifest(raw: bytes, *, has_environment: bool) -> Manifest:
    file = YamlFile(MANIFEST, raw)
    manifest = file.validate(Manifest)
    rules = manifest.model_copy(update={"grading": manifest.grading.model_copy(update={"graders": ()})})
    given = rules.model_dump(include={"environment", "grading"}, exclude_defaults=True)
    if given and not has_environment:
        raise BadInputError(*(file.problem(_NEEDS_ENVIRONMENT, key) for key in given))
    return manifest


def _read_environment(files: Mapping[str, bytes]) -> State:
    """Check that its text files can be read, and give the starting state."""
    decode(POLICY, files.get(POLICY, b""))
    read_json(SCHEMAS, files.get(SCHEMAS, b"[]"))
    state = read_json(STATE, files.get(STATE, b"{}"))
    if not isinstance(state, dict):
        raise BadInputError.at("the state must be a JSON object", file=STATE, line=1)
    return state


class _CaseReader:
    def __init__(self, path: str, manifest: Manifest | None, has_environment: bool) -> None:
        """With no manifest, because it could not be read, the checks that depend on it are left out."""
        self.cases: list[Case] = []
        self.lines: dict[str, int] = {}
        self._path = path
        self._manifest = manifest
        self._has_environment = has_environment
        self._tags: set[str] = set()

    def read(self, raw: bytes) -> Iterator[Problem]:
        limit = MAX_CASES_WITH_ENVIRONMENT if self._has_environment else MAX_CASES
        lines = list(islice(text_lines(self._path, raw), limit + 1))
        if not lines:
            yield Problem(message="has no cases", file=self._path)
        elif (first := lines[0][1].strip()) == "{" or first.startswith("["):
            message = "each case must be one JSON object on a line of its own, with no list around them"
            yield Problem(message=message, file=self._path, line=lines[0][0])
        elif len(lines) > limit:
            kind = "a test set with an environment" if self._has_environment else "a test set"
            raise TooLargeError.at(f"{kind} has at most {limit:,} cases", file=self._path, line=lines[-1][0])
        else:
            for line, text in lines:
                yield from self._read_line(line, text)

    def _read_line(self, line: int, text: str) -> Iterator[Problem]:
        if len(text.encode()) > MAX_CASE_BYTES:
            yield Problem(message=f"a case has at most {MAX_CASE_BYTES:,} bytes", file=self._path, line=line)
            return
        try:
            case = Case.model_validate(parse_json(self._path, text, first_line=line))
        except BadInputError as error:
            yield from error.problems
        except ValidationError as error:
            yield from problems_of(error, file=self._path, line=line)
        else:
            self.cases.append(case)
            for message, name in (*self._add(case, line), *self._check_expected(case.expected)):
                yield Problem(message=message, field=name, file=self._path, line=line)

    def _add(self, case: Case, line: int) -> Iterator[_Complaint]:
        if (first := self.lines.setdefault(case.id, line)) != line:
            yield f"{case.id!r} is already the id of the case on line {first}", "id"
        before = len(self._tags)
        self._tags.update(case.tags)
        if before <= MAX_TAGS < len(self._tags):
            yield f"a test set has at most {MAX_TAGS} different tags", "tags"

    def _check_expected(self, expected: Expected) -> Iterator[_Complaint]:
        if not self._has_environment and not expected.model_fields_set <= _WITHOUT_ENVIRONMENT:
            for name in expected.model_dump(exclude=set(_WITHOUT_ENVIRONMENT), exclude_defaults=True):
                yield _NEEDS_ENVIRONMENT, f"expected.{name}"
        if self._manifest is None:
            return
        if not (expected.can_fail or self._manifest.grading.can_fail):
            yield "nothing is expected, so every trial would pass", "expected"
        no_way = self._has_environment and not self._manifest.environment.handoff_tools
        if expected.handoff is not None and no_way:
            yield f"no tool hands off; list one under environment.handoffs in {MANIFEST}", "expected.handoff"


def _environment_problems(content: TestSetContent, tools: set[str]) -> Iterator[Problem]:
    @cache
    def exists(pointer: str) -> bool:
        return next(find(content.start, keys_of(pointer)), None) is not None

    def unknown_tools(names: Sequence[str], where: str) -> Iterator[_Complaint]:
        for index, name in enumerate(names):
            if name not in tools:
                yield f"there is no tool {name!r}; {choices(name, tools)}", f"{where}.{index}"

    def check(rules: Rules, where: str) -> Iterator[_Complaint]:
        yield from unknown_tools([call.name for call in rules.required_calls], f"{where}.required_calls")
        yield from unknown_tools([call.name for call in rules.forbidden_calls], f"{where}.forbidden_calls")
        for index, pointer in enumerate(rules.unchanged):
            if not exists(pointer):
                yield f"{pointer!r} matches nothing in the starting state", f"{where}.unchanged.{index}"

    manifest = YamlFile(MANIFEST, content.files.get(MANIFEST, b""))
    settings = content.manifest.environment
    for complaint in (
        *unknown_tools(settings.ends_conversation, "environment.ends_conversation"),
        *unknown_tools(settings.handoffs or (), "environment.handoffs"),
        *check(content.manifest.grading, "grading"),
    ):
        yield manifest.problem(*complaint)
    for case, line in zip(content.cases, content.lines, strict=True):
        for message, name in (*check(case.expected, "expected"), *_unappliable(case.expected, content.start)):
            yield Problem(message=message, field=name, file=content.cases_file, line=line)


def _unappliable(expected: Expected, start: State) -> Iterator[_Complaint]:
    if expected.actions:
        return  # they may make the place, which only a sandbox can tell
    changes = stated_changes(expected)
    for name, removed in (("changes", False), ("removed", True)):
        try:
            after(start, (change for change in changes if change.removed == removed))
        except UnappliableError as error:
            yield str(error), f"expected.{name}"
