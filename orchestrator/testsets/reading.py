"""From the files of a test set to its checked content, or to everything that is wrong with them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from pydantic import Field, ValidationError

from orchestrator.documents import YamlFile, decode, read_json
from orchestrator.errors import MAX_PROBLEMS, BadInputError, Problem, TooLargeError, choices, problems_of
from orchestrator.grading.states import State, UnappliableError, after, setup_of, stated_changes
from orchestrator.importing.drafts import CASE_TOO_LARGE, MAX_CASE_BYTES, Draft, Setting
from orchestrator.importing.formats import read_drafts
from orchestrator.importing.options import ImportOptions, find_cases_file
from orchestrator.testsets.case_list import CaseList, Entry
from orchestrator.testsets.cases import Action, Case, Expected, Manifest, Party, Rules
from orchestrator.testsets.environment import EnvironmentCheck
from orchestrator.testsets.hashes import files_digest, scheme_hash, version_hash
from orchestrator.testsets.pointers import find, keys_of
from orchestrator.text import digest
from orchestrator.versions.notices import NoticeLog
from orchestrator.versions.views import Notice

MAX_TAGS = 500
MAX_ALL_CASES_BYTES = 300 << 20
"""A small upload can hold far more, since every row may name the same long text."""

MANIFEST = "test-set.yaml"
ENVIRONMENT = "environment/"
TOOLS = ENVIRONMENT + "tools.py"
STATE = ENVIRONMENT + "state.json"
DATABASES = (ENVIRONMENT + "state.sqlite", ENVIRONMENT + "state.sql")
POLICY = ENVIRONMENT + "policy.md"
SCHEMAS = ENVIRONMENT + "tools.json"
CUSTOMER_TOOLS = ENVIRONMENT + "customer_tools.py"
CUSTOMER_SCHEMAS = ENVIRONMENT + "customer_tools.json"
HEALTH = ENVIRONMENT + "health.py"
BUILD = "build/"
"""What a build says about the test set. No trial reads it."""

_MISNAMED = {
    **{stem + end: MANIFEST for stem in ("test-set", "test_set", "testset") for end in (".yaml", ".yml")},
    **{path: path for path in (TOOLS, STATE, POLICY, SCHEMAS, *DATABASES)},
    **{path: path for path in (CUSTOMER_TOOLS, CUSTOMER_SCHEMAS, HEALTH)},
    ENVIRONMENT + "customer-tools.py": CUSTOMER_TOOLS,
    **{ENVIRONMENT + name: DATABASES[0] for name in ("state.db", "state.sqlite3")},
    "tools.py": TOOLS,
}
"""Near misses, in lower case. Passed over in silence, they would leave a job without its rules or tools."""
_MISPLACED = {
    **{path.removeprefix(ENVIRONMENT): path for path in (STATE, POLICY, SCHEMAS, *DATABASES)},
    **{path.removeprefix(ENVIRONMENT): path for path in (CUSTOMER_TOOLS, CUSTOMER_SCHEMAS)},
    **{
        f"{folder}policy{end}": POLICY
        for folder in ("", ENVIRONMENT)
        for end in (".txt", ".markdown", ".md.txt")
    },
}
_WITHOUT_ENVIRONMENT = frozenset({"answer", "reply_contains", "fields", "steps", "graders"})
_NEEDS_ENVIRONMENT = f"needs an environment, and there is no {TOOLS}"

_Complaint = tuple[str, str]
"""A message and its field."""


class _ManifestFile(Manifest):
    options: ImportOptions | None = Field(default=None, alias="import")


@dataclass(frozen=True)
class TestSetContent:
    manifest: Manifest
    cases: CaseList
    cases_file: str
    notices: NoticeLog
    files: dict[str, bytes]
    """All but those that became cases. The policy, the state and the schemas are in plain UTF-8."""
    has_environment: bool
    environment_hash: str | None
    world_hash: str | None
    """Of the environment as a trial has it, which is without its health checks."""
    hash: str
    start: State = field(default_factory=dict, repr=False)
    """The parsed starting state. A database's is empty until a sandbox has read it."""

    @property
    def has_database(self) -> bool:
        return any(path in self.files for path in DATABASES)

    @property
    def lines(self) -> list[int]:
        """The line of each case."""
        return [entry.line for entry in self.cases.entries]


