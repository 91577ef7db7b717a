"""What Docker and Kubernetes do alike, beyond what every back end does."""

import json
import subprocess
import uuid
from contextlib import ExitStack

import pytest

from orchestrator.database import migrate
from orchestrator.database.engine import connect, statement
from orchestrator.sandboxes import owners
from orchestrator.work import processes
from orchestrator.work.processes import Process
from tests.beds import images
from tests.integration.sandbox.poking import FRAMES, PATIENCE, result_of, running
from workers.sandbox.backend import Bundle, IsolationError, RunawayError, SandboxError
from workers.sandbox.containers import Owner
from workers.sandbox.reaping import Reaper

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module", params=["docker", "kubernetes"])
def engine_kind(request):
    return request.param


@pytest.fixture
def new(new_backend, engine_kind):
    return lambda **settings: new_backend(engine_kind, **settings)


@pytest.fixture
def held(request, engine_kind):
    """Puts a local image where the back end finds it."""
    return request.getfixturevalue("cluster").load if engine_kind == "kubernetes" else lambda image: image


@pytest.fixture
def with_login(request, engine_kind, registry, monkeypatch):
    """Puts the registry within reach. Calling it gives the settings with which a back end logs in there."""

    def log_in():
        if engine_kind == "docker":
            monkeypatch.setenv("DOCKER_CONFIG", str(registry.login))
            return {}
        namespace, secret = request.getfixturevalue("sandbox_namespace")["namespace"], uuid.uuid4().hex
        source = f"--from-file=.dockerconfigjson={registry.login / 'config.json'}"
        cluster.kubectl("create", "secret", "docker-registry", secret, source, "-n", namespace)
        return {"kubernetes": {"pull_secrets": [secret]}}

    with ExitStack() as stack:
        if engine_kind == "kubernetes":
            cluster = request.getfixturevalue("cluster")
            stack.enter_context(cluster.offering(registry.port))
        yield log_in
    listing = [
        "docker",
        "images",
        "--digests",
        "--format={{.Repository}}:{{.Tag}} {{.Repository}}@{{.Digest}}",
    ]
    for name in subprocess.check_output(listing, text=True).split():
        if name.startswith(f"{registry.host}/") and "<none>" not in name:
            subprocess.run(["docker", "rmi", name], capture_output=True)


def fault_of_opening(backend, image=None, bundle=None):
    with pytest.raises(SandboxError) as caught, backend.open(bundle, image):
        pass
    assert not isinstance(caught.value, RunawayError)
    assert backend.listed() == []
    return str(caught.value)


def test_the_kernel_holds_a_sandbox_to_its_share_of_cpu_and_memory(new):
    body = """
        def read(*names):
            paths = [f"/sys/fs/cgroup/{name}" for name in names]
            return int(open(next(filter(os.path.exists, paths))).read().split()[0])
        memory = read("memory.max", "memory/memory.limit_in_bytes")
        return [read("cpu.max", "cpu/cpu.cfs_quota_us"), memory >> 20]
    """
    assert json.loads(result_of(new(cpus=0.5, memory_mb=200, disk_mb=10), body)) == [50_000, 200 + 10 + 128]


def test_a_sandbox_has_its_images_packages_a_loopback_and_no_token(new):
    body = """
        import pip, socket
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname(), 5).sendall(b"heard")
            heard = server.accept()[0].recv(5).decode()
        os.mkdir("a"); open("b", "w").close(); os.rename("b", "a/b")
        return [heard, os.path.exists("/var/run/secrets")]
    """
    assert json.loads(result_of(new(), body)) == ["heard", False]


def test_an_image_needs_nothing_but_python_3_9(new, held):
    backend = new(image=held(images.oldest_python()))
    body = "state['n'] = 1; return [*sys.version_info[:2], os.path.exists('/bin/sh')]"
    assert json.loads(result_of(backend, body)) == [3, 9, False]


def test_an_image_without_python_is_named_and_stops_a_worker_whose_default_it_is(new):
    backend = new(image=images.busybox())
    assert fault_of_opening(backend) == f"the image {images.BUSYBOX} has no python3 on its PATH"
    with pytest.raises(IsolationError, match="has no python3"):
        backend.probe()


def test_a_bundle_cannot_name_a_path_outside_itself(new):
    assert "leaves its bundle" in fault_of_opening(new(), bundle=Bundle("key", {"../trialyard/a.py": b""}))


def test_an_image_that_is_in_no_registry_is_pinned_by_its_id(new):
    backend = new()
    pinned = backend.pin(None)
    assert "sha256:" in pinned
    with backend.open(None, pinned):
        assert len(backend.listed()) == 1
    assert backend.listed() == []


def test_an_image_that_is_not_allowed_is_not_pulled(new):
    with pytest.raises(SandboxError, match="localhost/team-evil/a is not allowed"):
        new(allowed_images=["localhost/team"]).pin("localhost/team-evil/a")


def test_a_pull_needs_the_login_and_a_pin_outlasts_a_tag_that_moves(new, registry, with_login):
    name = f"team/{uuid.uuid4().hex}:latest"
    tag, allowed = f"{registry.host}/{name}", [f"{registry.host}/team"]
    first = registry.push(images.busybox(), name)
    assert f"the image {tag} cannot be pulled" in fault_of_opening(new(), tag)

    backend = new(allowed_images=allowed, **with_login())
    with pytest.raises(SandboxError, match=r"cannot be pulled: .*not found"):
        backend.pin(f"{registry.host}/team/absent")
    assert backend.pin(tag) == first

    second = registry.push(images.oldest_python(), name)
    assert backend.pin(tag) == second != first
    assert "has no python3" in fault_of_opening(backend, first)
    with backend.open(None, second):
        pass


def test_a_sandbox_removed_from_outside_is_worth_another_attempt(new):
    backend = new()
    with running(backend, "time.sleep(60)") as (_, door):
        backend.discard(backend.listed()[0].name)
        with pytest.raises(SandboxError) as caught:
            door.receive(FRAMES, PATIENCE)
    assert not isinstance(caught.value, RunawayError)


def test_only_the_sandboxes_of_this_installations_dead_workers_are_reaped(new, database_url):
    migrate.upgrade(database_url)
    engine = connect(database_url)
    # A host's name may be longer than a label, or hold what none may.
    alive, leaving, dead, stalled, starting = (Process("worker", id=f"é{'w' * 70}-{n}") for n in range(5))
    with ExitStack() as stack, statement(engine) as db:
        stack.callback(engine.dispose)
        ours = owners.installation(db)
        backends = {
            each.id: new(owner=Owner(ours, each.id)) for each in (alive, leaving, dead, stalled, starting)
        }
        theirs = new(owner=Owner(ours, dead.id), installation=uuid.uuid4().hex)
        for backend in (*backends.values(), theirs):
            stack.enter_context(backend.open(None))
        for process, seconds in ((alive, 600), (leaving, 0), (dead, -600), (stalled, -600)):
            processes.announce(db, process, seconds)
        reaper = Reaper(engine, backends[alive.id], 60)

        reaper.sweep()
        assert len(backends[alive.id].listed()) == 5
        processes.announce(db, stalled, 600)
        reaper.sweep()

        assert sorted(each.worker[-1] for each in backends[alive.id].listed()) == ["0", "1", "3", "4"]
        assert len(theirs.listed()) == 1
