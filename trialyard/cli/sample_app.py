"""`trialyard demo --serve`: the web app, on the sample jobs and some nights made from their replies.

It has a stack and settings of its own, so no sample reaches a team's data, webhooks or metrics.
"""

import json
import random
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from orchestrator.jobs.spec import JobSpec
from orchestrator.jobs.views import Job
from orchestrator.schedules.spec import ScheduleSpec
from orchestrator.text import digest
from trialyard import samples
from trialyard.cli.following import termination_as_interrupt
from trialyard.cli.job_file import JobFile
from trialyard.cli.target import Target
from trialyard.cli.teams import open_signed_in
from trialyard.cli.terminal import err, tell
from trialyard.client import Client
from trialyard.embedded.errors import StackError

SCHEDULE = "sample-returns"

_NIGHTS, _BAD_NIGHTS, _TRIALS = 9, 2, 2
_RECORDING = "sample-returns-nights"
_NOTE = "Night {} of a made-up history, drawn from model-written samples. It measures nothing."


def serve_samples(data_dir: Path | None) -> None:
    """Returns after SIGINT or SIGTERM."""
    from trialyard.embedded.control import Options
    from trialyard.embedded.folder import DataFolder
    from trialyard.embedded.stack import use

    tell("The replies are model-written samples and the history is made up. They measure nothing.")
    folder = DataFolder(DataFolder.choose(data_dir).path / "demo")
    folder.prepare()
    (no_settings := folder.path / "trialyard.toml").touch()
    with suppress(KeyboardInterrupt), termination_as_interrupt(), ExitStack() as held:
        with err.status("Starting a stack for the samples"):
            running, link = held.enter_context(use(folder, no_settings, Options()))
        with Client(running.options.address.url, running.token) as client:
            fill(client)
            open_signed_in(client)
        tell(f"For another link: {Target(folder.path).command('open')}\nPress Ctrl-C to stop.")
        while not link.stirs(0.5):
            pass
        raise StackError(f"the stack's supervisor has ended; see {folder.log.parent}")


def fill(client: Client) -> None:
    """Run whatever an earlier call has not."""
    with err.status("Replaying the sample jobs") as status:
        specs = [JobFile(folder / "job.yaml").push(client) for folder in (samples.INTAKE, samples.RETURNS)]
        jobs = [client.submit(spec, idempotency_key=digest(spec.model_dump(mode="json"))) for spec in specs]
        *_, returns = [client.wait(job.id) for job in jobs]
        replies = _replies(client, returns)
        is_new = all(schedule.name != SCHEDULE for schedule in client.schedules.list())
        nights = [] if is_new else list(client.schedules.nights(SCHEDULE))
        if nights:
            client.wait(nights[0].job_id)
        for night in range(len(nights) + 1, _NIGHTS + 1):
            status.update(f"Replaying sample night {night} of {_NIGHTS}")
            client.push("recording", _RECORDING, {"replies.jsonl": _recording(replies, night)})
            client.schedules.apply(_schedule(specs[-1]))
            client.wait(client.schedules.run(SCHEDULE).id)


def _schedule(sample: JobSpec) -> ScheduleSpec:
    job = sample.model_dump(mode="json", exclude_unset=True) | {
        "models": {"default": f"replay/{_RECORDING}"},
        "trials": _TRIALS,
        "gate": {"min_pass_hat_k": {"1": 0.5}},
    }
    return ScheduleSpec.model_validate({"name": SCHEDULE, "cron": "0 3 * * *", "paused": True, "job": job})


def _replies(client: Client, job: Job) -> dict[str, dict[str, list[Any]]]:
    """The calls of each recorded trial, by case and by how the sample job graded it."""
    statuses = {(trial.case_id, trial.index): trial.status for trial in client.trials(job.id)}
    found: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    _, *lines = (samples.RETURNS / "returns-replies.jsonl").read_bytes().splitlines()
    for line in map(json.loads, lines):
        found[line["case"]][statuses[line["case"], line["trial"]]].append(line["calls"])
    return found


def _recording(replies: dict[str, dict[str, list[Any]]], night: int) -> bytes:
    """Mostly conversations that pass and, on the last nights, mostly those that fail."""
    chance = random.Random(night)
    failing = 0.9 if night > _NIGHTS - _BAD_NIGHTS else 0.15
    lines: list[dict[str, Any]] = [{"recording": 1, "note": _NOTE.format(night)}]
    for case_id, by_status in replies.items():
        for trial in range(_TRIALS):
            wanted = by_status.get("failed" if chance.random() < failing else "passed")
            calls = chance.choice(wanted or next(iter(by_status.values())))
            lines.append({"case": case_id, "trial": trial, "calls": calls})
    return "".join(json.dumps(line) + "\n" for line in lines).encode()
