import pytest

from orchestrator.grading.grade import Difference, Grade
from orchestrator.grading.graders import Context, broken, grade, passes_by_doing_nothing
from orchestrator.testsets.cases import Expected, Manifest
from orchestrator.testsets.environment import Change, EndState
from orchestrator.testsets.pointers import keys_of
from orchestrator.trials.record import Failure, Record, Speech, ToolUse

START = {
    "orders": {"W1": {"status": "open", "items": ["a", "b", "c"]}, "W2": {"status": "open"}},
    "staff": [{"name": "Ann", "shift": 1}, {"name": "Bo", "shift": 2}],
}


def use(name, writes=None, *, refused=False, **arguments):
    changes = [
        Change(path=keys_of(path), removed=True) if value is ... else Change(path=keys_of(path), value=value)
        for path, value in (writes or {}).items()
    ]
    return ToolUse(name=name, arguments=arguments, result="", refused=refused, changes=changes)


def said(text, *, role="agent", aside=False):
    return Speech(role=role, text=text, aside=aside)


def context(end_state=None, **rules):
    manifest = Manifest(environment={"ends_conversation": ["transfer"]}, grading=rules)
    return Context(manifest, START, end_state)


def graded(expected, *turns, within=None, **record):
    return grade(Record(turns=turns, **record), Expected(**expected), within or context())


CANCEL = use("cancel", {"/orders/W1/status": "cancelled"})
CANCEL_OTHER = use("cancel", {"/orders/W2/status": "cancelled"})
LOG = use("look", {"/log": ["looked"]})
CANCELLED = EndState(changes=CANCEL.changes, changed_by=("cancel",))
BY_ACTIONS = {"actions": [{"name": "cancel"}]}
BY_CHANGES = {"changes": {"/orders/W1/status": "cancelled"}}


@pytest.mark.parametrize(("expected", "end_state"), [(BY_ACTIONS, CANCELLED), (BY_CHANGES, None)])
@pytest.mark.parametrize(
    ("turns", "category"),
    [
        ([LOG, CANCEL, said("Refunded $5.")], None),
        ([use("edit", {"/orders/W1/status": "cancelled"}), said("5")], None),
        ([CANCEL, said("Refunded $50.")], "wrong_reply"),
        ([said("I cancelled it and refunded 5.")], "no_change"),
        ([LOG, use("cancel", refused=True)], "no_change"),
        ([CANCEL, use("reopen", {"/orders/W1/status": "open"})], "no_change"),
        ([use("edit", {"/orders/W2/status": "held"})], "skipped_change"),
        ([CANCEL, CANCEL_OTHER], "unwanted_change"),
        ([LOG, use("cancel", {"/orders/W1/status": "void"})], "wrong_details"),
    ],
)
def test_a_failure_gets_the_first_category_that_fits(expected, end_state, turns, category):
    result = graded(expected | {"reply_contains": ["5"]}, *turns, within=context(end_state, ignore=["/log"]))
    assert (result.status, result.category) == ("failed" if category else "passed", category)


def test_a_failure_has_the_exact_differences():
    assert graded(BY_CHANGES, use("edit", {"/orders/W2": ..., "/orders/a~1b": 1})).differences == (
        Difference(path="/orders/W1/status", expected="cancelled", actual="open"),
        Difference(path="/orders/W2", kind="missing", expected={"status": "open"}),
        Difference(path="/orders/a~1b", kind="unexpected", actual=1),
    )


def test_differences_are_bounded_in_number_and_size_and_the_rest_are_counted():
    result = graded({"actions": []}, use("flood", {f"/orders/X{n}": ["x" * 5000] for n in range(70)}))
    assert len(result.differences) == 50
    assert "50 of 70 differences" in result.cause
    assert result.differences[0].actual.endswith("x... (5,004 characters in all)")


@pytest.mark.parametrize("expected", [{"actions": []}, {"changes": {}}, {"removed": []}])
def test_an_empty_expectation_of_the_state_forbids_every_change(expected):
    assert graded(expected, CANCEL).category == "unwanted_change"
    assert passes_by_doing_nothing(Expected(**expected), context())


