import random

import pytest

from orchestrator.grading.fields.form import Form, infer_form
from orchestrator.reviews import likeness, support
from orchestrator.testsets.attachments import Attached
from orchestrator.testsets.cases import Case, Manifest

LETTER = (
    "Please send two pallets of M8 bolts to our Leeds depot, and put them on the usual account with Acme."
)


def case(given=LETTER, **more):
    return Case.model_validate({"id": "c", "input": given, "expected": {"answer": "x"}} | more)


def flagged(one, manifest=None, known=None, attached=None):
    form = support.form_for(one, manifest or Manifest(), known or Form())
    return [flag.field for flag in support.flags_of(one, attached or Attached(), form)]


def test_a_value_is_flagged_and_settled_at_any_depth():
    lines = [None, {"sku": "M8", "count": 2}, {"sku": "M10", "count": {"any_of": [7, 9]}}]
    steps = {"read": {"fields": {"a.b": ["Leeds", "Hull", "York"]}}}
    one = case(expected={"fields": {"lines": lines}, "steps": steps})
    assert flagged(one) == ["lines.2.sku", "lines.2.count", "read:a.b.1", "read:a.b.2"]
    form = support.form_for(one, Manifest(), Form())
    ways = {
        "read:a.b.2": "derived",
        "read:a.b.1": "blank",
        "lines.2.count": "uncertain",
        "lines.2.sku": "blank",
    }
    for field, how in ways.items():
        one, _ = support.resolve(one, Attached(), form, field, how)
    assert one.expected.fields["lines"][1:] == [lines[1], {"sku": None, "count": {"uncertain": [7, 9]}}]
    assert one.expected.steps["read"].fields == {"a.b": ["Leeds", {"derived": "York"}]}
    assert flagged(one) == []


def test_what_need_not_be_in_the_input_is_not_flagged():
    manifest = Manifest.model_validate({"fields": {"kind": ["order", "query"], "totals": "derived"}})
    one = case(expected={"fields": {"kind": "order", "totals": {"net": 80}, "urgent": False, "due": None}})
    assert flagged(one, manifest) == []
    assert flagged(case(expected={"fields": {"total": 80}}), attached=Attached(readable=False)) == []


def test_a_new_value_of_an_inferred_choice_must_be_in_the_input():
    known = infer_form({}, None, [{"kind": "new_order"}, {"kind": "query"}] * 4)
    assert flagged(case(expected={"fields": {"kind": "query"}}), known=known) == []
    assert flagged(case(expected={"fields": {"kind": "complaint"}}), known=known) == ["kind"]


def test_several_values_for_a_single_field_are_its_spellings():
    known = infer_form({}, None, [{"time": "7 pm", "sizes": ["M8"]}])
    confirmed = {"time": ["8 pm", "20:00"], "sizes": ["M8", "M10"]}
    assert support.as_expected(confirmed, known) == confirmed | {"time": {"any_of": ["8 pm", "20:00"]}}


def test_a_proposal_that_is_only_spelled_differently_is_no_wrong_result():
    one = case(expected={"fields": {"site": "Leeds"}})
    assert support.with_proposal(one, Attached(), Form(), {"site": "LEEDS."}).likely_wrong is None
    assert support.with_proposal(one, Attached(), Form(), {"site": "Hull"}).likely_wrong.output == {
        "site": "Hull"
    }


def chat(question):
    return case([{"role": "system", "content": LETTER * 3}, {"role": "user", "content": question}])


@pytest.mark.parametrize(
    ("one", "other", "near"),
    [
        (case(), case(LETTER.upper().replace(",", " ") + " Thanks!"), True),
        (case(), case({"body": LETTER}), True),
        (
            case("请把两箱螺栓送到北京的仓库并记在老账户上"),
            case("请把两箱螺栓送到北京的仓库并记在老账户上吧"),
            True,
        ),
        (case("What is the capital of France?"), case("What is the capital of Spain?"), False),
        (chat("Why?"), chat("When?"), False),
        (case(attachments=["a.png"]), case(attachments=["b.png"]), False),
        (case("?!"), case("..."), False),
    ],
)
def test_near_duplicates_are_told_from_different_cases(one, other, near):
    assert bool(list(likeness.near_duplicates([one, other]))) == near
    found = likeness.closest(likeness.sketch(one), likeness.stacked([likeness.sketch(other)]))
    assert (bool(found) and likeness.similarity(one, other) >= likeness.NEAR) == near


def test_each_lightly_edited_copy_is_found_among_many():
    rng = random.Random(0)
    texts = [[f"w{rng.randrange(3000)}" for _ in range(40)] for _ in range(200)]
    copies = [[*words[:20], "changed", *words[21:]] for words in texts[:50]]
    pairs = likeness.near_duplicates([case(" ".join(words)) for words in texts + copies])
    assert [pair[:2] for pair in pairs] == [(n, 200 + n) for n in range(50)]
