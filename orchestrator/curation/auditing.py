"""Checking a test set itself. It reads what is stored, and spends nothing."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import assert_never, get_args

import sqlalchemy as sa

from orchestrator.access.caller import Caller
from orchestrator.curation import probes
from orchestrator.curation.history import Hashes, History, read_history
from orchestrator.curation.verdicts import Found, Undecided, Verdict
from orchestrator.curation.views import MAX_LISTED, Check, CheckResult, Flaw, TestSetAudit, Unchecked
from orchestrator.database.engine import snapshot
from orchestrator.grading.findings import Context
from orchestrator.grading.source import source_of
from orchestrator.grading.states import State, start_of
from orchestrator.retention.gaps import NOT_ERASED
from orchestrator.reviews.likeness import near_duplicates
from orchestrator.testsets.attachments import Attached
from orchestrator.testsets.cases import Case
from orchestrator.testsets.environment import EndState
from orchestrator.testsets.store import ENVIRONMENT_FOLDER, StoredTestSet, starting_state
from orchestrator.testsets.tables import cases
from orchestrator.text import digest
from orchestrator.versions import store as versions

# Each pattern and schema is bounded in time, but a test set may have very many.
GRADING_SECONDS = 600


@dataclass(frozen=True, slots=True)
class _Entry:
    case: Case
    hashes: Hashes
    broken: str | None
    end_state: EndState | None
    attached: Attached


def audit(engine: sa.Engine, caller: Caller, reference: str, skip: Collection[Check] = ()) -> TestSetAudit:
    checks = [check for check in get_args(Check) if check not in skip]
    with snapshot(engine) as db:
        version = versions.find(db, caller, "test_set", reference)
        content = StoredTestSet.model_validate(version.content)
        files = versions.load_files(db, version.id, ENVIRONMENT_FOLDER + "state.json")
        history = read_history(db, caller, version.ref.name) if "every_model_fails" in checks else History()
        entries = _entries(db, caller, version.id)
        auditor = _Auditor(content, starting_state(db, content, files), history, entries)
    return TestSetAudit(
        test_set=version.ref,
        cases=len(entries),
        held_out_skipped=0 if caller.sees_held_out else version.view.held_out or 0,
        checks={check: auditor.result_of(check) for check in checks},
    )


def _entries(db: sa.Connection, caller: Caller, version_id: int) -> list[_Entry]:
    """Held-out ones are left out before any check: even "it repeats one" would tell of their content."""
    query = sa.select(cases).where(cases.c.version_id == version_id, NOT_ERASED).order_by(cases.c.position)
    query = query if caller.sees_held_out else query.where(~cases.c.holdout)
    return [
        _Entry(
            Case.model_validate(row.body),
            (row.input_hash, row.grading_hash),
            row.broken,
            row.end_state and EndState.model_validate(row.end_state),
            Attached.model_validate(row.attached or {}),
        )
        for row in db.execute(query.execution_options(yield_per=500))
    ]


@dataclass
class _Auditor:
    content: StoredTestSet
    start: State
    history: History
    entries: Sequence[_Entry]
    started: float = field(default_factory=time.monotonic)

    def result_of(self, check: Check) -> CheckResult:
        flaws = []
        undecided: defaultdict[str, list[str]] = defaultdict(list)
        for entry in self.entries:
            case = entry.case
            match self._verdict(check, entry):
                case Found(message, other):
                    flaws.append(
                        Flaw(case_id=case.id, message=message, holdout=case.holdout, other_case_id=other)
                    )
                case Undecided(reason):
                    undecided[reason].append(case.id)
        return CheckResult(
            clear=len(self.entries) - len(flaws) - sum(map(len, undecided.values())),
            found=len(flaws),
            flaws=flaws[:MAX_LISTED],
            unchecked=[
                Unchecked(reason=reason, count=len(ids), case_ids=ids[:MAX_LISTED])
                for reason, ids in undecided.items()
            ],
        )

    def _verdict(self, check: Check, entry: _Entry) -> Verdict:
        match check:
            case "broken":
                return Found(entry.broken) if entry.broken else None
            case "duplicate":
                return self._duplicates.get(entry.case.id)
            case _ if entry.broken:
                return Undecided("the case is broken")
            case "every_model_fails":
                return self.history.every_model_fails(entry.hashes)
            case _ if time.monotonic() - self.started > GRADING_SECONDS:
                return Undecided(f"the audit's {GRADING_SECONDS} s ran out; skip the checks that finished")
            case "doing_nothing":
                return probes.doing_nothing(entry.case, self._context(entry))
            case "likely_wrong":
                return probes.likely_wrong(entry.case, self._context(entry))
            case "unsupported":
                has_tools = bool(self.content.tools or self.content.manifest.environment.own_tools)
                return probes.unsupported(entry.case, self._context(entry), has_tools=has_tools)
        assert_never(check)

    def _context(self, entry: _Entry) -> Context:
        start, source = start_of(entry.case, self.start), source_of(entry.case, entry.attached)
        return Context(self.content.manifest, start, entry.end_state, self.content.needs, source)

    @cached_property
    def _duplicates(self) -> dict[str, Found]:
        found = {}
        first: dict[str, _Entry] = {}
        # The same words from another starting state are another case.
        by_setup: defaultdict[str, list[Case]] = defaultdict(list)
        for entry in self.entries:
            if (earlier := first.setdefault(entry.hashes[0], entry)) is entry:
                by_setup[digest([edit.model_dump() for edit in entry.case.setup])].append(entry.case)
            else:
                graded = "in the same way" if earlier.hashes == entry.hashes else "differently"
                message = f"it has the same input as {earlier.case.id!r}, and is graded {graded}"
                found[entry.case.id] = Found(message, earlier.case.id)
        for group in by_setup.values():
            for pair in near_duplicates(group):
                other = group[pair.earlier].id
                message = f"its input is {pair.similarity:.0%} like that of {other!r}"
                found[group[pair.later].id] = Found(message, other)
        return found
