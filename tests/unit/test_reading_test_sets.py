import json

import pytest

from orchestrator.calls.messages import Tool
from orchestrator.errors import BadInputError, TooLargeError
from orchestrator.testsets.cases import Action, Case
from orchestrator.testsets.environment import EnvironmentCheck
from orchestrator.testsets.examination import Examiner
from orchestrator.testsets.reading import check_against_environment, read_test_set

QUESTION = {"id": "q1", "input": "Two and two?", "expected": {"answer": 4}}
ENVIRONMENT = {
    "environment/tools.py": b"def cancel(state): ...\ndef transfer(state): ...\n",
    "environment/state.json": b'{"orders": {"W1": {"status": "open", "items": [1]}}}',
    "test-set.yaml": b"environment:\n  ends_conversation: [transfer]\n",
}
TOOLS = [Tool(name=name, parameters={}) for name in ("cancel", "transfer")]


def examined(content, case):
    examiner = Examiner(content.manifest, content.files, content.world_hash, content.cases)
    return examiner.examine(case, content.cases_file, 1)


def input_hash(content, case):
    return examined(content, case).input_hash


def grading_hash(content, case):
    return examined(content, case).grading_hash


def lines(*cases):
    return "".join(json.dumps(case) + "\n" for case in cases).encode()


def read(*cases, files=None):
    return read_test_set({"cases.jsonl": lines(*cases), **(files or {})})


def refusal(*cases, files=None):
    with pytest.raises(BadInputError) as caught:
        check_against_environment(read(*cases, files=files), EnvironmentCheck(tools=TOOLS))
    return str(caught.value)


def expecting(**expected):
    return QUESTION | {"expected": expected}


def test_a_single_file_of_any_name_is_a_test_set():
    content = read_test_set({"sums.jsonl": b"\n" + lines(QUESTION, QUESTION | {"id": 7})})
    assert [case.id for case in content.cases] == ["q1", "7"]
    assert (content.cases_file, content.lines, content.files) == ("sums.jsonl", [2, 3], {})
    assert (content.has_environment, content.environment_hash) == (False, None)


def test_an_environment_s_text_files_reach_the_sandbox_as_plain_utf8():
    saved = {
        "environment/policy.md": "Café".encode("utf-16"),
        "environment/state.json": "{}".encode("utf-8-sig"),
    }
    content = read(QUESTION, files=ENVIRONMENT | saved)
    assert content.has_environment
    assert [content.files[path] for path in saved] == ["Café".encode(), b"{}"]


def test_a_case_survives_being_stored_as_json():
    written = expecting(actions=[], forbidden_calls=["cancel"], reply_contains=[327]) | {"tags": ["a", "a"]}
    [case] = read(written, files=ENVIRONMENT).cases
    assert case.expected.forbidden_calls == (Action(name="cancel"),)
    assert (case.expected.reply_contains, case.tags) == (("327",), ("a",))
    assert Case.model_validate_json(case.model_dump_json()) == case


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"colour": 1}, "colour: unknown key"),
        ({"expected": {"anser": 1}}, "expected.anser: unknown key"),
        ({"id": "q1"}, "id: 'q1' is already the id of the case on line 1"),
        ({"id": " "}, "id: is empty"),
        ({"id": "x" * 201}, "id: String should have at most 200"),
        ({"id": "a\x1b[2J"}, "id: has the control character U+001B"),
        ({"id": True}, "id: "),
        ({"input": None}, "a case needs an `input`, a `customer` or `attachments`"),
        ({"input": ""}, "input: is empty"),
        ({"input": 0}, "input: must be text"),
        ({"input": ["hello"]}, "input: message 1 must have the keys"),
        ({"input": [{"role": "tool", "content": "a"}]}, "input: the role of message 1"),
        ({"input": [{"role": "user", "content": ["a"]}]}, "input: the content of message 1"),
        ({"input": [{"role": "system", "content": "a"}]}, "input: no message has the role user"),
        ({"holdout": "no"}, "holdout: "),
        ({"tags": ["a\nb"]}, "tags.0: has the control character"),
        ({"tags": list("abcdefghijklmnopqrstu")}, "tags: "),
        ({"input": "é" * 200_000}, "a case has at most 1,000,000 bytes"),
        ({"expected": {}}, "expected: nothing is expected"),
        ({"expected": {"answer": []}}, "expected.answer: an accepted answer is empty"),
        ({"expected": {"reply_contains": [""]}}, "expected.reply_contains.0: is empty"),
        ({"expected": {"actions": []}}, "expected.actions: needs an environment"),
        ({"expected": {"handoff": False}}, "expected.handoff: needs an environment"),
        ({"expected": {"removed": ["orders.W1"]}}, "expected.removed.0: a path is a JSON Pointer"),
        ({"expected": {"ignore": ["/a~b"]}}, "expected.ignore.0: in a JSON Pointer"),
        (
            {"expected": {"changes": {"/a/b": 1}, "removed": ["/a"]}},
            "expected: the paths '/a' and '/a/b' overlap",
        ),
    ],
)
def test_a_bad_case_is_refused_by_line_and_field(change, message):
    assert refusal(QUESTION, QUESTION | {"id": "q2"} | change).startswith(f"cases.jsonl:2: {message}")


