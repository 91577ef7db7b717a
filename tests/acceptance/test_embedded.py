"""The embedded stack's life, seen from real commands."""

import json
import os
import signal
import socket
import stat
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, suppress

import psutil
import pytest

from trialyard.client import Client
from trialyard.embedded.errors import StackError
from trialyard.embedded.stack import attach

pytestmark = pytest.mark.slow

TRIALYARD = [sys.executable, "-m", "trialyard"]
HOLD_THE_STACK = [
    sys.executable,
    "-Pc",
    "import dataclasses, json, sys\n"
    "from trialyard.embedded.stack import attach\n"
    "with attach() as endpoint:\n"
    "    print(json.dumps(dataclasses.asdict(endpoint)), flush=True)\n"
    "    sys.stdin.read()",
]
CASES = {"cases.jsonl": b'{"id": "q1", "input": "Two and two?", "expected": {"answer": "4"}}\n'}


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    """Shared, since making a cluster is slow; too long for a socket's path, and closed to other users."""
    return tmp_path_factory.mktemp("embedded") / ("my data, é " * 10)


@pytest.fixture
def start(data_dir, tmp_path):
    """Starts a command in a project that has packages named like ours."""
    for package in ("api", "workers", "orchestrator"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("raise SystemExit('the wrong package')")

    def start(command, **variables):
        process = subprocess.Popen(
            command,
            cwd=tmp_path,
            env=os.environ | {"TRIALYARD_DATA_DIR": str(data_dir)} | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.enter_context(process)
        started.callback(process.kill)
        return process

    with ExitStack() as started:
        yield start


def endpoint_of(holder):
    line = holder.stdout.readline()
    assert line, holder.stderr.read()
    return json.loads(line)


def descendants(*commands):
    return [each for command in commands for each in psutil.Process(command.pid).children(recursive=True)]


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def parts(command):
    """The supervisor and its children, by name."""
    (supervisor,) = psutil.Process(command.pid).children()
    found = {"supervisor": supervisor}
    for child in supervisor.children():
        with suppress(psutil.NoSuchProcess):
            words = child.cmdline()
            found[words[words.index("trialyard") + 1] if "trialyard" in words else child.name()] = child
    return found


def eventually(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def pushed_names(url, token):
    with Client(url, token) as client:
        return [version.name for version in client.versions("test_set")]


def test_two_commands_share_one_stack_until_the_last_leaves_by_ctrl_c(start, data_dir):
    first, second = start(HOLD_THE_STACK), start(HOLD_THE_STACK)
    endpoint = endpoint_of(first)
    assert endpoint_of(second) == endpoint
    assert not endpoint["lasting"]
    token_file = data_dir / "admin-token"
    assert token_file.read_text().strip() == endpoint["token"]
    assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
    stack = descendants(first, second)
    starter, joiner = (first, second) if descendants(first) else (second, first)
    assert not descendants(joiner)

    starter.communicate()
    assert starter.returncode == 0
    with Client(endpoint["url"], endpoint["token"]) as client:
        assert client.push("test_set", "shared", CASES).name == "shared"

    os.killpg(joiner.pid, signal.SIGINT)
    joiner.wait()
    assert alive(stack) == []


def test_data_survives_a_killed_supervisor_and_a_killed_command_and_neither_leaves_a_process(start):
    holder = start(HOLD_THE_STACK)
    endpoint = endpoint_of(holder)
    with Client(endpoint["url"], endpoint["token"]) as client:
        client.push("test_set", "kept", CASES)
    stack = descendants(holder)
    parts(holder)["supervisor"].kill()

    holder = start(HOLD_THE_STACK)
    endpoint = endpoint_of(holder)
    assert alive(stack) == []
    assert "kept" in pushed_names(endpoint["url"], endpoint["token"])

    stack = descendants(holder)
    holder.kill()
    # This one arrives while that stack is stopping, or just before.
    listing = start([*TRIALYARD, "jobs"])
    _, errors = listing.communicate()
    assert listing.returncode == 0, errors
    eventually(lambda: alive(stack) == [])


def test_a_command_interrupted_while_the_stack_starts_leaves_no_process(start):
    holder = start(HOLD_THE_STACK)
    eventually(lambda: any(each.name() == "postgres" for each in alive(descendants(holder))))
    stack = descendants(holder)
    holder.terminate()
    assert holder.wait() == 128 + signal.SIGTERM
    assert alive(stack) == []


def test_serve_keeps_secrets_to_itself_restarts_its_parts_and_stops_on_sigterm(start, data_dir, tmp_path):
    port, token, key = free_port(), uuid.uuid4().hex, uuid.uuid4().hex
    url = f"http://127.0.0.1:{port}"
    settings = (
        '[providers.local]\nkind = "openai"\nbase_url = "http://127.0.0.1:{}/v1"\napi_key_env = "SECRET"'
    )
    (tmp_path / "trialyard.toml").write_text(settings.format(free_port()))
    serve = start([*TRIALYARD, "serve", f"--port={port}"], TRIALYARD_TOKEN=token, SECRET=key, PGSSLMODE="bad")
    assert serve.stdout.readline() == f"Trialyard is at {url}\n", serve.stderr.read()

    before = parts(serve)
    assert set(before) == {"supervisor", "postgres", "redis-server", "api", "worker", "scheduler"}
    assert [name for name, part in before.items() if key in part.environ().values()] == ["worker"]
    with attach(data_dir) as endpoint, Client(endpoint.url, endpoint.token) as client:
        assert (endpoint.url, endpoint.lasting) == (url, True)
        assert "local" in [provider.name for provider in client.providers()]

    other_key = start([*TRIALYARD, "jobs"], SECRET="another")
    assert "other settings or keys for the provider local" in other_key.communicate()[1]
    assert other_key.returncode == 0
    other_file = tmp_path / "other.toml"
    other_file.write_text("[sandbox]\nmemory_mb = 128")
    with pytest.raises(StackError, match="for the sandbox limits"), attach(data_dir, other_file):
        pass

    for name in ("postgres", "redis-server", "api", "worker", "scheduler"):
        before[name].kill()
    assert any("worker 1 was killed by signal 9" in line for line in serve.stdout)
    eventually(lambda: set(parts(serve)) == set(before) and answers(url))
    with Client(url, token) as client:
        assert client.push("test_set", "after-restart", CASES).name == "after-restart"

    stack = descendants(serve)
    serve.terminate()
    serve.communicate()
    assert serve.returncode == 0
    assert alive(stack) == []
    for path in data_dir.rglob("*"):
        if path.is_file():
            content = path.read_bytes()
            assert token.encode() not in content, path
            assert key.encode() not in content, path


def answers(url):
    with suppress(OSError), socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))):
        return True
    return False


def test_serve_answers_on_its_own_port_when_a_stack_is_already_up(start, data_dir):
    port, token = free_port(), uuid.uuid4().hex
    url = f"http://127.0.0.1:{port}"
    with attach(data_dir) as endpoint:
        serve = start([*TRIALYARD, "serve", f"--port={port}"], TRIALYARD_TOKEN=token)
        assert any(line == f"Trialyard is at {url}\n" for line in serve.stdout), serve.stderr.read()
        with Client(url, token) as client:
            client.push("test_set", "either-way", CASES)
        serve.send_signal(signal.SIGINT)
        serve.communicate()
        assert not answers(url)
        assert "either-way" in pushed_names(endpoint.url, endpoint.token)


def test_a_port_in_use_is_named(start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        serve = start([*TRIALYARD, "serve", f"--port={port}"])
        assert f"port {port} is in use" in serve.communicate()[1]
    assert serve.returncode == 4


def test_a_worker_that_cannot_isolate_stops_the_start_and_says_why(start):
    listing = start([*TRIALYARD, "jobs"], TRIALYARD_BWRAP="false")
    assert "trials cannot be isolated here" in listing.communicate()[1]
    assert listing.returncode == 4
