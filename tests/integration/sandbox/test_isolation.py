import json
import socket
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from orchestrator.pipelines.steps import Step
from tests.integration.sandbox.playing import mark, play, processes_named, spinners, wait_until
from tests.integration.sandbox.poking import FRAMES, PATIENCE, result_of, running, says
from workers.sandbox.backend import RunawayError, SandboxError


def test_code_inside_cannot_reach_the_network(backend):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        body = f"import socket; socket.create_connection({listener.getsockname()}, 5).close()"
        assert "refused" in result_of(backend, body)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_code_inside_cannot_read_the_workers_environment(backend, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "a-made-up-key")
    seen = result_of(
        backend,
        """
        found = [dict(os.environ)]
        for pid in filter(str.isdigit, os.listdir("/proc")):
            try:
                found.append(open(f"/proc/{pid}/environ").read())
            except OSError:
                pass
        return found
        """,
    )
    assert json.loads(seen)[0]["TZ"] == "UTC"
    assert "a-made-up-key" not in seen


def test_code_inside_sees_none_of_the_workers_files(backend, tmp_path):
    (tmp_path / "answers").write_text("42")
    paths = [tmp_path / "answers", __file__, sysconfig.get_path("purelib"), Path.home() / ".profile"]
    assert result_of(backend, f"return list(filter(os.path.exists, {list(map(str, paths))}))") == "[]"


def test_code_inside_inherits_no_open_file(backend, kind):
    body = """
        import stat
        kinds = []
        for descriptor in range(256):
            try:
                kinds.append(stat.filemode(os.fstat(descriptor).st_mode)[0])
            except OSError:
                pass
        return "".join(kinds)
    """
    door = "pp" if kind in ("docker", "kubernetes") else "ss"
    assert result_of(backend, body) == f"cpp{door}", "nothing to read, the log twice, and the door both ways"


def test_code_inside_has_no_privilege_and_cannot_gain_any(backend, kind):
    body = """
        status = dict(line.split(":") for line in open("/proc/self/status") if line.startswith("Cap"))
        new_user_namespace = ctypes.CDLL(None).unshare(0x10000000)
        return [*os.getresuid(), int(status["CapPrm"], 16), int(status["CapEff"], 16), new_user_namespace]
    """
    user, *rest = json.loads(result_of(backend, body))
    assert user >= 10**9 if kind == "kubernetes" else user == 65534
    assert rest == [user, user, 0, 0, -1]


def test_only_tmp_is_writable_and_nothing_is_left_for_the_next_trial(backend):
    body = """
        found = os.listdir("/tmp")
        folders = ["/", "/dev", "/bundle", "/bundle/environment", "/tmp", "/dev/shm", *sys.path]
        written = []
        for folder in folders:
            try:
                open(f"{folder}/left-behind", "w").close()
                written.append(folder)
            except OSError:
                pass
        return [found, written]
    """
    for _ in range(2):
        assert json.loads(result_of(backend, body)) == [[], ["/tmp", "/dev/shm"]]


def test_the_standard_library_works_and_gives_the_same_results_each_time(backend):
    body = """
        import datetime, decimal, hashlib, multiprocessing, sqlite3, subprocess, zoneinfo
        multiprocessing.Lock()
        noon = datetime.datetime(2024, 7, 1, 12, tzinfo=zoneinfo.ZoneInfo("Europe/London"))
        child = subprocess.check_output([sys.executable, "-c", "print(1)"], text=True)
        return [noon.isoformat(), time.tzname[0], child, hash("a")]
    """
    first = result_of(backend, body)
    assert json.loads(first)[:3] == ["2024-07-01T12:00:00+01:00", "UTC", "1\n"]
    assert result_of(backend, body) == first