@pytest.mark.parametrize("answer", [0, False])
def test_zero_and_false_are_answers(answer):
    assert read(expecting(answer=answer)).cases[0].expected.answer is answer


def test_rules_that_only_excuse_are_not_an_expectation_but_shared_rules_are():
    assert "nothing is expected" in refusal(expecting(ignore=["/log"]), files=ENVIRONMENT)
    shared = ENVIRONMENT | {"test-set.yaml": b"grading: {forbidden_calls: [cancel]}"}
    assert len(read(expecting(), files=shared).cases) == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"cases.jsonl": b"\n"}, "cases.jsonl: has no cases"),
        ({"cases.jsonl": json.dumps([QUESTION], indent=1).encode()}, "cases.jsonl:1: each case must be one"),
        ({"test-set.yml": b""}, "test-set.yml: is not read under this name; call it test-set.yaml"),
        ({"environment/state.json": b"{}"}, "environment/tools.py: is missing"),
        (ENVIRONMENT | {"environment/state.json": b"[]"}, "environment/state.json:1: the state must be"),
        (
            {"test-set.yaml": b"name: a\ngrading: {ignore: [/a]}"},
            "test-set.yaml:2: grading: needs an environment",
        ),
    ],
)
def test_a_bad_folder_is_refused_by_file(files, message):
    assert refusal(QUESTION, files=files).startswith(message)


@pytest.mark.parametrize(
    "paths", [["cases.csv", "cases.jsonl"], ["a.jsonl", "b.jsonl"], ["data/cases.jsonl"]]
)
def test_the_cases_file_is_never_guessed(paths):
    with pytest.raises(BadInputError, match=r"cases\.jsonl"):
        read_test_set(dict.fromkeys(paths, lines(QUESTION)))


def test_the_first_twenty_problems_of_all_files_are_reported_together():
    files = {"test-set.yaml": b"colour: red", "cases.jsonl": lines(QUESTION) + b"oops\n" * 50}
    places = [line.split(": ")[0] for line in refusal(files=files).splitlines()]
    assert places == ["test-set.yaml:1", *(f"cases.jsonl:{line}" for line in range(2, 21))]


@pytest.mark.parametrize(("limit", "files"), [(100_000, {}), (10_000, ENVIRONMENT)])
def test_one_case_past_the_limit_is_too_large(limit, files):
    with pytest.raises(TooLargeError, match=f"cases.jsonl:{limit + 1}: .* at most {limit:,} cases"):
        read_test_set({"cases.jsonl": lines(QUESTION) * (limit + 1), **files})


def _listed(count):
    return "[\n" + ",\n".join(["{}"] * count) + "]"


@pytest.mark.parametrize(
    ("name", "written", "line"),
    [
        ("cases.jsonl", lambda count: "{}\n" * count, 31),
        ("cases.json", lambda count: "{}\n" * count, 31),
        ("cases.json", _listed, 32),
        ("cases.json", lambda count: f'{{"cases": {_listed(count)}}}', 32),
        ("cases.yaml", lambda count: "- {}\n" * count, 31),
        ("cases.csv", lambda count: "input,answer\n" + '"a\nb",c,d\n\ninput,answer\n' * count, 122),
        ("cases.csv", lambda count: "input;answer\n" + "a;b;c\n" * count, 32),
        ("cases.tsv", lambda count: "input\tanswer\n" + "a\tb\tc\n" * count, 32),
    ],
)
def test_cases_are_counted_before_any_is_checked(name, written, line, monkeypatch):
    """Each row is faulty, so checking them would end at the twentieth."""
    monkeypatch.setattr("orchestrator.importing.drafts.MAX_CASES", 30)
    with pytest.raises(TooLargeError) as caught:
        read_test_set({name: written(31).encode()})
    assert str(caught.value) == f"{name}:{line}: a test set has at most 30 cases"
    with pytest.raises(BadInputError) as at_the_limit:
        read_test_set({name: written(30).encode()})
    assert at_the_limit.type is BadInputError


def test_the_runs_of_one_task_count_as_one_case(monkeypatch):
    monkeypatch.setattr("orchestrator.importing.drafts.MAX_CASES_WITH_ENVIRONMENT", 2)
    task = {"instruction": "Cancel it.", "actions": [{"name": "cancel", "kwargs": {}}]}
    assert len(read(*[{"task_id": 1, "info": {"task": task}, "traj": []}] * 3, files=ENVIRONMENT).cases) == 1


