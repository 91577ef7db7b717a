"""From the field verdicts of many trials to their counts, quote scores, precision and recall."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from orchestrator.reports.facts import CaseFacts, FieldFacts
from orchestrator.reports.views import FieldCounts, FieldFigures, FormFigures, LabelScores, Quotes, Share
from orchestrator.statistics.intervals import mean_interval

_MOST_UNASKED = 50

_Topic = tuple[str | None, ...]
"""The denominator of a share: a step and "quotes", or a step, a field, a label and a role."""


def form_figures(cases: Sequence[CaseFacts]) -> dict[str | None, FormFigures]:
    """By step, with None for the pipeline's output."""
    by_case = [[trial.fields for trial in case.trials if trial.fields and trial.is_graded] for case in cases]
    marks = Counter(chain.from_iterable(chain.from_iterable(by_case)))
    topics = {mark: frozenset(_topics(mark)) for mark in marks}
    reach: Counter[_Topic] = Counter()
    if any(topics.values()):
        kinds = Counter(frozenset(map(topics.__getitem__, chain.from_iterable(case))) for case in by_case)
        for kind, count in kinds.items():
            for topic in frozenset().union(*kind):
                reach[topic] += count
    by_step: defaultdict[str | None, dict[FieldFacts, int]] = defaultdict(dict)
    for mark, count in marks.items():
        by_step[mark.step][mark] = count
    return {step: _form(step, counts, reach) for step, counts in by_step.items()}


def _topics(mark: FieldFacts) -> Iterator[_Topic]:
    if mark.quote_found is not None:
        yield mark.step, "quotes"
    for label, role in ((mark.expected_label, "expected"), (mark.given_label, "given")):
        if label is not None:
            yield mark.step, mark.field, label, role
            yield mark.step, mark.field, label, "either"


def _form(step: str | None, marks: Mapping[FieldFacts, int], reach: Mapping[_Topic, int]) -> FormFigures:
    by_field: defaultdict[str, dict[FieldFacts, int]] = defaultdict(dict)
    unasked: Counter[str] = Counter()
    for mark, count in marks.items():
        if mark.verdict:
            by_field[mark.field][mark] = count
        else:
            unasked[mark.field] += count
    found, not_found = _quotes(marks, True), _quotes(marks, False)
    score = _share(found, found + not_found, reach[step, "quotes"])
    return FormFigures(
        fields=FieldCounts(**_verdicts(marks)),
        by_field={
            name: FieldFigures(
                **_verdicts(counts),
                bad_quotes=_quotes(counts, False),
                labels=dict(_labels((step, name), counts, reach)),
            )
            for name, counts in by_field.items()
        },
        quotes=Quotes(checked=found + not_found, found=found, score=score) if score else None,
        unasked=dict(sorted(unasked.items(), key=lambda item: (-item[1], item[0]))[:_MOST_UNASKED]),
    )


def _verdicts(marks: Mapping[FieldFacts, int]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for mark, count in marks.items():
        if mark.verdict:
            counts[mark.verdict] += count
    return counts


def _quotes(marks: Mapping[FieldFacts, int], found: bool) -> int:
    return sum(count for mark, count in marks.items() if mark.quote_found is found)


def _labels(
    field: _Topic, marks: Mapping[FieldFacts, int], reach: Mapping[_Topic, int]
) -> Iterator[tuple[str, LabelScores]]:
    expected: Counter[str | None] = Counter()
    given: Counter[str | None] = Counter()
    agreed: Counter[str | None] = Counter()
    for mark, count in marks.items():
        expected[mark.expected_label] += count
        given[mark.given_label] += count
        if mark.expected_label == mark.given_label:
            agreed[mark.given_label] += count
    for label in sorted(filter(None, expected | given)):
        either = expected[label] + given[label] - agreed[label]
        # F1 is no share of anything, but it rises with this one: F1 = 2J / (1 + J).
        overlap = _bounds(agreed[label] / either, reach[*field, label, "either"])
        scores = LabelScores(
            expected=expected[label],
            given=given[label],
            precision=_share(agreed[label], given[label], reach[*field, label, "given"]),
            recall=_share(agreed[label], expected[label], reach[*field, label, "expected"]),
            f1=Share(**{name: 2 * share / (1 + share) for name, share in overlap}),
        )
        yield label, scores


def _share(part: int, whole: int, cases: int) -> Share | None:
    return _bounds(part / whole, cases) if whole else None


def _bounds(share: float, cases: int) -> Share:
    """As wide as if each case's values were all right or all wrong together."""
    low, high = mean_interval(cases, share * cases, share * cases)
    return Share(value=share, low=low, high=high)
