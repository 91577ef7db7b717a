"""Candidates and reviews, for a person to read."""

import json
from collections.abc import Iterator, Sequence

from pydantic import JsonValue

from orchestrator.reviews.views import Candidate, Review, ReviewDetail, Work
from orchestrator.testsets.cases import Case
from orchestrator.trials.record import Speech
from trialyard.cli.terminal import heading, pairs, say, shortened, table

_MAX_TEXT = 20_000


def print_candidates(found: Sequence[Candidate]) -> None:
    if not found:
        say("No candidates.")
        return
    rows = (
        (str(one.id), one.test_set, _words(one.case.input or one.case.customer or "")[:60], _standing(one))
        for one in found
    )
    table((">candidate", "test set", "input", "state"), rows)


def print_candidate(one: Candidate) -> None:
    say(f"Candidate {one.id} for {one.test_set}: {_standing(one)}", "bold")
    rows = [("From", f"{one.origin}, by {one.drafted_by or one.created_by}")]
    notes = {"Note": one.note, "Replaces": one.replaces, "Reason": one.reason}
    rows += [(name, text) for name, text in notes.items() if text]
    rows += _case_rows(one.case)
    if wrong := one.case.likely_wrong:
        rows.append(("Likely wrong", _words(wrong.model_dump(mode="json", exclude_defaults=True))))
    for flag in one.flags:
        cause = f" ({flag.reason})" if flag.reason else ""
        rows.append(("Not in the input", f"{flag.field} = {_words(flag.value)}{cause}"))
    for twin in one.duplicates:
        name = f"case {twin.case_id}" if twin.case_id else f"candidate {twin.candidate_id}"
        rows.append(("Nearly repeats", f"{'held-out ' * twin.holdout}{name} ({twin.similarity:.0%} alike)"))
    pairs(rows)
    if one.blocked:
        say(f"It cannot be accepted: {one.blocked}.", "yellow")


def print_reviews(found: Sequence[Review]) -> None:
    if not found:
        say("No reviews.")
        return
    rows = (
        (
            str(one.id),
            one.test_set,
            one.case_id or "",
            one.source,
            one.label.verdict if one.label else "waiting",
            one.graded.status if one.graded else "",
        )
        for one in found
    )
    table((">review", "test set", "case", "=source", "=label", "=graded"), rows)


def print_review(one: ReviewDetail) -> None:
    say(f"Review {one.id} of {one.test_set}: {one.case_id or 'a live reply'}", "bold")
    pairs(_case_rows(one.case))
    heading("What happened")
    pairs(_work_rows(one.work) if one.work else [("", "The trial's record is no longer kept.")])
    if one.conditions:
        heading("Conditions")
        pairs((str(position), condition.text) for position, condition in enumerate(one.conditions))
    if one.label:
        say()
        print_label(one)


def print_label(one: ReviewDetail) -> None:
    if label := one.label:
        fault = f", with the {label.fault} at fault" if label.fault else ""
        say(f"Review {one.id} is labelled {label.verdict}{fault}, by {label.labelled_by}. {label.note or ''}")
    if graded := one.graded:
        say(f"The graders {graded.status} trial {graded.trial_id}{f': {one.cause}' if one.cause else '.'}")


def _standing(one: Candidate) -> str:
    if one.status != "open":
        return f"in {one.test_set}@{one.version}" if one.version else one.status
    state = (
        "unsupported: " + ", ".join(one.unsupported) if one.flags else "to edit" if one.blocked else "ready"
    )
    return "; ".join(
        [state, *["near-duplicate"] * bool(one.duplicates), *["model-labelled"] * one.model_labelled]
    )


def _case_rows(case: Case) -> Iterator[tuple[str, str]]:
    parts: dict[str, JsonValue] = {
        "Input": case.input,
        "Story": case.customer,
        "Setup": [edit.model_dump(mode="json") for edit in case.setup],
        "Attachments": ", ".join(case.attachments),
        "Expected": case.expected.model_dump(mode="json", exclude_defaults=True),
    }
    return ((name, _words(part)) for name, part in parts.items() if part)


def _work_rows(work: Work) -> Iterator[tuple[str, str]]:
    for turn in work.turns:
        if isinstance(turn, Speech):
            yield "aside" if turn.aside else turn.role, _words(turn.text)
        else:
            yield "tool" if turn.by == "agent" else "customer's tool", f"{turn.name} {_words(turn.arguments)}"
            yield "  refused" if turn.refused else "  result", shortened(turn.result, 600)
    yield from ((f"step {name}", _words(output)) for name, output in work.steps.items())
    for change in work.left:
        yield "left", f"/{'/'.join(change.path)}: {'removed' if change.removed else _words(change.value)}"
    if not work.repeats_output:
        yield "output", _words(work.output)
    if work.stopped:
        yield "stopped", work.stopped


def _words(value: JsonValue) -> str:
    return shortened(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), _MAX_TEXT)
