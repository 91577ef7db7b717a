import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from orchestrator.database import migrate
from orchestrator.database.engine import connect
from workers.interrupt import Interrupt, InterruptedWorkError
from workers.sandbox.backend import SandboxError
from workers.trials.images import Images


def test_trials_that_wait_for_a_pull_share_its_failure_and_can_be_interrupted(database_url):
    migrate.upgrade(database_url)
    engine, pulls, pulling, stalled = connect(database_url), [], threading.Event(), threading.Event()

    def pin(image):
        pulls.append(image)
        pulling.set()
        stalled.wait(60)
        raise SandboxError("no such image")

    images, cancelled = Images(engine, SimpleNamespace(pin=pin)), Interrupt()
    cancelled.set()
    with ThreadPoolExecutor(3) as pool:
        trials = [pool.submit(images.of_job, "j", "absent", Interrupt()) for _ in range(3)]
        pulling.wait(60)
        with pytest.raises(InterruptedWorkError):
            images.of_job("j", "absent", cancelled)
        stalled.set()
    engine.dispose()
    assert ([str(trial.exception()) for trial in trials], pulls) == (["no such image"] * 3, ["absent"])
