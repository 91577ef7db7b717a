"""The database of each earlier release is migrated, and then read whole through the API."""

import json

import pytest

from orchestrator.database import migrate
from tests.migration.reading import api_on, read_everything
from tests.migration.storing import RELEASES, figures
from trialyard.embedded import backups

STORED = sorted(RELEASES.glob("*.dump"))


def test_a_release_is_stored():
    assert STORED


@pytest.mark.slow
@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.stem)
def test_a_stored_release_migrates_and_reads_as_it_did(stored, database_url):
    backups.load(database_url, stored)
    migrate.upgrade(database_url)
    with api_on(database_url) as client:
        answers = read_everything(client)

    assert [
        address for found in answers.values() for address in found if found[address].is_server_error
    ] == []
    then, now = json.loads(stored.with_suffix(".json").read_text()), figures(answers)
    assert then["read"]["/v1/trials/{trial_id}"] == sum(
        one["trials"]["total"] for one in then["reports"].values()
    )
    assert {route: now["read"].get(route) for route in then["read"]} == then["read"]
    assert _within(then["reports"], now["reports"]) == then["reports"]


def _within(then, now):
    """Without the keys that later releases have added."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {key: _within(then[key], now[key]) for key in then if key in now}
    return now
