"""What a real engine cannot be made to do, from a loopback stand-in."""

import gc
import socket
import threading

import pytest

from tests.loopback_service import LoopbackService
from tests.model_server import Raw
from workers.sandbox import docker
from workers.sandbox.backend import IsolationError, SandboxError
from workers.sandbox.containers import Owner
from workers.sandbox.settings import SandboxSettings


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    ended = threading.Event()

    def answer(asked):
        if "/attach" in asked.path:
            ended.wait(60)
        if "/images/create" in asked.path:
            return {"errorDetail": {"message": "no space left on device"}}
        if "/images/" in asked.path:
            return Raw(404, '{"message": "No such image"}')
        return {"ApiVersion": "1.52", "NCPU": 1}

    with LoopbackService(answer) as engine:
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{engine.port}")
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        for name in ("DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"):
            monkeypatch.delenv(name, raising=False)
        yield docker.Docker(SandboxSettings(backend="docker"), Owner("test", "test"))
        ended.set()


def test_an_engine_that_never_answers_an_attach_does_not_hold_the_trial(stand_in, monkeypatch):
    monkeypatch.setattr(docker, "_CALL_SECONDS", 1)
    with pytest.raises(SandboxError, match="timed out"), stand_in.open(None):
        pass


def test_a_pull_that_fails_says_why_without_the_deprecated_field(stand_in):
    with pytest.raises(SandboxError, match="cannot be pulled: no space left"):
        stand_in.pin(None)


@pytest.mark.filterwarnings("ignore:unclosed <socket:ResourceWarning")
@pytest.mark.parametrize("abandoned", [False, True])
def test_a_socket_with_no_engine_is_named(abandoned, monkeypatch, tmp_path):
    path = tmp_path / "d.sock"
    if abandoned:
        with socket.socket(socket.AF_UNIX) as left:
            left.bind(str(path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    for name in ("DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(IsolationError) as caught:
        docker.Docker(SandboxSettings(backend="docker"), Owner("test", "test")).probe()
    said = str(caught.value).splitlines()
    # The library leaves a socket that failed to connect to the collector, which would fail a later test.
    del caught
    gc.collect()
    cause = f"trials cannot be isolated here: no Docker engine is listening at {path}"
    assert said == [cause, docker.Docker.advice]