def test_the_501st_tag_is_refused_once():
    cases = [QUESTION | {"id": number, "tags": [f"t{number}"]} for number in range(510)]
    assert refusal(*cases) == "cases.jsonl:501: tags: a test set has at most 500 different tags"


def test_hashes_stay_the_same_from_release_to_release():
    content = read(QUESTION | {"input": {"b": "é", "a": 1.5}, "tags": ["sums"]}, files=ENVIRONMENT)
    assert content.hash == "1:e6c887abb603c4d4aeb4a682ab2f5d48459d3fd7fdfd56694928590ee324c813"
    assert (
        input_hash(content, content.cases[0])
        == "1:997c450239c039f5954945833d0af22fb72e504ad1e5d36580daa684b4d325f1"
    )
    assert (
        grading_hash(content, content.cases[0])
        == "1:dc00ab79debf60d61ea1e7abf8b901b7b72066091c2febc01fefcc588a317523"
    )


def test_how_the_cases_are_written_down_does_not_change_the_hash():
    respelled = (
        '\r\n{ "expected": {"ignore": [], "answer": 4}, "holdout": false, "metadata": {}, "origin": "real",'
        '\t"input": "Two and two\\u003f", "id": "q1" }\r\n\r\n'
    )
    assert read_test_set({"other.jsonl": respelled.encode("utf-16")}).hash == read(QUESTION).hash


@pytest.mark.parametrize(
    ("change", "files", "changed"),
    [
        ({"id": "q2", "tags": ["a"], "holdout": True}, {}, ()),
        ({}, {"README.md": b"About"}, ()),
        ({"input": {"b": 2, "a": 1}}, {}, ("input",)),
        ({"customer": "You are in a hurry."}, {}, ("input",)),
        ({}, {"environment/policy.md": b"Be kind."}, ("input",)),
        ({"expected": {"answer": True}}, {}, ("grading",)),
        ({"expected": {"answer": 1, "actions": []}}, {}, ("grading",)),
        ({}, {"test-set.yaml": ENVIRONMENT["test-set.yaml"] + b"grading: {ignore: [/a]}"}, ("grading",)),
        ({}, {"test-set.yaml": ENVIRONMENT["test-set.yaml"] + b"  handoffs: []"}, ("grading",)),
        ({}, {"test-set.yaml": b"environment: {handoffs: [transfer]}"}, ("input",)),
    ],
)
def test_each_hash_of_a_case_follows_only_what_it_stands_for(change, files, changed):
    case = {"id": "q1", "input": {"a": 1, "b": 2}, "expected": {"answer": 1}}
    old, new = read(case, files=ENVIRONMENT), read(case | change, files=ENVIRONMENT | files)
    assert old.hash != new.hash
    hashes = {"input": input_hash, "grading": grading_hash}
    assert tuple(name for name, of in hashes.items() if of(old, *old.cases) != of(new, *new.cases)) == changed


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        (
            {"required_calls": ["cancle"]},
            "required_calls.0: there is no tool 'cancle'; did you mean 'cancel'?",
        ),
        ({"forbidden_calls": ["cancel", "refund"]}, "forbidden_calls.1: there is no tool 'refund'"),
        ({"unchanged": ["/orders/*/state"]}, "unchanged.0: '/orders/*/state' matches nothing"),
        ({"removed": ["/orders/W2"]}, "removed: the state has no '/orders/W2'"),
        ({"changes": {"/orders/W2/status": 1}}, "changes: the state has no '/orders/W2'"),
        ({"changes": {"/orders/W1/items/5": 1}}, "changes: the state has no '/orders/W1/items/5'"),
        ({"changes": {"/orders/W1/status/a": 1}}, "changes: '/orders/W1/status' is not an object or a list"),
    ],
)
def test_a_rule_that_could_never_apply_is_refused(expected, message):
    assert refusal(expecting(**expected), files=ENVIRONMENT).startswith(f"cases.jsonl:1: expected.{message}")


def test_an_unknown_tool_in_the_manifest_is_refused_at_its_line():
    files = ENVIRONMENT | {
        "test-set.yaml": b"environment:\n  ends_conversation: [bye]\n  handoffs:\n  - help\n"
    }
    assert [line.split(": ")[:2] for line in refusal(QUESTION, files=files).splitlines()] == [
        ["test-set.yaml:2", "environment.ends_conversation.0"],
        ["test-set.yaml:4", "environment.handoffs.0"],
    ]


def test_a_hand_off_cannot_be_expected_without_a_tool_for_it():
    assert "no tool hands off" in refusal(expecting(handoff=True), files=ENVIRONMENT | {"test-set.yaml": b""})


def test_what_depends_on_the_expected_actions_is_left_to_the_sandbox():
    case = expecting(actions=[{"name": "reorder"}], changes={"/orders/W2/status": "open"})
    assert check_against_environment(read(case, files=ENVIRONMENT), EnvironmentCheck(tools=TOOLS)) is None
