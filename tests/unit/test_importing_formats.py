import json

import pytest

from orchestrator.errors import BadInputError
from tests.unit.test_importing_tables import read, told

ENVIRONMENT = {"environment/tools.py": b"def cancel(state, order): ..."}


def expected_of(content):
    return [case.expected.model_dump(mode="json", exclude_defaults=True) for case in content.cases]


@pytest.mark.parametrize(
    ("name", "count", "left_out"),
    [
        ("promptfoo-simple.csv", 4, 0),
        ("inspect-biology-qa.jsonl", 20, 0),
        ("inspect-security-guide.jsonl", 16, 0),
        ("tau2-mock-tasks.json", 9, 1),
    ],
)
def test_the_reference_files_import(reference_data, name, count, left_out):
    content = read((reference_data / "formats" / name).read_bytes(), name)
    assert len(content.cases) == count
    assert sum(message.startswith("the whole row") for _, message in told(content, "dropped")) == left_out


@pytest.mark.parametrize(
    ("cell", "grader"),
    [
        ("Note: 5", {"type": "exact", "value": "Note: 5"}),
        (
            "not-icontains:{{word}}",
            {"type": "contains", "value": ["cat"], "literal": "ignore_case", "negate": True},
        ),
        ("contains-any:a, b", {"type": "contains", "value": ["a", "b"], "literal": "case", "match": "any"}),
        ("starts-with:1.", {"type": "regex", "pattern": r"\A1\."}),
        ("is-json", {"type": "json_schema"}),
        ("similar:Hi", {"type": "similarity", "reference": "Hi", "threshold": 0.8, "method": "embeddings"}),
        ("grade: Is kind", {"type": "judge", "condition": "Is kind"}),
        ("latency(1500)", {"type": "latency", "max_seconds": 1.5}),
        ("cost(0.002)", {"type": "cost", "max_usd": "0.002"}),
    ],
)
def test_a_promptfoo_assertion_becomes_the_grader_that_means_the_same(cell, grader):
    assert expected_of(read(f'word,__expected\ncat,"{cell}"\n')) == [{"graders": [grader]}]


def test_promptfoo_s_code_is_named_with_its_row_and_so_is_a_row_left_with_nothing():
    content = read("q,__expected1,__expected2\na,fn:output.ok,contains:x\nb,python:True,levenshtein(3):x\n")
    assert [case.input for case in content.cases] == [{"q": "a"}]
    assert [(line, message.partition(":")[0]) for line, message in told(content, "dropped")] == [
        (2, "the assertion `javascript`"),
        (3, "the assertion `python`"),
        (3, "the assertion `levenshtein`"),
        (3, "the whole row"),
    ]


def test_a_promptfoo_configuration_brings_its_defaults_and_combinations():
    content = read(
        "prompts: [Hi]\ndefaultTest: {vars: {tone: dry}, assert: [{type: not-is-refusal}]}\ntests:\n"
        "- vars: {country: [NO, SE]}\n  threshold: 0.5\n"
        "  assert: [{type: equals, value: a, weight: 0}, {type: equals, value: a, transform: x}]\n",
        "promptfooconfig.yaml",
    )
    assert [case.input for case in content.cases] == [{"tone": "dry", "country": one} for one in ("NO", "SE")]
    assert expected_of(content) == [{"graders": [{"type": "refusal", "negate": True}]}] * 2
    assert [line for line, _ in told(content, "dropped")] == [None, *[4] * 6]


@pytest.mark.parametrize(
    ("record", "given", "expected"),
    [
        ({"input": "Q", "target": ["a", "b"]}, "Q", {"answer": ["a", "b"]}),
        (
            {"input": "Q", "choices": ["x", "y"], "target": "B"},
            "Q\n\nA) x\nB) y\n\nAnswer with the letter alone.",
            {"answer": "B"},
        ),
        (
            {"input": [{"role": "system", "content": "Q"}], "ideal": "a"},
            [{"role": "user", "content": "Q"}],
            {"answer": "a"},
        ),
        ({"input": "Q", "expectedOutput": [1, 2], "status": "ACTIVE"}, "Q", {"answer": [[1, 2]]}),
        ({"inputs": {"q": "Q"}, "outputs": {"answer": "a"}}, {"q": "Q"}, {"answer": "a"}),
        ({"inputs": {"q": "Q"}, "outputs": {"city": "Hull"}}, {"q": "Q"}, {"fields": {"city": "Hull"}}),
        ({"question": "Q", "answer": 0}, "Q", {"answer": 0}),
    ],
)
@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.yaml"])
def test_other_tools_records_are_recognised(record, given, expected, name):
    content = read(json.dumps(record if name == "a.jsonl" else [record]), name)
    assert (content.cases[0].input, expected_of(content)) == (given, [expected])


