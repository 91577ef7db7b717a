"""The airline example against τ-bench's recorded runs, with its tools called directly."""

import importlib
import json
import pickle
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from orchestrator.documents import read_json_lines, read_yaml
from orchestrator.grading.graders import Context, broken, grade, passes_by_doing_nothing
from orchestrator.recordings.lines import Header, RecordedTrial
from orchestrator.testsets.cases import Manifest
from orchestrator.testsets.environment import Change, EndState
from orchestrator.testsets.reading import read_test_set
from orchestrator.trials.record import Failure, Record, Speech, ToolUse

EXAMPLE = Path(__file__).parents[2] / "examples" / "tau-bench-airline"
RUNS = "historical_trajectories/gpt-4o-airline.json"


def prepare(clone, out):
    command = [sys.executable, "-I", EXAMPLE / "prepare.py", clone, out]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def tools():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE / "environment")
        yield importlib.import_module("tools")
    for module in (EXAMPLE / "environment").glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture(scope="module")
def runs(reference_data):
    loaded = json.loads((reference_data / "tau-bench" / RUNS).read_bytes())
    return {(str(run["task_id"]), run["trial"]): run for run in loaded}


@pytest.fixture(scope="module")
def prepared(reference_data, runs, tmp_path_factory):
    """Made from a clone with no verdicts in it."""
    clone, out = tmp_path_factory.mktemp("clone"), tmp_path_factory.mktemp("airline")
    (clone / "tau_bench").symlink_to(reference_data / "tau-bench" / "tau_bench")
    (clone / RUNS).parent.mkdir()
    unjudged = [
        {key: run[key] for key in ("task_id", "trial", "traj")} | {"info": {"task": run["info"]["task"]}}
        for run in runs.values()
    ]
    (clone / RUNS).write_text(json.dumps(unjudged))
    done = prepare(clone, out)
    assert done.returncode == 0, done.stderr
    return out


@pytest.fixture(scope="module")
def content(prepared):
    folder = prepared / "test-set"
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return read_test_set({path.relative_to(folder).as_posix(): path.read_bytes() for path in paths})


class Airline:
    """Calls tools on a working copy of the state, and finds what each call wrote by comparing."""

    def __init__(self, tools, start):
        self.tools, self.start = tools, start
        self.state, self.seen = pickle.loads(pickle.dumps(start)), pickle.loads(pickle.dumps(start))
        self.touched = set()

    def call(self, name, arguments):
        refused = False
        try:
            result = getattr(self.tools, name)(self.state, **json.loads(arguments))
        except ValueError as error:
            result, refused = f"Error: {error}", True
        return ToolUse(
            name=name,
            arguments=json.loads(arguments),
            result=result if isinstance(result, str) else json.dumps(result),
            refused=refused,
            changes=tuple(self.writes(json.loads(arguments))),
        )

    def writes(self, arguments):
        """Looks only at the rows that the call is about. The fixture ends by checking all the others."""
        reservation = self.state["reservations"].get(arguments.get("reservation_id"), {})
        rows = [
            ("reservations", key) for key in (arguments.get("reservation_id"), "HATHAT", "HATHAU", "HATHAV")
        ]
        for table, key in (*rows, ("users", arguments.get("user_id", reservation.get("user_id")))):
            if (row := self.state[table].get(key)) != self.seen[table].get(key):
                self.seen[table][key] = json.loads(json.dumps(row))
                self.touched.add((table, key))
                yield Change(path=(table, key), value=self.seen[table][key])

    def reset(self):
        for table, key in self.touched:
            for copy in (self.state, self.seen):
                if key in self.start[table]:
                    copy[table][key] = json.loads(json.dumps(self.start[table][key]))
                else:
                    del copy[table][key]
        self.touched.clear()


@pytest.fixture(scope="module")
def airline(tools, content):
    airline = Airline(tools, content.start)
    yield airline
    assert airline.state == content.start


@pytest.fixture(scope="module")
def contexts(airline, content):
    found = {}
    for case in content.cases:
        uses = [airline.call(action.name, json.dumps(action.arguments)) for action in case.expected.actions]
        airline.reset()
        end_state = EndState(
            changes=[change for use in uses for change in use.changes],
            changed_by=[use.name for use in uses if use.changes],
            broken=next((use.result for use in uses if use.refused), None),
        )
        found[case.id] = case.expected, Context(content.manifest, content.start, end_state)
    return found