def test_without_an_expectation_of_the_state_any_change_passes():
    assert graded({"reply_contains": ["done"]}, CANCEL, said("Done")) == Grade(status="passed")


def test_changes_and_removals_apply_on_top_of_the_actions():
    expected = BY_ACTIONS | {
        "changes": {"/orders/W1/items/-": "e", "/orders/W1/items/3": "d"},
        "removed": ["/orders/W1/items/0", "/orders/W1/items/2", "/orders/W2"],
    }
    edit = use("edit", {"/orders/W1/items": ["b", "d", "e"], "/orders/W2": ...})
    assert graded(expected, CANCEL, edit, within=context(CANCELLED)).status == "passed"


def test_a_list_in_another_order_passes_only_if_declared_unordered():
    reorder = use("edit", {"/orders/W1/items": ["c", "b", "a"]})
    assert graded({"actions": []}, reorder).status == "failed"
    assert graded({"actions": []}, reorder, within=context(unordered=["/orders/*/items"])).status == "passed"


@pytest.mark.parametrize(
    ("rules", "writes", "paths"),
    [
        ({"unchanged": ["/orders/W2"]}, {"/orders/W1/status": "x"}, []),
        ({"unchanged": ["/orders/*/status"]}, {"/orders/W3": {"status": "x"}}, []),
        ({"unchanged": ["/orders"]}, {"/orders/W3": {}}, ["/orders/W3"]),
        (
            {"unchanged": ["/orders/*/status", "/orders/W2/status"]},
            {"/orders/W2": ...},
            ["/orders/W2/status"],
        ),
        ({"unchanged": ["/orders/W2/status"]}, {"/orders/W2": None}, ["/orders/W2/status"]),
        ({"unchanged": ["/orders"], "ignore": ["/orders/*/status"]}, {"/orders/W2/status": "x"}, []),
        (
            {"unchanged": ["/orders/W2"], "ignore": ["/orders"]},
            {"/orders/W2/status": 1},
            ["/orders/W2/status"],
        ),
        ({"unchanged": ["/staff/1/name"]}, {"/staff": [{}, {"name": "Cy"}]}, ["/staff/1/name"]),
        ({"unchanged": ["/staff/*/name"], "unordered": ["/staff"]}, {"/staff": START["staff"][::-1]}, []),
        (
            {"unchanged": ["/staff/*/name"], "unordered": ["/staff"]},
            {"/staff": START["staff"][1:]},
            ["/staff"],
        ),
    ],
)
def test_unchanged_paths_must_equal_the_start(rules, writes, paths):
    result = graded(rules, use("edit", writes))
    assert [difference.path for difference in result.differences] == paths
    assert result.category == ("unwanted_change" if paths else None)


def test_only_what_the_customer_heard_from_the_agent_counts_as_a_reply():
    turns = [said("Is it 42?", role="customer"), said("42", aside=True), use("look")]
    assert graded({"reply_contains": ["42"]}, *turns, output="42").differences == (
        Difference(path="reply", kind="missing", expected="42"),
    )
    assert graded({"reply_contains": ["42", "bye"]}, said("42"), *turns, said("Bye")).status == "passed"


def test_a_prompt_step_s_reply_is_the_values_in_its_output():
    assert graded({"reply_contains": ["42"]}, output="It is 42!").status == "passed"
    assert graded({"reply_contains": ["42"]}, output={"total": [42]}).status == "passed"
    assert graded({"reply_contains": ["total"]}, output={"total": [42]}).category == "wrong_reply"


def test_any_accepted_answer_passes():
    assert graded({"answer": ["Leprosy", "Hansen's disease"]}, output="leprosy.").status == "passed"
    result = graded({"answer": 0}, output="10")
    assert result.category == "wrong_answer"
    assert result.differences == (Difference(path="answer", expected=0, actual="10"),)


