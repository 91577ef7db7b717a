"""A model's standing, from the operator's settings, the provider's list and the SDK, in that order."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from orchestrator.lifecycle.tables import listed_models
from orchestrator.lifecycle.views import Notice, Source, Standing, State
from orchestrator.providers.catalogue import Offer

# A provider's name can be given to another server, of which the old list says nothing.
_LIST_LASTS = timedelta(days=30)


def store_list(db: sa.Connection, provider: str, notices: Mapping[str, Notice]) -> None:
    """A model that the list leaves out keeps what was last said of it."""
    if notices:
        row = insert(listed_models).values(provider=provider, listed_at=sa.func.now())
        newer = {name: row.excluded[name] for name in ("notice", "listed_at")}
        db.execute(
            row.on_conflict_do_update(listed_models.primary_key, set_=newer),
            [{"name": name, "notice": notices[name].model_dump(mode="json")} for name in sorted(notices)],
        )


def standings(db: sa.Connection, offers: Iterable[Offer], name: str | None = None) -> dict[str, Standing]:
    """By `provider/model`: every model of which something is said, or only those with this name."""
    by_name = {offer.name: offer for offer in offers}
    query = sa.select(listed_models).where(
        listed_models.c.provider.in_(by_name), listed_models.c.listed_at > sa.func.now() - _LIST_LASTS
    )
    listed: defaultdict[str, dict[str, Notice]] = defaultdict(dict)
    for row in db.execute(query if name is None else query.where(listed_models.c.name == name)):
        listed[row.provider][row.name] = Notice.model_validate(row.notice)
    said: defaultdict[str, dict[Source, Notice]] = defaultdict(dict)
    for offer in by_name.values():
        sources: dict[Source, dict[str, Notice]] = {
            "settings": offer.lifecycle,
            "model list": listed[offer.name],
            "SDK": offer.sdk_notices,
        }
        for source, notices in sources.items():
            for model, notice in notices.items():
                if name in (None, model):
                    said[f"{offer.name}/{model}"][source] = notice
    today = datetime.now(UTC).date()
    return {model: settle(model, notices, today) for model, notices in sorted(said.items())}


def settle(model: str, notices: Mapping[Source, Notice], today: date) -> Standing:
    """`notices` has the most trusted first.

    Only the operator's date retires a model by passing. Vendors move theirs, and say when a model is gone.
    """
    state: State | None = None
    source: Source | None = None
    retires_on: date | None = None
    for speaker, notice in notices.items():
        if state is None and (notice.state or notice.retires_on):
            state, source = notice.state or "deprecated", speaker
        retires_on = notice.retires_on
        if retires_on and speaker == "settings" and retires_on <= today:
            state = "retired"
        if retires_on or notice.state == "active":
            break
    return Standing(
        model=model,
        state=state or "active",
        retires_on=retires_on,
        days_left=(retires_on - today).days if retires_on else None,
        replacement=next((notice.replacement for notice in notices.values() if notice.replacement), None),
        source=source,
    )
