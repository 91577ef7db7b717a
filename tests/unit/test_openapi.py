"""The REST contract. After a deliberate change: python -m tests.unit.test_openapi"""

import json
from pathlib import Path

import sqlalchemy as sa

from api.app import create_app

PINNED = Path(__file__).resolve().parents[2] / "docs" / "openapi.json"


def current():
    return create_app(sa.create_engine("postgresql+psycopg://")).openapi()


def test_the_openapi_document_is_the_pinned_one():
    assert current() == json.loads(PINNED.read_text())


if __name__ == "__main__":
    PINNED.write_text(json.dumps(current(), indent=1, sort_keys=True) + "\n")
