"""Every test here runs on each back end. A new one joins by a line in BACKENDS."""

from contextlib import closing

import pytest

from workers.sandbox.backend import Limits
from workers.sandbox.bubblewrap import Bubblewrap

BACKENDS = {"bubblewrap": lambda request, limits: Bubblewrap(request.getfixturevalue("bwrap"), limits)}


@pytest.fixture(scope="session", params=BACKENDS)
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def backend(request, kind):
    with closing(BACKENDS[kind](request, Limits())) as made:
        yield made


@pytest.fixture(scope="session")
def tight_backend(request, kind):
    limits = Limits(memory_mb=192, processes=12, disk_mb=8, output_mb=4)
    with closing(BACKENDS[kind](request, limits)) as made:
        yield made
