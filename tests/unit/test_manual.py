"""The product accepts every example in the manual, and what the manual points to exists."""

import json
import re
import tomllib
from decimal import Decimal

import pytest
import typer

from orchestrator.choosing.spec import ComparisonSpec
from orchestrator.documents import load_yaml, read_yaml
from orchestrator.jobs.spec import JobSpec
from orchestrator.pipelines.reading import read_pipeline
from orchestrator.schedules.spec import ScheduleSpec
from orchestrator.testsets.cases import Case, Manifest
from tests.conftest import CHECKOUT
from tests.manual import FENCED, PAGES, examples
from trialyard.cli.app import app
from workers.settings import Settings

# By the first of these keys that a file has.
SHAPES = {
    "cron": ScheduleSpec,
    "candidates": ComparisonSpec,
    "test_set": JobSpec,
    "grading": Manifest,
    "fields": Manifest,
    "environment": Manifest,
}
BESIDE_A_PIPELINE = {
    "detect.schema.json": b'{"type": "object", "properties": {"is_request": {"type": "boolean"}}}',
    "form.schema.json": b'{"type": "object"}',
    "extract.md": b"{{ input }}",
    "verify.py": b"def check(output): ...",
    "agent.py": b"def respond(messages): ...",
}


def having(*keys):
    return [one for one in examples("yaml") if re.search(rf"^({'|'.join(keys)}):", one.text, re.MULTILINE)]


def prose(page):
    return FENCED.sub("", page.read_text())


def parse(arguments):
    """As far as the command's function. Values stay unchecked, since they name files that are not here."""
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    context = typer.Context(command)
    given, extra, _ = command.make_parser(context).parse_args(arguments)
    assert not extra
    assert not [one.name for one in command.params if one.required and not given.get(one.name)]


@pytest.mark.parametrize("example", [one for one in examples("sh", "console") if one.commands()], ids=str)
def test_commands_parse(example):
    for arguments in example.commands():
        parse(arguments)


@pytest.mark.parametrize("example", list(examples("toml")), ids=str)
def test_settings_are_valid(example):
    document = tomllib.loads(example.text, parse_float=Decimal)
    if not document.keys() <= Settings.model_fields.keys():
        # More keys for the table that the page began with.
        first = next(examples("toml", page=example.page))
        document = {"targets": {"staging": tomllib.loads(first.text)["targets"]["staging"] | document}}
    if vendor := document.get("providers", {}).get("anthropic"):
        vendor |= {"kind": "anthropic", "base_url": "http://127.0.0.1"}
    if "lifecycle" in (local := document.get("providers", {}).get("local", {})):
        local |= {"kind": "openai", "base_url": "http://127.0.0.1"}
    Settings.model_validate(document)


@pytest.mark.parametrize("example", having(*SHAPES, "models"), ids=str)
def test_jobs_schedules_and_manifests_are_valid(example):
    # The command line pushes what a path names, and puts the version in its place.
    raw = example.text.replace("./", "").encode()
    if raw.startswith(b"models:"):
        raw += b"test_set: any\n"
    document = load_yaml(str(example), raw)
    read_yaml(str(example), raw, next(shape for key, shape in SHAPES.items() if key in document))


@pytest.mark.parametrize("example", having("steps"), ids=str)
def test_pipelines_are_valid(example):
    content = read_pipeline(BESIDE_A_PIPELINE | {"pipeline.yaml": example.text.encode()})
    assert len(content.pipeline.steps) == len(load_yaml("pipeline.yaml", example.text.encode())["steps"])


@pytest.mark.parametrize("example", [one for one in examples("json") if '"expected"' in one.text], ids=str)
def test_cases_are_valid(example):
    for written in re.split(r"\n(?=\{)", example.text):
        assert Case.model_validate(json.loads(written)).expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"({page.relative_to(CHECKOUT)})" not in prose(PAGES[0])] == []


def test_routes_exist():
    paths = json.loads((CHECKOUT / "docs/openapi.json").read_text())["paths"]
    routes = [
        f"{method.upper()} {re.sub('{[^}]*}', '[^/]+', path)}" for path in paths for method in paths[path]
    ]
    named = {one for page in PAGES for one in re.findall(r"`([A-Z]+ /v1/[^`? ]*)", prose(page))}
    assert len(named) > 50
    assert [one for one in sorted(named) if not re.fullmatch("|".join(routes), one)] == []