@pytest.fixture(scope="module")
def records(airline, prepared):
    header, *lines = (value for _, value in read_json_lines("r", (prepared / "recording.jsonl").read_bytes()))
    Header.model_validate(header)
    found = {}
    for trial in map(RecordedTrial.model_validate, lines):
        turns = []
        for call in trial.calls:
            if call.content:
                turns.append(Speech(role=call.step, text=call.content, aside=bool(call.tool_calls)))
            turns.extend(airline.call(one.name, one.arguments) for one in call.tool_calls)
        airline.reset()
        last = turns[-1]
        ended = last.name == "transfer_to_human_agents" if last.role == "tool" else "###STOP###" in last.text
        failure = None if ended else Failure(category="capped", cause="30 steps", cap="steps")
        found[trial.case, trial.trial] = Record(turns=turns, failure=failure)
    return found


@pytest.fixture(scope="module")
def grades(records, contexts):
    return {key: grade(record, *contexts[key[0]]) for key, record in records.items()}


def test_the_tools_reproduce_every_recorded_result(records, runs):
    given = [turn.result for key in runs for turn in records[key].turns if turn.role == "tool"]
    recorded = [
        message["content"] for run in runs.values() for message in run["traj"] if message["role"] == "tool"
    ]
    assert len(given) == 1164
    assert given == [result.replace('"province":', '"state":') for result in recorded]


def test_a_refused_call_changes_nothing(records):
    refused = [
        turn for record in records.values() for turn in record.turns if getattr(turn, "refused", False)
    ]
    assert len(refused) == 73
    assert not any(turn.changes for turn in refused)


def test_the_customer_speaks_first(records):
    assert {record.turns[0].role for record in records.values()} == {"customer"}


def test_all_200_verdicts_are_the_published_ones(grades, runs):
    assert len(grades) == 200
    published = {key: "passed" if run["reward"] == 1 else "failed" for key, run in runs.items()}
    assert {key: one.status for key, one in grades.items()} == published


def test_the_differences_are_at_the_known_paths(grades, reference_data):
    lines = read_json_lines("e", (reference_data / "tau-bench" / "end-states.jsonl").read_bytes())
    known = {(str(row["task_id"]), row["trial"]): sorted(row["differs_from_expected_at"]) for _, row in lines}
    found = {key: sorted(d.path for d in one.differences if d.path != "reply") for key, one in grades.items()}
    assert found == known


def test_failures_fall_into_the_known_categories(grades):
    assert Counter(one.category for one in grades.values() if one.status == "failed") == {
        "capped": 5,
        "wrong_reply": 2,
        "no_change": 27,
        "skipped_change": 23,
        "unwanted_change": 35,
        "wrong_details": 24,
    }


def test_48_trials_hand_off(grades):
    assert sum(one.handoff in ("needed", "needless") for one in grades.values()) == 48


def test_no_case_is_broken_and_19_pass_by_doing_nothing(contexts):
    assert [broken(*pair) for pair in contexts.values()] == [None] * 50
    assert sum(passes_by_doing_nothing(*pair) for pair in contexts.values()) == 19


def test_a_hand_off_ends_the_conversation():
    manifest = read_yaml("test-set.yaml", (EXAMPLE / "test-set.yaml").read_bytes(), Manifest)
    assert manifest.environment.ends_conversation == ("transfer_to_human_agents",)


def test_calculate_follows_precedence_and_rounds(tools):
    assert tools.calculate({}, " -(1 + 2) * 10 / 7") == "-4.29"


@pytest.mark.parametrize("expression", ["__import__('os')", "1 +", "()", "...", "(1)(2)", "1/0", "9**9**9"])
def test_calculate_refuses_what_is_not_arithmetic_or_has_no_result(tools, expression):
    with pytest.raises((ValueError, ArithmeticError)):
        tools.calculate({}, expression)


def test_prepare_names_what_a_wrong_folder_lacks_and_writes_nothing(tmp_path):
    done = prepare(tmp_path, tmp_path / "out")
    assert done.returncode == 2
    assert RUNS in done.stderr
    assert not (tmp_path / "out").exists()
