"""Whole jobs with a container or a pod for each trial."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from orchestrator.database.engine import connect, statement
from orchestrator.sandboxes import owners
from tests.acceptance.test_programs import COMMAND, one_case, program
from tests.package_index import PackageIndex
from tests.service import KEY, adding, eventually
from trialyard import samples
from workers.sandbox.containers import Owner
from workers.sandbox.registry import make_backend
from workers.settings import load_settings

pytestmark = pytest.mark.heavy

TRIALS = 4
SAMPLE = Path(samples.__file__).parent / "questions" / "job.yaml"


@pytest.fixture(params=["docker", "kubernetes"])
def sandbox_table(request, python_image):
    table = f'\n[sandbox]\nbackend = "{request.param}"\nimage = "{python_image}"\n'
    if request.param == "kubernetes":
        chosen = request.getfixturevalue("sandbox_namespace")
        table += "".join(f"kubernetes.{key} = {json.dumps(value)}\n" for key, value in chosen.items())
    return table


def onlooker(service):
    """A back end of the same installation, through which to see its sandboxes."""
    (service.folder / "only-sandbox.toml").write_text(
        "[sandbox]" + (service.folder / "trialyard.toml").read_text().partition("[sandbox]")[2]
    )
    settings, engine = (
        load_settings(service.folder / "only-sandbox.toml").sandbox,
        connect(service.database_url),
    )
    with statement(engine) as db:
        owner = Owner(owners.installation(db), "onlooker")
    engine.dispose()
    return make_backend(settings.backend, settings, owner, None)


def test_a_job_outlives_a_killed_worker_whose_sandboxes_alone_are_reaped(own_service, sandbox_table, request):
    going_on = threading.Event()

    def agent(seen):
        going_on.wait(180)
        return adding(seen)

    model, service = own_service(agent, sandbox_table, concurrency=TRIALS, lease_seconds=3)
    request.addfinalizer(going_on.set)
    backend = onlooker(service)
    request.addfinalizer(backend.close)
    job_id = service.submit(service.counter(TRIALS))
    eventually(lambda: len(model.requests) == TRIALS)
    first = {each.name for each in backend.listed()}
    assert len(first) == TRIALS

    service.workers[0].kill()
    service.start_worker()
    eventually(lambda: len(model.requests) == 2 * TRIALS)
    second = {each.name for each in backend.listed()} - first
    eventually(lambda: {each.name for each in backend.listed()} == second)
    assert len(second) == TRIALS

    going_on.set()
    report = service.finish(job_id)
    assert report["trials"]["passed"] == TRIALS, service.logs()
    assert "sha256:" in report["plan"]["image_digest"]
    assert len(model.requests) == 3 * TRIALS
    assert backend.listed() == []


def test_programs_run_with_their_packages_tools_customer_and_files(own_service, sandbox_table, monkeypatch):
    def model(seen):
        return "yes" if seen.step != "customer" else "Add one." if len(seen.messages) == 2 else "###STOP###"

    with PackageIndex() as index:
        monkeypatch.setenv("PIP_INDEX_URL", index.url)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        index.publish("abacus", code="TOOL = 'add'")
        _, service = own_service(model, sandbox_table)
        packages = {"requirements.txt": "abacus"}

        def submit(test_set, source, step=COMMAND, files=packages, **fields):
            return service.submit(test_set, pipeline=program(service, source, step, **files), **fields)

        talking = """
            import abacus
            def respond(message):
                post(os.environ["TRIALYARD_TOOLS_URL"] + "/" + abacus.TOOL, {})
                return ask(message)
        """
        over_mcp = """
            import abacus
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": abacus.TOOL}}
            post(os.environ["TRIALYARD_MCP_URL"], call)
            give([at_once(20), dict(os.environ)])
        """
        selling = """
            import sqlite3
            with sqlite3.connect("shop.db") as db:
                db.execute("UPDATE stock SET count = 4")
        """
        shop = {
            "test-set.yaml": "environment: {own_tools: []}",
            "environment/state.sql": "CREATE TABLE stock (id PRIMARY KEY, count);"
            "INSERT INTO stock VALUES (1, 5);",
        }
        sale = one_case(service, shop, input="Sell one.", expected={"changes": {"/stock/1/count": 4}})
        conversation = service.counter(input=None, customer="You want one added.")
        jobs = {
            "entrypoint": submit(conversation, talking, {"entrypoint": "agent:respond"}),
            "command": submit(service.counter(), over_mcp),
            "database": submit(sale, selling, COMMAND | {"database": "shop.db"}, {}),
            "loop": submit(service.questions(1), "while True: ask('Hi')", files={}, caps={"steps": 5}),
            "silent": submit(service.questions(1), "print('no database')", files={}),
        }
        trials = {name: service.details(service.finish(job)["job_id"])[0] for name, job in jobs.items()}

    assert {name: trial["category"] for name, trial in trials.items()} == {
        **dict.fromkeys(("entrypoint", "command", "database")),
        "loop": "capped",
        "silent": "crashed",
    }, [trial["cause"] for trial in trials.values()]
    answers, variables = trials["command"]["record"]["output"]
    assert (answers, KEY in str(variables)) == (["yes"] * 20, False)
    assert trials["silent"]["cause"].endswith("its log ends: no database")


def test_a_test_set_names_its_image_and_a_job_overrides_it_if_allowed(own_service, python_image, registry):
    table = (
        f'\n[sandbox]\nbackend = "docker"\nimage = "{python_image}"\nallowed_images = ["{registry.host}/"]\n'
    )
    model, service = own_service(lambda seen: "yes", table)
    case = '{"id": "a", "input": "Is it?", "expected": {"answer": "yes"}}'
    test_set = service.push("boxed", {"cases.jsonl": case, "test-set.yaml": f"image: {registry.host}/absent"})

    report = service.run(test_set)
    assert (report["errors"], model.requests) == ({"sandbox": 1}, [])
    assert "absent" in report["error_causes"]["sandbox"]
    assert service.run(test_set, image=python_image)["trials"]["passed"] == 1
    job = {"test_set": test_set, "models": {"default": "local/m"}, "image": "elsewhere/python"}
    assert "is not allowed" in service.http.post("/v1/jobs", json=job).json()["detail"]


def test_where_bubblewrap_is_forbidden_the_embedded_stack_and_doctor_use_docker(python_image, tmp_path):
    forbidden = tmp_path / "bwrap"
    forbidden.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && exec echo bubblewrap 0.11.0\necho denied >&2; exit 1\n'
    )
    forbidden.chmod(0o755)
    (tmp_path / "trialyard.toml").write_text(f'[sandbox]\nimage = "{python_image}"')
    variables = os.environ | {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "TRIALYARD_DATA_DIR": str(tmp_path / "data"),
    }

    def trialyard(*arguments, **more):
        command = [sys.executable, "-m", "trialyard", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=variables | more, capture_output=True, text=True)

    doctor = trialyard("doctor")
    assert (doctor.returncode, f"made by Docker from {python_image}" in doctor.stdout) == (0, True), doctor

    with_neither = trialyard("doctor", DOCKER_HOST=f"unix://{tmp_path}/absent.sock")
    assert with_neither.returncode == 4
    assert "denied" in with_neither.stdout
    assert "Docker would do instead, but" in with_neither.stdout

    job = trialyard("run", SAMPLE, "--json")
    assert job.returncode == 0, job
    assert json.loads(job.stdout)["complete"]
    assert "docker" in (tmp_path / "data" / "logs" / "stack.log").read_text()
