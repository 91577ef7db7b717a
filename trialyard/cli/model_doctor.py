"""`trialyard doctor --model`."""

import typer

from orchestrator.jobs.spec import Caps
from orchestrator.providers.model_settings import ModelSettings
from trialyard.cli.exits import Exit
from trialyard.cli.following import termination_as_interrupt
from trialyard.cli.options import from_options
from trialyard.cli.target import Target
from trialyard.cli.terminal import out, plain
from trialyard.doctor.model import examine

_EXITS = {"FAULT": Exit.BAD_INPUT, "DOWN": Exit.NO_SERVICE, "SKIP": Exit.INCOMPLETE}
"""The first that was found counts."""


def check_model(target: Target, model: str, budget_usd: str | None) -> None:
    settings = from_options(ModelSettings, model=model)
    budget = from_options(Caps, {"usd": "--budget-usd"}, usd=budget_usd).usd
    verdicts = set()
    with target.connect() as client, termination_as_interrupt():
        for finding in examine(client, settings, budget):
            out.print(plain(str(finding), "red" if finding.verdict in _EXITS else ""), soft_wrap=True)
            verdicts.add(finding.verdict)
    if code := next((code for verdict, code in _EXITS.items() if verdict in verdicts), None):
        raise typer.Exit(code)
