"""`trialyard doctor --model` on a real model."""

import pytest
from typer.testing import CliRunner

from tests.acceptance.test_doctor import findings
from tests.acceptance.test_local_model import provider
from tests.beds.local_model import serving
from tests.service import TOKEN, Service
from trialyard.cli.app import app

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize(("kind", "schema"), [("openai", "ok"), ("anthropic", "FAULT")])
def test_what_llama_cpp_ignores_is_found(database_url, redis_url, tmp_path, kind, schema):
    with (
        serving() as url,
        Service(database_url, redis_url, tmp_path, provider("local", kind, url)) as service,
    ):
        variables = {"TRIALYARD_URL": service.url, "TRIALYARD_TOKEN": TOKEN}
        found = findings(CliRunner().invoke(app, ["doctor", "--model", "local/smol"], env=variables), 2)
    assert [found[check][0] for check in ("usage", "schema", "context")] == ["ok", schema, "note"], found
    # This model's chat template has no place for tools.
    assert "dropped the tools" in found["tools"][1]
