"""Tries to import each of a pipeline's programs, in the folder and with the variables of a trial."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from .program import _WORK, _lay_out, _variables
from .steps import Trial
from .supervisor import NOW_VARIABLE
from .wire import Wire

_PROBLEM = Path("/tmp/import-problem.json")
_SECONDS = 15
"""For all of them. An import that takes longer is given the benefit of the doubt."""
_SOME_TIME = "2001-02-03T04:05:06+00:00"
_URL = "http://127.0.0.1:1"
_NO_CASE: dict[str, Any] = {
    "input": None,
    "tools": [],
    "customer_tools": [],
    "setup": [],
    "ends_conversation": [],
}


def import_problems(wire: Wire, programs: Path) -> list[dict[str, Any]]:
    deadline, problems = time.monotonic() + _SECONDS, []
    for program in json.loads(programs.read_bytes()):
        order: dict[str, Any] = defaultdict(lambda: None, files={}, has_tools=True, has_customer=True)
        order.update(context={"steps": {}, "output": None}, env=program["env"])
        _lay_out(Trial(wire, _NO_CASE), order)
        _PROBLEM.unlink(missing_ok=True)
        start = f"from {__package__}.importer import main; main()"
        with subprocess.Popen(
            ["python3", "-c", start, json.dumps(program), str(_PROBLEM)],
            cwd=_WORK,
            env={**_variables(_URL, order), NOW_VARIABLE: _SOME_TIME},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        with suppress(OSError, ValueError):
            problems.append(json.loads(_PROBLEM.read_bytes()))
    return problems
