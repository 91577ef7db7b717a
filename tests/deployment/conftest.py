import threading

import pytest

from tests.model_server import ModelServer
from tests.service import adding


@pytest.fixture
def held_model():
    """A model that passes `Service.counter` in two calls, and answers none until `going_on` is set."""

    def agent(seen):
        model.going_on.wait()
        return adding(seen)

    with ModelServer(agent) as model:
        model.going_on = threading.Event()
        yield model
        model.going_on.set()