def test_an_archived_item_is_left_out_by_its_line():
    items = [{"input": status, "expectedOutput": "a", "status": status} for status in ("ACTIVE", "ARCHIVED")]
    content = read(json.dumps({"meta": None, "data": items}, indent=1), "items.json")
    assert (len(content.cases), told(content, "dropped")) == (1, [(9, "the whole row: it is archived")])


def test_nested_keys_can_be_mapped_and_answers_judged():
    columns = {"a.q": "input", "a.r": "answer"}
    [case] = read('{"a": {"q": "Q", "r": "R"}}', "a.jsonl", columns=columns, match="judge").cases
    assert (case.input, case.expected.graders[0].condition[-2:]) == ("Q", "\nR")


@pytest.mark.parametrize(
    "text", ['[{"input": "a", "ideal": "b"}\n{}]', '[{"input": "a", "ideal": "b"},\n]', "[]\nx"]
)
def test_a_broken_json_list_is_refused_at_its_line(text):
    with pytest.raises(BadInputError, match=r"a\.json:2: not valid JSON"):
        read(text, "a.json")


def test_pydantic_evals_evaluators_of_the_case_and_of_the_dataset_apply():
    content = read(
        "cases:\n- name: one\n  inputs: Q\n  expected_output: A\n"
        "  evaluators: [{Contains: {value: a, case_sensitive: false}}]\n"
        "evaluators: [EqualsExpected, {IsInstance: str}, {MaxDuration: 2}]\n",
        "dataset.yaml",
    )
    assert expected_of(content)[0]["graders"] == [
        {"type": "contains", "value": ["a"], "literal": "ignore_case"},
        {"type": "exact", "value": "A"},
        {"type": "latency", "max_seconds": 2},
    ]
    assert told(content, "dropped") == [(2, "the evaluator IsInstance: no grader means the same")]


def test_tau_bench_actions_are_graded_only_beside_an_environment():
    task = {
        "instruction": "Cancel.",
        "actions": [{"name": "cancel", "kwargs": {"order": 1}}],
        "outputs": ["327"],
    }
    actions = [{"name": "cancel", "arguments": {"order": 1}}]
    runs = json.dumps([{"task_id": 3, "info": {"task": task}, "traj": []}] * 2)
    assert expected_of(read(runs, "a.json", ENVIRONMENT)) == [{"actions": actions, "reply_contains": ["327"]}]
    alone = read(json.dumps([task]), "a.json")
    assert expected_of(alone) == [{"reply_contains": ["327"]}]
    assert "need an environment" in told(alone, "dropped")[0][1]


def test_tau2_follows_the_reward_basis_and_leaves_out_a_task_with_its_own_start():
    action = {"name": "cancel", "arguments": {"order": 1}, "compare_args": []}
    criteria = {"actions": [action], "nl_assertions": ["Kind"], "reward_basis": ["ACTION"]}
    task = {
        "user_scenario": {"instructions": {"reason_for_call": "Cancel."}},
        "evaluation_criteria": criteria,
    }
    content = read(
        json.dumps([task, task | {"initial_state": {"message_history": [{}]}}]), "a.json", ENVIRONMENT
    )
    assert expected_of(content) == [{"required_calls": [{"name": "cancel"}]}]
    assert [message.split("`")[1] for _, message in told(content, "dropped")] == [
        "nl_assertions",
        "initial_state.message_history",
    ]


def test_a_record_with_no_answer_is_named_and_its_other_keys_are_not_graded():
    content = read('{"question": "a", "answer": "b"}\n{"question": "c", "topic": "d"}', "a.jsonl")
    assert (len(content.cases), told(content, "dropped")) == (
        1,
        [(2, "the whole row: it has nothing to grade")],
    )