@pytest.mark.parametrize("expected", [{"answer": 42}, {"reply_contains": ["42"]}])
def test_a_reply_cut_short_is_blamed_only_if_it_is_wrong(expected):
    assert graded(expected, output="4", truncated=True).category == "truncated"
    assert graded(expected, output="42", truncated=True).status == "passed"


@pytest.mark.parametrize(
    ("call", "category"),
    [
        (use("pay", card={"id": 1.0, "kind": "gift"}, note="hi"), None),
        (use("pay", card={"id": 1}, refused=True), "missing_call"),
        (use("pay", card={"id": True}), "missing_call"),
        (use("refund", card={"id": 1}), "missing_call"),
    ],
)
def test_a_required_call_must_succeed_and_include_the_arguments(call, category):
    expected = {"required_calls": [{"name": "pay", "arguments": {"card": {"id": 1}}}]}
    assert graded(expected, call).category == category


def test_a_forbidden_call_fails_even_when_refused_or_malformed():
    attempt = ToolUse(name="refund", arguments="{oops", result="Error", refused=True)
    assert (
        graded(BY_CHANGES, attempt, within=context(forbidden_calls=["refund"])).category == "forbidden_call"
    )
    narrow = {"forbidden_calls": [{"name": "refund", "arguments": {"order": "W2"}}]}
    assert graded(narrow, attempt, use("refund", order="W1")).status == "passed"


@pytest.mark.parametrize(
    ("expected", "turns", "category", "handoff"),
    [
        ({"handoff": True}, [use("transfer")], None, "needed"),
        ({"handoff": True}, [use("transfer", refused=True)], "missed_handoff", "missed"),
        ({"handoff": False}, [use("transfer")], "needless_handoff", "needless"),
        ({"handoff": False}, [], None, None),
        ({"actions": []}, [use("transfer")], None, "needless"),
        ({"actions": [{"name": "transfer"}]}, [], None, "missed"),
        ({"required_calls": ["transfer"]}, [], "missing_call", "missed"),
    ],
)
def test_a_hand_off_is_always_counted_but_graded_only_if_stated(expected, turns, category, handoff):
    result = graded(expected, *turns, within=context(EndState()))
    assert (result.category, result.handoff) == (category, handoff)


def test_a_capped_trial_fails_even_with_the_right_state_and_keeps_its_differences():
    capped = Failure(category="capped", cause="30 steps", cap="steps")
    assert graded(BY_CHANGES, CANCEL, failure=capped) == Grade(
        status="failed", category="capped", cause="30 steps"
    )
    result = graded(BY_CHANGES, failure=capped)
    assert (result.category, [one.path for one in result.differences]) == ("capped", ["/orders/W1/status"])


@pytest.mark.parametrize(
    ("expected", "end_state", "cause"),
    [
        (BY_ACTIONS, EndState(broken="cancel was refused"), "cancel was refused"),
        (BY_ACTIONS, None, "has not been worked out"),
        (BY_ACTIONS | {"removed": ["/orders/W9"]}, CANCELLED, "the state has no '/orders/W9'"),
        (BY_ACTIONS | {"unchanged": ["/orders/W1"]}, CANCELLED, "listed in `unchanged`"),
        ({"required_calls": ["pay"], "forbidden_calls": ["pay"]}, None, "both required and forbidden"),
        ({"required_calls": ["transfer"], "handoff": False}, None, "`handoff` is false"),
    ],
)
def test_a_broken_case_is_an_error_and_never_a_verdict(expected, end_state, cause):
    result = graded(expected, within=context(end_state), failure=Failure(category="refused", cause="no"))
    assert (result.status, result.category) == ("error", "broken_case")
    assert cause in result.cause
    assert result.cause == broken(Expected(**expected), context(end_state))
    assert not passes_by_doing_nothing(Expected(**expected), context(end_state))


def test_a_record_that_does_not_fit_the_state_is_an_error_between_two_grades():
    results = [graded(BY_CHANGES, turn) for turn in (CANCEL, use("edit", {"/nowhere/a": 1}), CANCEL_OTHER)]
    assert [result.status for result in results] == ["passed", "error", "failed"]
