"""A gate as a comment for a pull request."""

import re
from collections.abc import Iterator, Sequence

from orchestrator.comparing import wording
from orchestrator.comparing.views import Share
from orchestrator.gates.links import Links
from orchestrator.gates.views import Gate, Invention, RuleResult

# GitHub takes a comment of 65,536 characters.
_MOST_CHARACTERS = 60_000
_MOST_ROWS = 20
_TRIALS_LINKED = 3
_ORDER = ("failed", "unmeasured", "overridden", "passed")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
# What a forge turns into a link, a mention, an emoji or a reference even when it is escaped.
_LIVE = re.compile(r"[@#!:](?=\S)|www(?=\.)", re.IGNORECASE)


def markdown(gate: Gate, links: Links) -> str:
    lines, size = [], 0
    for line in _lines(gate, links):
        if (size := size + len(line) + 1) > _MOST_CHARACTERS:
            lines += ["", "The rest does not fit in a comment."]
            break
        lines.append(line)
    return "\n".join(lines) + "\n"


def _lines(gate: Gate, links: Links) -> Iterator[str]:
    yield from (f"## Trialyard gate: {gate.status}", "", _text(gate.summary), "")
    counts = gate.trials
    against = ""
    if pinned := gate.baseline:
        against = (
            f" against [{_text(pinned.name or pinned.job_id)}]({links.job(pinned.job_id, pinned.revision)})"
        )
    yield (
        f"Job [{gate.job_id}]({links.job(gate.job_id, gate.revision)}){against}: {counts.passed:,} passed, "
        f"{counts.failed:,} failed, {counts.error:,} in error, {counts.skipped:,} skipped."
    )
    if gate.change:
        yield f"{wording.movement(1, gate.change)}."
    rules = sorted(gate.rules, key=lambda rule: _ORDER.index(rule.status))
    yield from _table(("Rule", "Result", "Why"), [_rule(rule, gate, links) for rule in rules])
    if gate.new_inventions or gate.unlisted_inventions:
        yield from ("", "### New inventions")
        rows = [_invention(one, gate, links) for one in gate.new_inventions[:_MOST_ROWS]]
        yield from _table(("Case", "Field", "Baseline", "Candidate", "Confirmed", "Trials"), rows)
        if rest := len(gate.new_inventions) - len(rows) + gate.unlisted_inventions:
            yield from ("", f"Not listed here: {rest:,}.")
    if gate.lost:
        yield from ("", "### Cases that pass less often")
        rows = [
            (
                _case(one.case_id, gate, links),
                _of(one.baseline),
                _of(one.candidate),
                _trials(one.candidate, links),
            )
            for one in gate.lost[:_MOST_ROWS]
        ]
        yield from _table(("Case", "Baseline", "Candidate", "Failed trials"), rows)
        if len(gate.lost) > len(rows):
            yield from ("", f"These are the {len(rows)} that fell most.")
    for note in gate.notes:
        yield from ("", f"Note: {_text(note)}")


def _rule(rule: RuleResult, gate: Gate, links: Links) -> Sequence[str]:
    why = _text(rule.detail)
    if rule.case_ids:
        why += f" See {', '.join(_case(case_id, gate, links) for case_id in rule.case_ids[:5])}."
    if rule.override:
        why += f" Overridden by {_text(rule.override.by)}: {_text(rule.override.reason)}"
    return _text(rule.rule), f"**{rule.status}**" if rule.blocks else rule.status, why


def _invention(one: Invention, gate: Gate, links: Links) -> Sequence[str]:
    return (
        _case(one.case_id, gate, links),
        _text(one.label),
        _of(one.baseline),
        _of(one.candidate),
        f"by the {one.confirmed_by}" if one.confirmed_by else "no",
        _trials(one.candidate, links),
    )


def _table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield ""
        for row in (titles, ["---"] * len(titles), *rows):
            yield f"| {' | '.join(row)} |"


def _case(case_id: str, gate: Gate, links: Links) -> str:
    return f"[{_text(case_id)}]({links.case(gate.job_id, case_id)})"


def _trials(share: Share, links: Links) -> str:
    return ", ".join(f"[{trial}]({links.trial(trial)})" for trial in share.trial_ids[:_TRIALS_LINKED])


def _of(share: Share) -> str:
    return f"{share.count} of {share.of}" if share.of else "-"


def _text(text: str) -> str:
    line = "".join(character if character.isprintable() else " " for character in text)
    return _LIVE.sub(r"\g<0>&#8288;", _MARKUP.sub(r"\\\g<0>", line))
