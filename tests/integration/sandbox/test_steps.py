import json

import pytest

from orchestrator.calls.messages import Message
from orchestrator.pipelines.steps import Step
from orchestrator.testsets.environment import Change
from orchestrator.trials.record import Speech
from tests.integration.sandbox.playing import play
from tests.integration.sandbox.poking import calls, environment, says
from workers.interrupt import Interrupt
from workers.sandbox.checking import check_environment

SHOP = environment(
    """
    import os, sys
    from wording import SORRY

    print("importing")

    def look(state, order: str):
        return state["orders"][order]

    def cancel(state, order: str):
        state["orders"][order]["status"] = "cancelled"
        if state["orders"][order]["shipped"]:
            raise ValueError(SORRY)

    def note(state, lines: list[str]):
        state["notes"] = lines
        lines.append("signed")
        return lines

    def echo(state, value=""):
        return value

    def chatter(state):
        print("to stdout")
        os.write(1, b"straight to stdout")
        if os.fork():
            os.wait()
        return sys.stdin.read()

    def transfer(state, why: str):
        return "Transferred"
    """,
    {"orders": {"b": {"status": "open", "shipped": False}, "a": {"status": "open", "shipped": True}}},
    policy_md="Be kind.\r\n",
    wording_py="SORRY = 'it has shipped'",
)


@pytest.fixture(scope="module")
def shop(backend):
    tools = check_environment(backend, SHOP, [], Interrupt()).tools
    return lambda replies, on=backend, **more: play(on, SHOP, replies, tools=tools, **more)


def spoken(request):
    return [(message.role, message.content) for message in request.messages]


@pytest.mark.parametrize(
    ("case_input", "messages"),
    [
        ("Why?\0\u2028", [("user", "Why?\0\u2028")]),
        (
            [{"role": "assistant", "content": "Hi"}, {"role": "user", "content": "Why?"}],
            [("assistant", "Hi"), ("user", "Why?")],
        ),
        ({"z": "é", "a": 9007199254740993}, [("user", '{"z": "é", "a": 9007199254740993}')]),
        ([{"role": "baker", "content": "x"}], [("user", '[{"role": "baker", "content": "x"}]')]),
        ([], [("user", "[]")]),
    ],
)
def test_a_prompt_step_sends_the_input_as_it_is(backend, case_input, messages):
    step = Step(name="answer", system="Be brief.")
    played = play(backend, None, [says("Because.")], step=step, case_input=case_input)
    assert spoken(played.requests[0]) == [("system", "Be brief."), *messages]
    assert (played.done.output, played.done.failure, played.turns) == ("Because.", None, [])


def test_a_reply_to_a_schema_is_parsed(backend):
    step = Step(name="answer", output_schema={"type": "object"})
    played = play(backend, None, [says("", "pause"), says('{"a": [1, "\\ud800"]}')], step=step)
    assert [request.output_schema for request in played.requests] == [{"type": "object"}] * 2
    assert played.done.output == {"a": [1, "\ufffd"]}


@pytest.mark.parametrize("text", ["Sure! {}", '{"a": NaN}', "1e999", "[" * 300 + "]" * 300])
def test_a_reply_to_a_schema_that_is_not_json_fails_the_trial(backend, text):
    done = play(backend, None, [says(text)], step=Step(name="answer", output_schema={})).done
    assert (done.failure.category, done.output) == ("invalid_output", text)


def test_an_agent_needs_no_environment(backend):
    played = play(backend, None, [calls(("look", {})), says("I cannot.")])
    assert played.requests[0].tools == ()
    assert played.uses[0].result == "Error: unknown tool look"
    assert played.done.output == "I cannot."


def test_the_policy_is_the_system_prompt_unless_the_step_has_one(shop):
    assert spoken(shop([says("Hi")]).requests[0]) == [("system", "Be kind.\r\n"), ("user", "Hello")]
    step = Step(name="agent", kind="agent", system="Be firm.")
    assert spoken(shop([says("Hi")], step=step).requests[0])[0] == ("system", "Be firm.")


def test_a_conversation_is_recorded_turn_by_turn_until_the_customer_ends_it(shop):
    customer = ["Cancel b", "Bye ###STOP###"]
    replies = [calls(("cancel", {"order": "b"}), text="On it"), says("Done."), says("Bye.")]
    played = shop(replies, customer=customer, case_input=None)
    assert played.told_customer == [None, "Done."]
    assert played.turns == [
        Speech(role="customer", text="Cancel b"),
        Speech(role="agent", text="On it", aside=True),
        played.uses[0],
        Speech(role="agent", text="Done."),
        Speech(role="customer", text="Bye ###STOP###"),
        Speech(role="agent", text="Bye."),
    ]
    assert played.uses[0].changes == (Change(path=("orders", "b", "status"), value="cancelled"),)
    assert played.requests[1].tools == played.requests[0].tools != ()
    assert played.done.output == "Done."


