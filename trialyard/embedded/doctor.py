"""`trialyard doctor`: whether this machine can run Trialyard, and how to fix what it cannot."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from orchestrator.errors import BadInputError
from trialyard.client import Client, ClientError, ServiceError
from trialyard.doctor.findings import Finding
from trialyard.embedded import programs, servers, setups
from trialyard.embedded.errors import StackError
from trialyard.embedded.folder import DataFolder
from workers.sandbox.backend import IsolationError
from workers.sandbox.containers import Owner
from workers.sandbox.registry import open_backend
from workers.sandbox.settings import SandboxSettings
from workers.settings import Settings, load_settings

_GB = 1e9


def examine(folder: DataFolder, config: Path | None) -> Iterator[Finding]:
    yield _python()
    yield _programs()
    try:
        settings = load_settings(config)
    except BadInputError as error:
        yield _isolation(SandboxSettings())
        yield Finding("FAULT", "settings", str(error))
    else:
        yield _isolation(settings.sandbox)
        yield Finding("ok", "settings", str(setups.settings_file(config) or "no file; the defaults apply"))
        yield from _providers(settings)
    yield _data(folder)
    yield _service()


def _python() -> Finding:
    text = f"{platform.python_version()} on {platform.system()} {platform.machine()}, at {sys.executable}"
    return Finding("ok", "python", text)


def _programs() -> Finding:
    try:
        prefix = programs.ensure().prefix
    except StackError as error:
        return Finding("FAULT", "programs", str(error))
    return Finding("ok", "programs", f"{programs.NAMES} in {prefix}")


def _isolation(settings: SandboxSettings) -> Finding:
    try:
        with closing(open_backend(settings, Owner("doctor", "doctor"), _bwrap)) as backend:
            offer = backend.offer
        if offer.backend == "bubblewrap":
            return Finding("ok", "isolation", f"a sandbox ran, made by {_bwrap()}")
    except (StackError, IsolationError) as error:
        return Finding("FAULT", "isolation", str(error))
    text = f"a sandbox ran, made by {offer.backend.capitalize()} from {offer.default_image}"
    if settings.backend == "auto" and sys.platform == "linux":
        why = 'bubblewrap, which starts faster, cannot run here. Set backend = "bubblewrap" to see why.'
        return Finding("note", "isolation", f"{text}\n{why}")
    return Finding("ok", "isolation", text)


def _bwrap() -> Path:
    """Without a second try at a fetch that has just failed."""
    fetched = programs.find()
    if program := programs.installed_bwrap() or (fetched and fetched.path("bwrap")):
        return program
    raise IsolationError("there is no bubblewrap: install it, or set TRIALYARD_BWRAP")


def _providers(settings: Settings) -> Iterator[Finding]:
    for name, provider in settings.providers.items():
        key = f"has its key in {provider.api_key_env}" if provider.api_key_env else "uses no key"
        if provider.identity:
            key = f"signs in with the {provider.identity}'s identity"
        yield Finding("ok", "provider", f"{name} at {provider.base_url} {key}")
    for name, target in settings.targets.items():
        yield Finding("ok", "target", f"{name} at {target.url}")
    if settings.hosts:
        yield Finding("ok", "hosts", f"programs may reach {', '.join(settings.hosts)}")
    if not settings.providers:
        fix = "Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or name a server in trialyard.toml."
        yield Finding("note", "provider", f"none, so only recordings can be replayed\n{fix}")


def _data(folder: DataFolder) -> Finding:
    try:
        folder.prepare()
        servers.check_major(folder.postgres)
        free = shutil.disk_usage(folder.path).free / _GB
    except (StackError, OSError) as error:
        return Finding("FAULT", "data", str(error))
    text = f"{folder.path}, with {free:,.1f} GB free"
    if free < 1:
        return Finding("note", "data", f"{text}\nMake room, or choose another with TRIALYARD_DATA_DIR.")
    return Finding("ok", "data", text)


def _service() -> Finding:
    if not (url := os.environ.get("TRIALYARD_URL")):
        return Finding("ok", "service", "TRIALYARD_URL is not set, so commands use the embedded stack")
    try:
        with Client(url, os.environ.get("TRIALYARD_TOKEN", ""), patience=0) as client:
            providers = [provider.name for provider in client.providers()]
    except (ValueError, ClientError) as error:
        refused = isinstance(error, ServiceError) and error.status in (401, 403)
        fix = (
            "Check TRIALYARD_TOKEN." if refused else "Check TRIALYARD_URL and TRIALYARD_TOKEN, or unset them."
        )
        return Finding("FAULT", "service", f"{error}\n{fix}")
    if not providers:
        fix = "Start one there with `trialyard worker`."
        return Finding("FAULT", "service", f"{client.url} answers, but has no live worker\n{fix}")
    return Finding("ok", "service", f"{client.url} takes the token; its providers: {', '.join(providers)}")
