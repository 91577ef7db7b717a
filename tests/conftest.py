"""Real Postgres, Redis and bubblewrap for every test that asks, and nothing of the developer's own."""

import os
import signal
from pathlib import Path

import pytest
from redis import Redis as RedisClient

from trialyard.embedded import programs
from trialyard.embedded.servers import Postgres, Redis

pytest_plugins = ["tests.beds.fixtures"]

TIERS = ("slow", "heavy")
CHECKOUT = Path(__file__).resolve().parents[1]
REFERENCE_DATA = Path(os.environ.get("TRIALYARD_REFERENCE_DATA") or CHECKOUT.parent / "shared" / "data")


def pytest_configure():
    # A shell starts a background command with SIGINT ignored, which the commands under test would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Before collection, so that neither an import nor a fixture of any scope sees a real key or service.
    for name in list(os.environ):
        if name.startswith(("TRIALYARD_", "ANTHROPIC_", "OPENAI_", "CELERY_", "PG")) or name.endswith(
            "_API_KEY"
        ):
            del os.environ[name]
    # Parallel runners start after this, and each reads the variable anew.
    os.environ["TRIALYARD_REFERENCE_DATA"] = str(REFERENCE_DATA)


def pytest_addoption(parser):
    for tier in TIERS:
        parser.addoption(f"--{tier}", action="store_true", help=f"also run the tests marked {tier}")


def pytest_collection_modifyitems(config, items):
    for tier in TIERS:
        for item in items:
            if item.get_closest_marker(tier) and not config.getoption(f"--{tier}"):
                item.add_marker(pytest.mark.skip(reason=f"{tier}: run with --{tier}, as .ci/run does"))


@pytest.fixture(scope="session", autouse=True)
def _own_default_data_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data-home")))
        yield


@pytest.fixture(scope="session")
def bwrap():
    return programs.bwrap()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(programs.ensure(), tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    with Redis(programs.ensure(), tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def database_url(postgres):
    postgres.start()  # a test that stopped it may have failed before starting it again
    url = postgres.create_database()
    yield url
    postgres.start()
    postgres.drop_database(url)


@pytest.fixture
def redis_url(redis):
    redis.start()
    with RedisClient.from_url(redis.url) as client:
        client.flushall()
    return redis.url


@pytest.fixture(scope="session")
def reference_data():
    if not REFERENCE_DATA.is_dir():
        reason = f"no reference data at {REFERENCE_DATA}; set TRIALYARD_REFERENCE_DATA"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return REFERENCE_DATA.resolve()