def test_an_input_opens_the_conversation_and_its_assistant_messages_are_not_the_agents(shop):
    history = [{"role": "assistant", "content": "It is 327"}, {"role": "user", "content": "Sure?"}]
    played = shop([says("Yes")], customer=["###STOP###"], case_input=history)
    assert [turn.text for turn in played.turns] == ["Sure?", "Yes", "###STOP###"]


def test_a_customer_who_leaves_at_once_costs_no_call(shop):
    played = shop([], customer=["###STOP###"], case_input=None)
    assert (played.requests, played.done.output) == ([], None)


def test_parallel_calls_run_in_order_and_each_mistake_is_answered(shop):
    reply = calls(
        ("look", '{"order": '),
        ("look", "[1]"),
        ("look", {"order": 7}),
        ("look", {"order": "b", "state": {}}),
        ("look", {}),
        ("SORRY", {}),
        ("cancel", {"order": "b"}),
        ("look", {"order": "b"}),
        ("echo", ""),
    )
    played = shop([reply, says("Done")])
    results = played.requests[1].messages[3:]
    assert [message.is_error for message in results] == [True] * 6 + [False] * 3
    assert {(message.role, message.tool_call_id) for message in results} == {("tool", "same")}
    assert all(message.content.startswith("Error: the arguments are not a JSON") for message in results[:2])
    assert [message.content for message in results[2:]] == [
        "Error: order must be of type string, not integer",
        "Error: unknown argument state",
        "Error: order is required",
        "Error: unknown tool SORRY",
        "null",
        '{"status": "cancelled", "shipped": false}',
        "",
    ]
    assert [(use.result, use.refused) for use in played.uses] == [(m.content, m.is_error) for m in results]
    assert [use.arguments for use in played.uses[:3]] == ['{"order": ', "[1]", {"order": 7}]


def test_a_refusal_is_rolled_back(shop):
    refusal, look = shop([calls(("cancel", {"order": "a"}), ("look", {"order": "a"})), says("No")]).uses
    assert (refusal.result, refusal.refused, refusal.changes) == ("Error: it has shipped", True, ())
    assert json.loads(look.result)["status"] == "open"


def test_the_record_keeps_the_arguments_as_they_were_given(shop):
    [use] = shop([calls(("note", {"lines": ["é"]})), says("Noted")]).uses
    assert (use.arguments, use.result) == ({"lines": ["é"]}, '["é", "signed"]')
    assert use.changes == (Change(path=("notes",), value=["é", "signed"]),)


def test_a_lone_surrogate_from_a_tool_is_mended(shop):
    [use] = shop([calls(("echo", '{"value": "\\\\\\ud800\\u0000"}')), says("Odd")]).uses
    assert use.result == "\\\ufffd\0"


def test_a_tool_that_prints_reads_and_forks_does_not_disturb_the_door(shop):
    played = shop([calls(("chatter", {})), says("Done")])
    assert [use.result for use in played.uses] == [""]
    assert "straight to stdout" in played.log


def test_only_a_successful_ending_tool_ends_the_conversation_and_after_the_other_calls(shop):
    replies = [calls(("transfer", {})), calls(("transfer", {"why": "cross"}), ("cancel", {"order": "b"}))]
    played = shop(replies, customer=[], ends=("transfer",))
    assert [(use.name, use.refused) for use in played.uses] == [
        ("transfer", True),
        ("transfer", False),
        ("cancel", False),
    ]


def test_a_paused_message_goes_back_exactly_as_it_came(shop):
    paused = says("Hm", "pause", native={"anthropic": [{"z": 1.0, "signature": "é\n", "a": True}]})
    played = shop([paused, says("Done")])
    assert played.requests[1].messages[-1].model_dump_json() == paused.message.model_dump_json()
    assert played.done.output == "Done"


def test_the_calls_of_a_reply_that_broke_its_schema_are_not_run(shop):
    played = shop([calls(("cancel", {"order": "b"})).model_copy(update={"stop": "invalid"})])
    assert (played.uses, played.done.failure.category) == ([], "invalid_output")


def test_a_thousand_steps_stay_within_a_small_output_limit(shop, tight_backend):
    played = shop([calls(("echo", {"value": "x" * 500}))] * 999 + [says("Phew")], on=tight_backend)
    assert len(played.requests[-1].messages) == 2 + 2 * 999
    assert played.requests[-1].messages[3] == Message(role="tool", content="x" * 500, tool_call_id="same")
