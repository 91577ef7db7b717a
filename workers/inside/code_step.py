"""The code step: a team's own function."""

from __future__ import annotations

import os
import sys

from . import checks
from .functions import Function, FunctionError
from .steps import StepFailedError, Trial

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FOLDER = "pipeline"
"""Where the bundle has the pipeline's files."""


class CodeSteps:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        # A team imports the checks by the name that they have where Trialyard is installed.
        package = type(sys)("trialyard")
        vars(package).update(checks=checks, __path__=[])
        sys.modules.update({"trialyard": package, "trialyard.checks": checks})
        os.chdir(f"/bundle/{FOLDER}")

    def run(self, order: dict[str, Any]) -> dict[str, Any]:
        offered = {"input": self._trial.input} | order["names"]
        try:
            output = Function(f"/bundle/{FOLDER}", order["function"]).call(offered, order["arguments"])
        except FunctionError as error:
            if isinstance(error.__cause__, checks.RejectedError):
                raise StepFailedError("rejected", str(error.__cause__)) from None
            raise StepFailedError("crashed", str(error)) from None
        return {"type": "done", "output": output}
