"""Every test here that takes `backend` runs on each back end. A new one joins by a line in KINDS."""

import uuid
from contextlib import ExitStack, closing

import pytest

from tests.beds import images
from workers.sandbox.containers import Owner
from workers.sandbox.registry import make_backend
from workers.sandbox.settings import SandboxSettings

CONTAINER_KINDS = [pytest.param(kind, marks=pytest.mark.heavy) for kind in ("docker", "kubernetes")]
KINDS = ["bubblewrap", pytest.param("unforked", marks=pytest.mark.slow), *CONTAINER_KINDS]


def make(request, kind, owner=None, **settings):
    if kind == "unforked":
        kind, settings = "bubblewrap", settings | {"fork": False}
    if kind != "bubblewrap":
        settings = {"image": request.getfixturevalue("python_image")} | settings
    if kind == "kubernetes":
        settings["kubernetes"] = request.getfixturevalue("sandbox_namespace") | settings.get("kubernetes", {})
    owner = owner or Owner(uuid.uuid4().hex, "a-worker")
    chosen = SandboxSettings(backend=kind, **settings)
    return closing(make_backend(kind, chosen, owner, lambda: request.getfixturevalue("bwrap")))


@pytest.fixture(scope="session", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def backend(request, kind):
    # So that the suite also holds our code inside to the oldest Python that an image may have.
    oldest = {"image": images.oldest_python()} if kind == "docker" else {}
    with make(request, kind, **oldest) as made:
        yield made


@pytest.fixture(scope="session")
def tight_backend(request, kind):
    with make(request, kind, memory_mb=192, processes=12, disk_mb=8, output_mb=4) as made:
        yield made


@pytest.fixture
def new_backend(request):
    """Makes a back end, given its kind and its settings."""
    with ExitStack() as stack:
        yield lambda kind, **settings: stack.enter_context(make(request, kind, **settings))