def read_test_set(files: Mapping[str, bytes], options: ImportOptions | None = None) -> TestSetContent:
    """Raises BadInputError with the first problems that it finds."""
    problems: list[Problem] = []
    has_environment = any(path.startswith(ENVIRONMENT) for path in files)
    manifest, declared = None, ImportOptions()
    with _collecting(problems):
        manifest, declared = _read_manifest(files.get(MANIFEST, b""), has_environment=has_environment)
    problems[:0] = _layout_problems(files, needs_tools=not _has_own_tools(manifest))
    start: State = {}
    with _collecting(problems):
        start = _read_environment(files)
    options = options.over(declared) if options else declared
    try:
        cases_file = find_cases_file(files, options.file)
    except BadInputError as error:
        raise BadInputError(*problems, *error.problems) from None
    shared = bool(manifest and manifest.grading.can_fail)
    setting = Setting(
        cases_file, files, options, has_environment, shared, manifest.fields if manifest else {}
    )
    reader = _CaseReader(setting, manifest)
    with _collecting(problems):
        problems.extend(islice(reader.read(files[cases_file]), MAX_PROBLEMS))
    if problems or manifest is None:
        raise BadInputError(*problems[:MAX_PROBLEMS])

    consumed = {cases_file, *(path for path in setting.inlined if not path.startswith(ENVIRONMENT))}
    others = {path: raw for path, raw in sorted(files.items()) if path not in consumed}
    others |= {
        path: decode(path, others[path]).encode()
        for path in (POLICY, STATE, SCHEMAS, CUSTOMER_SCHEMAS, DATABASES[1])
        if path in others
    }
    environment = {path: raw for path, raw in others.items() if path.startswith(ENVIRONMENT)}
    if manifest.now:
        environment["now"] = manifest.now.encode()
    world = {path: raw for path, raw in environment.items() if path != HEALTH}
    return TestSetContent(
        manifest=manifest,
        cases=reader.cases,
        cases_file=cases_file,
        notices=reader.notices,
        files=others,
        has_environment=has_environment,
        environment_hash=scheme_hash(files_digest(environment)) if has_environment else None,
        world_hash=scheme_hash(files_digest(world)) if has_environment else None,
        hash=version_hash((entry.digest for entry in reader.cases.entries), others),
        start=start,
    )


def check_against_environment(content: TestSetContent, check: EnvironmentCheck) -> None:
    """Raises BadInputError for rules that name a tool or a place that the environment does not have."""
    names: dict[Party, set[str]] = {
        "agent": {*(tool.name for tool in check.tools), *(content.manifest.environment.own_tools or ())},
        "customer": {tool.name for tool in check.customer_tools},
    }
    problems = list(islice(_environment_problems(content, names), MAX_PROBLEMS))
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


def _has_own_tools(manifest: Manifest | None) -> bool:
    return manifest is not None and manifest.environment.own_tools is not None


def _layout_problems(files: Mapping[str, bytes], *, needs_tools: bool) -> Iterator[Problem]:
    misnamed = _MISNAMED | (_MISPLACED if TOOLS in files else {})
    for path in files:
        if (meant := misnamed.get(path.lower())) and meant not in files:
            yield Problem(message=f"is not read under this name; call it {meant}", file=path)
    states = [path for path in (STATE, *DATABASES) if path in files]
    for path in states[1:]:
        yield Problem(message=f"an environment has one state, and there is also {states[0]}", file=path)
    for path in (DATABASES[0] + "-wal", DATABASES[0] + "-journal"):
        if files.get(path):
            yield Problem(message="holds writes that the database lacks; open and close it first", file=path)
    if CUSTOMER_SCHEMAS in files and CUSTOMER_TOOLS not in files:
        yield Problem(message=f"is missing; {CUSTOMER_SCHEMAS} describes its tools", file=CUSTOMER_TOOLS)
    if needs_tools and TOOLS not in files and any(path.startswith(ENVIRONMENT) for path in files):
        yield Problem(message="is missing; an environment's tools are defined there", file=TOOLS)


def _read_manifest(raw: bytes, *, has_environment: bool) -> tuple[Manifest, ImportOptions]:
    file = YamlFile(MANIFEST, raw)
    written = file.validate(_ManifestFile)
    kept = {name: getattr(written, name) for name in written.model_fields_set - {"options"}}
    manifest = Manifest.model_construct(**kept)
    rules = manifest.model_copy(update={"grading": manifest.grading.model_copy(update={"graders": ()})})
    given = rules.model_dump(include={"environment", "grading", "now"}, exclude_defaults=True)
    if given and not (has_environment or _has_own_tools(manifest)):
        raise BadInputError(*(file.problem(_NEEDS_ENVIRONMENT, key) for key in given))
    return manifest, written.options or ImportOptions()


