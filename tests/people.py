"""Using the web app over plain HTTP, in a project of the test's own."""

import html
import re
from contextlib import contextmanager

import httpx2

from tests.service import ok


@contextmanager
def within(service, project):
    ok(service.http.put(f"/v1/projects/{project}", json={"monthly_budget_usd": 50}))
    service.http.headers["X-Trialyard-Project"] = project
    try:
        yield
    finally:
        del service.http.headers["X-Trialyard-Project"]


class Person:
    """A session with no browser."""

    def __init__(self, service, stack, role, project):
        self.api = stack.enter_context(service.client_with(role, project))
        self.token = self.api.headers["Authorization"].removeprefix("Bearer ")
        self.http = stack.enter_context(
            httpx2.Client(base_url=service.url, headers={"Accept": "text/html"}, timeout=120)
        )
        assert self.http.post("/sign-in", data={"token": self.token}).status_code == 303
        self.csrf = hidden(self.read("/alerts"))["csrf"]

    def read(self, path):
        answer = self.http.get(path)
        assert answer.status_code == 200, (path, answer.text)
        return answer.text

    def post(self, path, **fields):
        return self.http.post(path, data={"csrf": self.csrf} | fields)


def hidden(page):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page)
    return {name: html.unescape(value) for name, value in found}
