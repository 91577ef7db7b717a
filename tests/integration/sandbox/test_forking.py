"""Sandboxes that are forked from one process are as far apart as those that are not."""

import io
import json
import zipfile
from contextlib import closing, contextmanager
from dataclasses import replace

import psutil
import pytest
import structlog.testing

from orchestrator.pipelines.steps import Pipeline, Step
from tests.integration.sandbox.playing import wait_until
from tests.integration.sandbox.poking import FRAMES, PATIENCE, result_of, running, tool_that
from workers.inside.templates import LIBRARIES
from workers.sandbox import runtime
from workers.sandbox.backend import Limits, RunawayError, SandboxError
from workers.sandbox.bubblewrap import Bubblewrap
from workers.trials.bundling import pipeline_bundle

LEAVES_TRACES = """
    import builtins, random, socket
    namespaces = {name: os.readlink(f"/proc/self/ns/{name}") for name in os.listdir("/proc/self/ns")}
    found = {
        "files": os.listdir("/tmp"),
        "processes": sorted(filter(str.isdigit, os.listdir("/proc"))),
        "memory": hasattr(builtins, "kept"),
        "port": socket.socket().connect_ex(("127.0.0.1", 8123)) == 0,
    }
    open("/tmp/mine", "w").close()
    builtins.kept = socket.create_server(("127.0.0.1", 8123))
    socket.create_connection(("127.0.0.1", 8123)).close()
    return [found, namespaces, random.random(), "jinja2" in sys.modules]
"""


@pytest.fixture
def backend(bwrap):
    with closing(Bubblewrap(bwrap, Limits())) as made:
        yield made


def fork_servers():
    """Each is the child of a bubblewrap that this process started."""
    launchers = [child for child in psutil.Process().children() if child.name() == "bwrap"]
    return [server for launcher in launchers for server in launcher.children()]


@contextmanager
def waiting(backend, bundle):
    with running(backend, bundle) as (_, door):
        result = door.receive(FRAMES, PATIENCE)[1].turn.result
        door.receive(FRAMES, PATIENCE)
        yield result, door


@pytest.mark.parametrize("with_jinja", [False, True])
def test_siblings_share_nothing_that_either_can_change(backend, with_jinja):
    bundle = tool_that(LEAVES_TRACES)
    if with_jinja:
        # The server then loads `random` before it forks.
        jinja = pipeline_bundle(Pipeline(steps=(Step(name="a", prompt="{{ input | upper }}"),)), {})
        bundle = replace(jinja, files=bundle.files | jinja.files)
    with waiting(backend, bundle) as (one, _), waiting(backend, bundle) as (other, _):
        [server] = fork_servers()
        assert len(server.children()) == 2
    found, namespaces, drawn, has_jinja = json.loads(one)
    also_found, others, also_drawn, _ = json.loads(other)
    assert has_jinja == with_jinja
    assert found == also_found == {"files": [], "processes": ["1", "2"], "memory": False, "port": False}
    assert {name for name in namespaces if namespaces[name] == others[name]} <= {"time", "time_for_children"}
    assert drawn != also_drawn


def test_the_server_imports_no_upload_that_is_named_like_our_libraries(backend):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("jinja2/__init__.py", "raise SystemExit('an upload ran')")
    bundle = tool_that("return 1")
    assert result_of(backend, replace(bundle, files=bundle.files | {LIBRARIES: packed.getvalue()})) == "1"


def test_no_process_of_a_fork_keeps_a_capability_or_escapes_the_filter(backend):
    body = """
        wanted = ("Cap", "NoNewPrivs:", "Seccomp:")
        lines = [line for pid in "12" for line in open(f"/proc/{pid}/status") if line.startswith(wanted)]
        return sorted({f"{name[:3]} {int(value, 16)}" for name, value in map(str.split, lines)})
    """
    assert json.loads(result_of(backend, body)) == ["Cap 0", "NoN 1", "Sec 2"]


def test_sandboxes_with_other_files_have_another_server_and_none_outlives_its_sandboxes(backend):
    with waiting(backend, tool_that("return 1")), waiting(backend, tool_that("return 2")):
        assert len(fork_servers()) == 2
    assert fork_servers() == []


def test_a_killed_server_is_worth_another_attempt_and_is_replaced(backend):
    bundle = tool_that("return 1")
    with waiting(backend, bundle) as (_, door):
        [server] = fork_servers()
        server.kill()
        with pytest.raises(SandboxError, match="process that it was forked from") as caught:
            door.receive(FRAMES, PATIENCE)
        assert not isinstance(caught.value, RunawayError)
        wait_until(lambda: not server.is_running())
        assert result_of(backend, bundle) == "1"


def test_where_no_sandbox_can_be_forked_each_is_started_anew(backend, monkeypatch):
    command = runtime.command
    monkeypatch.setattr(runtime, "command", lambda module: command(module.replace("fork_server", "absent")))
    with structlog.testing.capture_logs() as logged:
        backend.probe()
    assert [entry["log_level"] for entry in logged] == ["warning"]
    assert "absent" in logged[0]["cause"]
    assert result_of(backend, "return 1") == "1"