FORK_SLEEPERS = "for _ in range(200):\n if os.fork() == 0: time.sleep(30); os._exit(0)"
SPREAD = "for _ in range(4):\n if os.fork() == 0: held = b'x' * (80 << 20); break\ntime.sleep(30)"
RUNAWAYS = {
    "one large allocation": ("192 MB of memory", "bytearray(1 << 30)"),
    "a state that grows": ("192 MB of memory", "for n in range(1000): state[str(n)] = 'x' * (n + 2**20)"),
    "memory behind another exception": (
        "192 MB of memory",
        "try: bytearray(1 << 30)\nexcept MemoryError: raise ValueError('no')",
    ),
    "memory spread over forks": ("192 MB of memory", SPREAD),
    "memory spread over forks after a rest": ("192 MB of memory", f"time.sleep(0.7)\n{SPREAD}"),
    "forks": ("12 processes", FORK_SLEEPERS),
    "forks whose error is caught": (
        "12 processes",
        f"try: exec({FORK_SLEEPERS!r})\nexcept OSError: time.sleep(30)",
    ),
    "threads": (
        "12 processes",
        "import threading\nfor _ in range(200): threading.Thread(target=time.sleep, args=[30]).start()",
    ),
    "a large file": ("8 MB of disk", "open('big', 'wb').write(bytes(32 << 20))"),
    "shared memory": ("8 MB of disk", "open('/dev/shm/big', 'wb').write(bytes(32 << 20))"),
    "empty files": ("8 MB of disk", "for n in range(5000): open(str(n), 'w').close()\ntime.sleep(30)"),
    "prints": ("4 MB of output", "for _ in range(1000): print('x' * 50_000)"),
    "a large result": ("4 MB of output", "return 'x' * (8 << 20)"),
    "sys.exit": ("the tool run exited", "sys.exit(0)"),
    "exit": ("the tool run exited", "exit()"),
    "os._exit": ("code exited", "os._exit(0)"),
    "a crash": ("crashed", "ctypes.string_at(0)"),
    "a set in the state": ("not JSON in the state: a value of type set at /a/b", "state['a'] = {'b': {1}}"),
    "a set as the result": ("neither text nor JSON", "return {1}"),
}


@pytest.mark.parametrize(("cause", "body"), RUNAWAYS.values(), ids=RUNAWAYS)
def test_a_runaway_ends_its_own_sandbox_while_a_neighbour_finishes(tight_backend, cause, body):
    def neighbours_replies():
        with pytest.raises(RunawayError, match=cause):
            result_of(tight_backend, body)
        yield says("Still here")

    assert play(tight_backend, None, neighbours_replies()).done.output == "Still here"


def test_memory_that_no_limit_would_count_cannot_be_had(backend):
    assert result_of(backend, "return ctypes.CDLL(None).memfd_create(b'hidden', 0)") == "-1"
    assert result_of(backend, "return ctypes.CDLL(None).shmget(0, 4096, 0o1600)") == "-1"


def test_each_sandbox_has_a_process_limit_of_its_own(tight_backend):
    body = "for _ in range(9):\n if os.fork() == 0: time.sleep(30); os._exit(0)\nreturn 'forked'"
    with running(tight_backend, body) as (_, door):
        assert door.receive(FRAMES, PATIENCE)[1].turn.result == "forked"
        assert result_of(tight_backend, body) == "forked"


def test_a_tool_that_loops_and_ignores_sigterm_leaves_no_process(backend):
    name = mark()
    with running(backend, spinners(name)) as (_, door):
        wait_until(lambda: len(processes_named(name)) == 2)
        with pytest.raises(TimeoutError):
            door.receive(FRAMES, 0.05)
    assert processes_named(name) == []


def test_kill_from_another_thread_wakes_the_reader(backend):
    with running(backend, "time.sleep(30)") as (sandbox, door):
        threading.Timer(0.05, sandbox.kill).start()
        with pytest.raises(SandboxError, match="was killed") as caught:
            door.receive(FRAMES, PATIENCE)
    assert not isinstance(caught.value, RunawayError)
    sandbox.kill()


def test_a_sandbox_killed_as_by_the_machine_is_worth_another_attempt(backend):
    with pytest.raises(SandboxError, match="killed by a signal: last words") as caught:
        result_of(backend, "print('last words', flush=True); os.kill(os.getpid(), signal.SIGKILL)")
    assert not isinstance(caught.value, RunawayError)


def test_the_log_keeps_only_its_tail(backend):
    with running(backend, "print('x' * 500_000, 'the end', file=sys.stderr)") as (sandbox, door):
        # The turn and the next call, or it would complain of the closed door.
        for _ in range(2):
            door.receive(FRAMES, PATIENCE)
    assert sandbox.log().endswith("the end\n")
    assert len(sandbox.log()) < 10_000


def test_many_threads_open_sandboxes_at_once_and_leak_no_descriptor(backend):
    # Closing drops only what is kept between sandboxes, such as idle connections.
    backend.probe()
    backend.close()
    before = psutil.Process().num_fds()
    together = threading.Barrier(30, timeout=PATIENCE)

    def trial(number):
        def replies():
            together.wait()
            yield says(str(number))

        return play(backend, None, replies(), step=Step(name="answer")).done.output

    with ThreadPoolExecutor(30) as pool:
        assert list(pool.map(trial, range(30))) == list(map(str, range(30)))
    backend.close()
    assert psutil.Process().num_fds() <= before