def _read_environment(files: Mapping[str, bytes]) -> State:
    """Check that its text files can be read, and give the starting state."""
    decode(POLICY, files.get(POLICY, b""))
    for path in (SCHEMAS, CUSTOMER_SCHEMAS):
        read_json(path, files.get(path, b"[]"))
    state = read_json(STATE, files.get(STATE, b"{}"))
    if not isinstance(state, dict):
        raise BadInputError.at("the state must be a JSON object", file=STATE, line=1)
    return state


class _CaseReader:
    def __init__(self, setting: Setting, manifest: Manifest | None) -> None:
        """With no manifest, because it could not be read, the checks that depend on it are left out."""
        self.cases = CaseList()
        self.notices = NoticeLog()
        self._setting = setting
        self._path = setting.path
        self._manifest = manifest
        self._has_environment = setting.has_environment or _has_own_tools(manifest)
        self._lines: dict[str, int] = {}
        self._twins: dict[str, list[int]] = {}
        """The positions of the cases that have no id of their own, by the id that their input gives."""
        self._tags: set[str] = set()
        self._size = 0

    def read(self, raw: bytes) -> Iterator[Problem]:
        count = 0
        for count, draft in enumerate(read_drafts(raw, self._setting), start=1):
            if count > self._setting.most_cases:
                raise self._setting.too_many(draft.line)
            self._pass_on_notices()
            yield from draft.problems or self._take(draft)
        self._pass_on_notices()
        self._tell_twins_apart()
        if not count:
            yield Problem(message="has no cases", file=self._path)
        elif not self.cases and (reasons := [one for one in self.notices.listed if one.kind == "dropped"]):
            yield Problem(message="no row can become a case", file=self._path)
            yield from (Problem(message=one.message, file=one.file, line=one.line) for one in reasons)

    def _pass_on_notices(self) -> None:
        for notice in self._setting.notices:
            self.notices.add(notice)
        self._setting.notices.clear()

    def _take(self, draft: Draft) -> Iterator[Problem]:
        if draft.left_out is None and not (draft.native or self._expects_something(draft)):
            draft.left_out = "it has nothing to grade"
        if draft.left_out is not None:
            self._note_dropped(draft, [*draft.dropped, f"the whole row: {draft.left_out}"], None)
            return
        written = draft.case if draft.native else {"expected": {}} | draft.case
        if unnamed := written.get("id") is None:
            asked = [written.get(key) or None for key in ("input", "customer", "attachments")]
            written["id"] = f"case-{digest(asked)[:12]}"
        try:
            case = Case.model_validate(written)
        except ValidationError as error:
            yield from problems_of(error, file=self._path, line=draft.line)
            return
        self._note_dropped(draft, draft.dropped, case.id)
        added = self._add(case, draft.line, unnamed)
        for message, name in (*added, *self._check_expected(case.expected), *self._check_scenario(case)):
            yield Problem(message=message, field=name or None, file=self._path, line=draft.line)

    def _expects_something(self, draft: Draft) -> bool:
        expected = draft.case.get("expected", {})
        if self._setting.has_shared_graders or not isinstance(expected, dict):
            return True
        return any(value != [] or key in ("actions", "removed") for key, value in expected.items())

    def _note_dropped(self, draft: Draft, messages: list[str], case_id: str | None) -> None:
        for message in dict.fromkeys(messages):
            notice = Notice(
                kind="dropped", message=message, case_id=case_id, file=self._path, line=draft.line
            )
            self.notices.add(notice, held_out=draft.case.get("holdout") is True)

    def _add(self, case: Case, line: int, unnamed: bool) -> Iterator[_Complaint]:
        entry = Entry.of(case, line)
        if len(entry.body) > MAX_CASE_BYTES:
            yield CASE_TOO_LARGE, ""
            return
        self._size += len(entry.body)
        if self._size > MAX_ALL_CASES_BYTES:
            message = f"written out, the cases have at most {MAX_ALL_CASES_BYTES >> 20} MB in all"
            raise TooLargeError.at(message, file=self._path, line=line)
        if case.id in self._lines and not (unnamed and case.id in self._twins):
            yield f"{case.id!r} is already the id of the case on line {self._lines[case.id]}", "id"
        self._lines.setdefault(case.id, line)
        if unnamed:
            self._twins.setdefault(case.id, []).append(len(self.cases))
        self.cases.entries.append(entry)
        before = len(self._tags)
        self._tags.update(case.tags)
        if before <= MAX_TAGS < len(self._tags):
            yield f"a test set has at most {MAX_TAGS} different tags", "tags"

    def _tell_twins_apart(self) -> None:
        """Rows with the same input are named by their whole content, so that their order is no matter."""
        for shared, positions in self._twins.items():
            copies: Counter[str] = Counter()
            for position in positions if len(positions) > 1 else ():
                entry = self.cases.entries[position]
                name = stem = f"{shared}-{entry.digest[:6]}"
                while name in self._lines:
                    copies[stem] += 1
                    name = f"{stem}-{copies[stem] + 1}"
                self._lines[name] = entry.line
                self.cases.entries[position] = Entry.of(
                    entry.case().model_copy(update={"id": name}), entry.line
                )

    def _check_scenario(self, case: Case) -> Iterator[_Complaint]:
        if case.setup and not self._setting.has_environment:
            yield _NEEDS_ENVIRONMENT, "setup"
        if case.expected.healthy and self._has_environment and HEALTH not in self._setting.files:
            yield f"needs health checks, and there is no {HEALTH}", "expected.healthy"
        for index, action in enumerate(case.expected.actions or ()):
            if action.by == "customer" and case.customer is None:
                yield "is the customer's, and the case has no `customer`", f"expected.actions.{index}"

    def _check_expected(self, expected: Expected) -> Iterator[_Complaint]:
        if not self._has_environment and not expected.model_fields_set <= _WITHOUT_ENVIRONMENT:
            for name in expected.model_dump(exclude=set(_WITHOUT_ENVIRONMENT), exclude_defaults=True):
                yield _NEEDS_ENVIRONMENT, f"expected.{name}"
        if expected.actions and _has_own_tools(self._manifest) and TOOLS not in self._setting.files:
            yield f"needs {TOOLS} to carry them out; state the `changes` instead", "expected.actions"
        if self._manifest is None:
            return
        if not (expected.can_fail or self._manifest.grading.can_fail):
            yield "nothing is expected, so every trial would pass", "expected"
        no_way = self._has_environment and not self._manifest.environment.handoff_tools
        if expected.handoff is not None and no_way:
            yield f"no tool hands off; list one under environment.handoffs in {MANIFEST}", "expected.handoff"


