"""What a pipeline says of a team's own program, and what a test set says of its own tools."""

import json

import pytest

from orchestrator.errors import BadInputError
from orchestrator.pipelines.reading import read_pipeline
from orchestrator.testsets.environment import EnvironmentCheck
from orchestrator.testsets.reading import check_against_environment, read_test_set
from workers.trials.overlap import Overlap

RUN = {"name": "solve", "command": ["python3", "agent.py"]}


def read(*steps):
    return read_pipeline({"pipeline.yaml": json.dumps({"steps": steps}).encode(), "agent.py": b""}).pipeline


def with_own_tools(expected):
    case = json.dumps({"input": "Hi", "expected": expected}).encode()
    return read_test_set({"cases.jsonl": case, "test-set.yaml": b"environment: {own_tools: [add]}"})


def test_the_steps_within_a_program_take_models_and_only_those_before_it_are_inherited():
    pipeline = read({"name": "first"}, RUN | {"steps": ["plan"], "models": {"big": "act", "small": "solve"}})
    assert pipeline.model_steps == ["first", "solve", "plan", "act"]
    assert (pipeline.position_of("act"), pipeline.inheritable_steps()) == (1, ["first"])


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"command": "python3 agent.py"}, "must list a program and its arguments"),
        ({"command": ["python3", "agnet.py"]}, "'agnet.py' is not among the pipeline's files"),
        ({"entrypoint": "agent:respond"}, "either `command` or `entrypoint`"),
        ({"entrypoint": "agent"}, "must name a module and a function"),
        ({"env": {"OPENAI_API_KEY": "sk-1"}}, "OPENAI_API_KEY is set by the sandbox"),
        ({"env": {"https_proxy": "http://proxy"}}, "https_proxy is set by the sandbox"),
        ({"env": {"A=B": "c"}}, "not the name of a variable"),
        ({"env": {"A": "\0"}}, "NUL"),
        ({"models": {"big": "judge"}}, "'judge' is reserved"),
        ({"steps": ["first"]}, "another step is named 'first'"),
        ({"prompt": "Hi"}, "takes no `prompt`"),
        ({"leaves": ["../out.json"]}, "must be a file within the folder"),
        ({"leaves": ["out.json"], "tools": "environment"}, "the end state is either"),
    ],
)
def test_a_program_that_is_written_wrongly_is_refused_with_the_cause(change, complaint):
    with pytest.raises(BadInputError, match=complaint):
        read({"name": "first"}, RUN | change)


def test_rules_may_name_an_agents_own_tools_but_no_action_can_use_them():
    check_against_environment(with_own_tools({"required_calls": ["add"]}), EnvironmentCheck())
    with pytest.raises(BadInputError, match="there is no tool 'ad'"):
        check_against_environment(with_own_tools({"forbidden_calls": ["ad"]}), EnvironmentCheck())
    with pytest.raises(BadInputError, match="state the `changes` instead"):
        with_own_tools({"actions": [{"name": "add"}]})


def test_time_that_calls_share_is_counted_once():
    overlap = Overlap()
    spans = [(0, 10), (9, 10), (2, 3), (30, 5), (15, 25)]
    assert [overlap.add(*span) for span in spans] == [10, 9, 0, 5, 16]
