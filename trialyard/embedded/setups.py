"""Whether the stack that a command joins has the settings and keys that the command would have given it."""

import os
import sys
from pathlib import Path

from orchestrator.text import digest
from trialyard.embedded.control import Setup
from trialyard.embedded.errors import StackError


def settings_file(config: Path | None) -> Path | None:
    """The file that `load_settings` reads from this folder, for a worker that starts in another."""
    from workers.settings import DEFAULT_FILE

    chosen = config or os.environ.get("TRIALYARD_CONFIG") or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    return Path(chosen).absolute() if chosen else None


def ours(config: Path | None) -> Setup:
    from workers.settings import load_settings

    settings, file = load_settings(config), settings_file(config)
    digests = {
        f"the provider {name}": digest([provider.model_dump(mode="json"), provider.read_credentials()])
        for name, provider in settings.providers.items()
    }
    for name, target in settings.targets.items():
        digests[f"the target {name}"] = digest([target.model_dump(mode="json"), target.read_credentials()])
    for name, host in settings.hosts.items():
        digests[f"the host {name}"] = digest(host.model_dump(mode="json"))
    if "sandbox" in settings.model_fields_set:
        digests["the sandbox limits"] = digest(settings.sandbox.model_dump(mode="json"))
    return Setup(config=file, digests=digests)


def compare(wanted: Setup, running: Setup, *, insist: bool) -> None:
    """A stack may have more than was wanted: that is how a terminal with no keys uses `serve`.

    Without `insist` a difference is only told, so that a stray key does not stop anyone cancelling a job.
    """
    differing = [name for name, value in wanted.digests.items() if running.digests.get(name) != value]
    if not differing:
        return
    origin = f"the settings in {running.config}" if running.config else "no settings file"
    message = (
        f"a stack is already up on this data folder, started with {origin}, and has other settings or keys "
        f"for {', '.join(differing)}. To use yours, stop the commands using it, such as `trialyard serve`, "
        "or name another --data-dir."
    )
    if insist:
        raise StackError(message)
    print(f"Warning: {message} Going on with the stack's.", file=sys.stderr)