def _environment_problems(content: TestSetContent, tools: Mapping[Party, set[str]]) -> Iterator[Problem]:
    @cache
    def exists(pointer: str) -> bool:
        return next(find(content.start, keys_of(pointer)), None) is not None

    def unknown_tools(calls: Sequence[Action | str], where: str) -> Iterator[_Complaint]:
        for index, call in enumerate(calls):
            name, known = (call, tools["agent"]) if isinstance(call, str) else (call.name, tools[call.by])
            if name not in known:
                yield f"there is no tool {name!r}; {choices(name, known)}", f"{where}.{index}"

    def check(rules: Rules, where: str, start: State) -> Iterator[_Complaint]:
        yield from unknown_tools(rules.required_calls, f"{where}.required_calls")
        yield from unknown_tools(rules.forbidden_calls, f"{where}.forbidden_calls")
        for index, pointer in enumerate(rules.unchanged):
            if not (exists(pointer) if start is content.start else any(find(start, keys_of(pointer)))):
                yield f"{pointer!r} matches nothing in the starting state", f"{where}.unchanged.{index}"

    def check_case(case: Case) -> Iterator[_Complaint]:
        start = content.start
        for index, change in enumerate(setup_of(case)):
            try:
                start = after(start, [change])
            except UnappliableError as error:
                yield str(error), f"setup.{index}"
                return
        yield from check(case.expected, "expected", start)
        yield from _unappliable(case.expected, start)

    manifest = YamlFile(MANIFEST, content.files.get(MANIFEST, b""))
    settings = content.manifest.environment
    for complaint in (
        *unknown_tools(settings.ends_conversation, "environment.ends_conversation"),
        *unknown_tools(settings.handoffs or (), "environment.handoffs"),
        *check(content.manifest.grading, "grading", content.start),
    ):
        yield manifest.problem(*complaint)
    for case, line in zip(content.cases, content.lines, strict=True):
        for message, name in check_case(case):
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
