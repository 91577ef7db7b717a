"""One service for the tests that leave it as they found it, and a new one for each that breaks it."""

from contextlib import ExitStack

import pytest
from typer.testing import CliRunner

from tests.model_server import ModelServer
from tests.service import TOKEN, Service, settings_for
from trialyard.cli.app import app
from trialyard.embedded import programs
from trialyard.embedded.servers import Postgres, Redis


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    # On servers of its own, as other tests stop and wipe theirs.
    folder = tmp_path_factory.mktemp("service")
    with (
        Postgres(programs.ensure(), folder / "postgres") as postgres,
        Redis(programs.ensure(), folder / "redis") as redis,
        ModelServer() as model,
        Service(postgres.create_database(), redis.url, folder, settings_for(model.url), workers=2) as service,
    ):
        yield model, service


@pytest.fixture
def model(_shared):
    """The model of every service here. It answers "yes" until a test gives it another handler."""
    server, _ = _shared
    with server.lent(lambda seen: "yes"):
        yield server


@pytest.fixture
def service(_shared, model):
    _, running = _shared
    running.age_totals()
    yield running
    running.cancel_all()


@pytest.fixture
def trialyard(service, monkeypatch):
    """Runs a command against the service, and gives what it printed on one line."""
    monkeypatch.setenv("TRIALYARD_URL", service.url)
    monkeypatch.setenv("TRIALYARD_TOKEN", TOKEN)

    def run(*arguments, code=0):
        result = CliRunner().invoke(app, [*map(str, arguments)])
        assert result.exit_code == code, result.output
        return " ".join(result.output.split())

    return run


@pytest.fixture
def own_service(database_url, redis_url, tmp_path):
    """Starts a service and its model, given the model's handler and the arguments of `Service`."""
    with ExitStack() as stack:

        def start(handler, settings="", **options):
            model = stack.enter_context(ModelServer(handler))
            service = Service(database_url, redis_url, tmp_path, settings_for(model.url, settings), **options)
            stack.enter_context(service)
            stack.callback(model.closing.set)
            return model, service

        yield start
