"""What differs in how two nights were run, on our side or the provider's."""

from collections.abc import Iterator, Sequence

from orchestrator.alerts.views import Change
from orchestrator.drift.records import Fact, Record, Served
from orchestrator.results.cases import Totals
from orchestrator.text import dump_json

# A provider that shows more than this in one night has fingerprints that identify nothing.
_MOST_FINGERPRINTS = 5


def facts_of(totals: Totals) -> list[Fact]:
    plan = totals.plan
    facts = [
        Fact(what="pipeline", value=str(plan.pipeline or "the default")),
        Fact(what="test_set", value=str(totals.graded_against)),
        Fact(what="image", value=plan.image_digest or "none"),
        Fact(what="caps", value=plan.caps.model_dump_json()),
    ]
    for step, model in plan.models.items():
        settings = model.settings.model_dump(mode="json", exclude={"model"}, exclude_none=True)
        name = f"replay/{model.recording}" if model.recording else model.settings.model
        facts.append(Fact(what="model", step=step, value=name))
        facts.append(Fact(what="settings", step=step, value=dump_json(settings)))
        if model.price:
            rates = f"${model.price.rates.input} in and ${model.price.rates.output} out"
            facts.append(Fact(what="price", step=step, value=rates))
    return facts + [Fact(what=f"label {name}", value=value) for name, value in plan.labels.items()]


def changes_between(earlier: Sequence[Record], now: Record) -> list[Change]:
    """`earlier` is newest first, and not empty."""
    before = {(fact.what, fact.step): fact.value for fact in earlier[0].facts}
    ours = [
        Change(what=fact.what, step=fact.step, before=was, after=fact.value)
        for fact in now.facts
        if (was := before.get((fact.what, fact.step), fact.value)) != fact.value
    ]
    return ours + silent_changes([record.served for record in earlier], now.served)


def silent_changes(earlier: Sequence[dict[str, Served]], now: dict[str, Served]) -> list[Change]:
    """Where the same name was asked for and another model answered. `earlier` is newest first."""
    changes: list[Change] = []
    for step, served in now.items():
        past = [night[step] for night in earlier if step in night]
        if past and past[0].asked_for == served.asked_for:
            changes += _silent(step, [each for each in past if each.asked_for == served.asked_for], served)
    return changes


def _silent(step: str, past: Sequence[Served], now: Served) -> Iterator[Change]:
    """A provider may spread its calls over several builds, so meeting one again is no change."""
    last, models = past[0], set(now.models)
    is_new = models - {model for each in past for model in each.models}
    if models and last.models and (is_new or models.isdisjoint(last.models)):
        yield Change(
            what="served_model", step=step, before=", ".join(last.models), after=", ".join(now.models)
        )
    elif all(0 < len(each.fingerprints) <= _MOST_FINGERPRINTS for each in (last, now)) and all(
        set(now.fingerprints).isdisjoint(each.fingerprints) for each in past
    ):
        before, after = (", ".join(each.fingerprints) for each in (last, now))
        yield Change(what="fingerprint", step=step, before=before, after=after)
