"""Input beyond a limit is refused by name, and within the caps of `tests.oversized`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from api import guard, throttle
from orchestrator import documents, patterns, python_files
from orchestrator.importing import drafts, records, sheets, workbooks
from orchestrator.jobs.spec import MAX_TRIALS_PER_JOB
from orchestrator.pipelines import templates
from orchestrator.testsets import reading
from orchestrator.versions import uploads

CHECKOUT = Path(__file__).parents[2]
REFUSALS = {
    "files in an upload": "at most 2,000 files",
    "bytes in an upload": "at most 256 MB",
    "cases": "at most 100,000 cases",
    "cases with an environment": "with an environment has at most 10,000 cases",
    "graders": "at most 50",
    "steps": "from 1 to 50 steps",
    "requirements": "more than 500 packages",
    "one JSON case": "at most 1,000,000 bytes",
    "one CSV cell": "larger than field limit",
    "a line of tiny values": "at most 1,000,000 bytes",
    "a state of tiny values": "more than 10,000,000 values",
    "columns": "at most 1,000 columns",
    "nested JSON": "more than 100 levels",
    "nested YAML": "more than 100 levels",
    "a nested reply": "nested too deeply",
    "YAML's length": "longer than 2,000,000 characters",
    "YAML's aliases": "aliases expand to more than 250,000",
    "a workbook's cells": "unpacks to more than 200 MB",
    "a workbook's other parts": "5 MB beside its cells",
    "combinations of variables": "more than 100 tests",
    "a template's length": "at most 500,000 characters",
    "a nested template": "nested too deeply",
    "a Python file": "at most 1,000,000 bytes",
    "a pattern's repeats": "repeats too much",
    "a pattern's time": "timed out",
    "a schema's time": "TimeoutError",
}


@pytest.mark.slow
def test_each_limit_refuses_under_a_cap_on_memory_and_processor_time():
    command = [sys.executable, "-m", "tests.oversized"]
    ended = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    said = {name: words for name, words, _ in map(json.loads, ended.stdout.splitlines())}
    assert said.keys() == REFUSALS.keys()
    assert {name: words for name, words in said.items() if REFUSALS[name] not in words} == {}


@pytest.mark.parametrize(
    ("row", "figure"),
    [
        ("Requests a second", f"{throttle.REQUESTS_PER_SECOND:,}"),
        ("A JSON body", f"{guard.MAX_JSON_BYTES >> 20} MB"),
        ("An upload", f"{uploads.MAX_FILES:,} files and {uploads.MAX_UPLOAD_BYTES >> 20} MB"),
        ("Trials in a job", f"{MAX_TRIALS_PER_JOB:,}"),
        ("Cases", f"{drafts.MAX_CASES:,}; with an environment, {drafts.MAX_CASES_WITH_ENVIRONMENT:,}"),
        ("One case", f"{drafts.MAX_CASE_BYTES:,} bytes"),
        ("One case", f"all of them {reading.MAX_ALL_CASES_BYTES >> 20} MB"),
        ("Nesting", f"{documents.MAX_DEPTH} levels"),
        ("Values", f"{documents.MAX_VALUES:,}"),
        ("A YAML file", f"{documents.MAX_YAML_SIZE:,} characters; of cases, {records.MAX_YAML_CASES_SIZE:,}"),
        ("Columns", f"{sheets.MAX_COLUMNS:,}"),
        ("A workbook", f"{workbooks.MAX_UNPACKED_BYTES >> 20} MB"),
        ("A Python file", f"{python_files.MAX_BYTES:,} bytes"),
        ("A template", f"{templates.MAX_LENGTH:,} characters"),
        ("A regular expression", f"{patterns.MAX_LENGTH:,} characters, and {patterns.SECONDS:g} s"),
    ],
)
def test_the_page_of_limits_gives_the_real_figures(row, figure):
    lines = (CHECKOUT / "docs" / "limits.md").read_text().splitlines()
    assert figure in next(line for line in lines if line.startswith(f"| {row}"))
