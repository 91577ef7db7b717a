"""Reading all that a database holds through the API, by following what its lists name."""

import re
from collections import defaultdict
from contextlib import contextmanager

from fastapi.testclient import TestClient

from api.app import create_app
from orchestrator.access import tokens
from orchestrator.database.engine import connect

_PARAMETER = re.compile(r"\{(\w+)\}")
_KEYS = {"version": "version", "name": "name", "test_set": "name"}


@contextmanager
def api_on(database_url, role="admin"):
    """A client of an API in this process, so no worker or scheduler changes what it reads."""
    engine, secret = connect(database_url), tokens.new_secret()
    tokens.install(engine, "reader", secret, role=role)
    try:
        with TestClient(create_app(engine), headers={"Authorization": f"Bearer {secret}"}) as client:
            yield client
    finally:
        engine.dispose()


def read_everything(client):
    """The answer of every GET route for everything that is stored, by route and then by address."""
    paths = client.app.openapi()["paths"]
    answers = defaultdict(dict)

    def items(route, address):
        body = answers[route][address].json() if answers[route][address].is_success else {}
        return body.get("items", []) if isinstance(body, dict) else []

    def values(listing, address, parameter):
        """What the list at this address gives for the parameter that follows it."""
        if parameter == "baseline_id":
            return [address.split("/")[3]]
        if parameter == "step":
            plan = client.get(address.removesuffix("/charts")).json()["plan"]
            return {candidate["step"] for candidate in plan["candidates"]}
        if parameter == "trial_id":
            listing = "/v1/jobs/{job_id}/trials"
            return [trial["id"] for each in visit(listing) for trial in items(listing, each)]
        if "get" not in paths.get(listing, {}):
            return []
        visit(listing)
        return [item[key] for item in items(listing, address) if (key := _KEYS.get(parameter, "id")) in item]

    def addresses(route):
        *_, last = None, *_PARAMETER.finditer(route)
        if last is None:
            return [route]
        listing = route[: last.start() - 1]
        return [
            f"{address}/{value}{route[last.end() :]}"
            for address in addresses(listing)
            for value in values(listing, address, last[1])
        ]

    def visit(route):
        if route not in answers:
            answers[route] = {each: client.get(each, params={"limit": 1000}) for each in addresses(route)}
        return answers[route]

    for route, methods in paths.items():
        if "get" in methods:
            visit(route)
    return answers
