"""Schemathesis finds no 5xx on any route. FUZZ_SCALE=20 makes the run twenty times as long."""

import json
import re

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from tests.acceptance.test_every_route import BODIES, owned  # noqa: F401
from tests.fuzzing import SCALE, damaged_value, seeded
from tests.service import ok

EXAMPLES = 3
# Text that JSON can carry and that Postgres, UTF-8 or a float cannot.
AWKWARD = ["\\u0000", "\\ud800"]


@pytest.fixture
def service(own_service):
    """Its own, since the run leaves schedules and jobs of every kind behind."""
    return own_service(lambda seen: "yes")[1]


def requests_to(operation, real):
    """What Schemathesis makes of the route's schema, mostly aimed at things that exist."""
    modes = (operation.as_strategy(generation_mode=mode) for mode in GenerationMode)
    good = BODIES.get(operation.definition.raw["operationId"])

    @st.composite
    def request(draw, cases=st.one_of(*modes)):  # noqa: B008
        case, random = draw(cases), draw(st.randoms(use_true_random=True))
        for name in case.path_parameters or ():
            if name in real and random.random() < 0.85:
                case.path_parameters[name] = real[name]
        # Made-up bodies seldom get past the lookup of a test set, so some are a good one, damaged.
        if good and random.random() < 0.5:
            case.body, case.media_type = draw(damaged_value(good)), "application/json"
        return case

    return request()


def spoiled(body):
    """A good body as text, with one of its strings or numbers made awkward, in every way."""
    text = json.dumps(body)
    for found in re.finditer(r'"[^"]*"|[0-9.]+', text):
        is_text = found[0].startswith('"')
        for odd in (f'{found[0][:-1]}{one}"' for one in AWKWARD) if is_text else ("NaN", "1e999", "9" * 30):
            yield text[: found.start()] + odd + text[found.end() :]
        if not text.startswith(":", found.end()):
            yield text[: found.start()] + '{"a":' * 300 + "1" + "}" * 300 + text[found.end() :]
    yield "[" * 100_000


@pytest.mark.slow
def test_no_route_answers_with_a_server_error(service, owned):  # noqa: F811
    document = ok(service.http.get("/openapi.json"))
    operations = [result.ok() for result in schemathesis.openapi.from_dict(document).get_all_operations()]
    assert len(operations) == sum(map(len, document["paths"].values()))
    operations.sort(key=lambda one: ("get", "post", "put", "delete").index(one.method))
    client = service.client_with("admin", "owners")
    headers = {"Authorization": client.headers["Authorization"]}
    faults, statuses = {}, set()

    def note(operation, response, sent):
        statuses.add(response.status_code)
        if response.status_code >= 500:
            faults.setdefault(operation.label, (response.status_code, sent))

    for operation in operations:
        for body in spoiled(good) if (good := BODIES.get(operation.definition.raw["operationId"])) else ():
            address, as_json = operation.path.format(**owned), {"Content-Type": "application/json"}
            note(
                operation,
                client.request(operation.method, address, content=body, headers=as_json),
                body[:500],
            )

        @settings(seeded(EXAMPLES), phases=[Phase.generate])
        @given(requests_to(operation, owned))
        def ask(case):
            note(case.operation, case.call(base_url=service.url, headers=headers), repr(case)[:1000])

        ask()
    assert client.get("/v1/whoami").is_success, "the run revoked its own token"
    client.close()
    assert faults == {}, service.logs()[-3000 * SCALE :]
    assert statuses >= {200, 201, 404, 422}
