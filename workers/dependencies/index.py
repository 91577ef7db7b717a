"""Asking the operator's package index, through pip.

PackagesError          the packages cannot be had just now; says why, with no credential
    UnsatisfiedError   the index answered, and has no wheels that will do
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from orchestrator.dependencies.locks import Lock, Pin, Wanted
from orchestrator.shapes import Value
from orchestrator.text import dump_json, load_json, storable
from workers.dependencies.pythons import Python
from workers.interrupt import Interrupt
from workers.sandbox.backend import PackageSettings

_PIP = Path(__file__).with_name("guarded_pip.py")
_PASSED_ON = re.compile(
    r"PIP_((EXTRA_)?INDEX_URL|NO_INDEX|FIND_LINKS|(CLIENT_)?CERT|TRUSTED_HOST|PROXY|CONFIG_FILE|RETRIES"
    r"|(DEFAULT_)?TIMEOUT)|(?i:(HTTPS?|ALL|NO)_PROXY)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE"
    r"|HOME|NETRC|XDG_CONFIG_(HOME|DIRS)|LD_LIBRARY_PATH"
)
"""How pip finds its index. A provider's key is in none of these."""
_ALWAYS = ("--only-binary=:all:", "--no-input", "--no-cache-dir", "--no-color", "--progress-bar=off")
_UNSATISFIED = re.compile(
    r"No matching distribution found for (?P<missing>[\w.-]+)|ResolutionImpossible|resolution-too-deep"
    r"|ResolutionTooDeep|requires a different Python|is required by URL|DO NOT MATCH THE HASHES"
    r"|Wheel .* is invalid|In --require-hashes mode"
)
_LOG_LINES, _LINE_LENGTH = 12, 300


class PackagesError(Exception):
    pass


class UnsatisfiedError(PackagesError):
    def __init__(self, message: str, package: str | None = None) -> None:
        super().__init__(message)
        self.package = package and canonicalize_name(package)


class _Notes(Value):
    faults: tuple[str, ...] = ()
    wheels: dict[str, str] = {}
    """The hash of each that the index listed, by its file's name."""


class Index:
    def __init__(self, settings: PackageSettings, python: Python, interrupt: Interrupt) -> None:
        self._settings = settings
        self._interrupt = interrupt
        self._python = python

    def resolve(self, wanted: Sequence[Wanted]) -> Lock:
        with tempfile.TemporaryDirectory(prefix="trialyard-pip-") as scratch:
            report = Path(scratch, "report.json")
            options = ["--dry-run", "--ignore-installed", f"--target={scratch}/none", f"--report={report}"]
            # Not in a file, where pip would fill in ${VARIABLES}.
            notes = self._pip(Path(scratch), "install", *options, "--", *(w.requirement for w in wanted))
            chosen = load_json(report.read_bytes())["install"]
        listed = _by_release(notes.wheels)
        pins = sorted((_pin(item, listed, wanted) for item in chosen), key=lambda pin: pin.name)
        return Lock(packages=tuple(pins), resolved_for=str(self._python))

    def download(self, lock: Lock, scratch: Path) -> list[Path]:
        lines = (" --hash=sha256:".join([str(pin), *pin.sha256]) for pin in lock.packages)
        (scratch / "lock.txt").write_text("\n".join(lines), encoding="utf-8")
        options = ["--require-hashes", "--requirement=lock.txt", "--dest=wheels"]
        # Another Python may need packages that the lock lacks, and pip then says which.
        self._pip(scratch, "download", *options, *(["--no-deps"] * (lock.resolved_for == str(self._python))))
        return sorted((scratch / "wheels").iterdir())

    def _pip(self, scratch: Path, action: str, *arguments: str) -> _Notes:
        notes_file, log = scratch / "notes.json", scratch / "log.txt"
        command = [
            sys.executable,
            "-P",
            "-X",
            "utf8",
            str(_PIP),
            str(notes_file),
            dump_json({**self._python.markers()}),
        ]
        command += [action, *_ALWAYS, *self._python.pip_options()]
        variables = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
        variables |= {"TMPDIR": str(scratch), "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PYTHONUNBUFFERED": "1"}
        variables.setdefault("PIP_RETRIES", "2")
        if self._settings.index_url:
            variables["PIP_INDEX_URL"] = self._settings.index_url
        status = run([*command, *arguments], variables, log, self._settings.seconds, self._interrupt)
        said = log.read_text(encoding="utf-8", errors="replace")
        if status is None:
            raise PackagesError(f"pip did not finish in {self._settings.seconds:g} s{_ending(said)}")
        notes = _Notes.model_validate_json(notes_file.read_bytes()) if notes_file.exists() else _Notes()
        # With one index of two down, a name would be locked to the other's package. Some answer 403 for 404.
        doubtful = action == "install" and any(": 403 " not in fault for fault in notes.faults)
        if notes.faults and (status or doubtful):
            raise PackagesError(f"the package index is down or refuses us: {_clean(notes.faults[0])}")
        if status and (found := _UNSATISFIED.search(said)):
            what = found["missing"] or "the packages"
            message = f"{what} cannot be installed from wheels for {self._python}{_ending(said)}"
            raise UnsatisfiedError(message, found["missing"])
        if status:
            raise PackagesError(f"the packages could not be fetched from the index{_ending(said)}")
        return notes


def run(
    command: list[str], variables: dict[str, str], log: Path, seconds: float, interrupt: Interrupt
) -> int | None:
    """The exit status, or None if it took too long. It runs in the folder of its log."""
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command, env=variables, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as process,
    ):
        try:
            with interrupt.waking(process.kill):
                status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            process.kill()
    interrupt.check()
    return status


def _by_release(wheels: dict[str, str]) -> dict[tuple[str, Version], set[str]]:
    releases: dict[tuple[str, Version], set[str]] = defaultdict(set)
    for file, sha256 in wheels.items():
        if re.fullmatch("[0-9a-f]{64}", sha256) and re.search(r"linux[^-]*$|-any\.whl$", file):
            with suppress(InvalidWheelFilename):
                releases[parse_wheel_filename(file)[:2]].add(sha256)
    return releases


def _pin(item: Any, listed: dict[tuple[str, Version], set[str]], wanted: Sequence[Wanted]) -> Pin:
    name, version = canonicalize_name(item["metadata"]["name"]), Version(item["metadata"]["version"])
    own = item["download_info"]["archive_info"].get("hashes", {}).get("sha256")
    hashes = listed[name, version] | ({own} if own else set())
    if stated := {sha256 for line in wanted if line.name == name for sha256 in line.sha256}:
        hashes &= stated
    if not hashes:
        which = "one of the hashes given" if stated else "a SHA-256 in the index"
        raise UnsatisfiedError(f"no wheel of {name} {version} has {which}", name)
    return Pin(name=name, version=str(version), sha256=tuple(sorted(hashes)))


def _ending(log: str) -> str:
    lines = [line for line in log.splitlines() if line.strip() and not line.startswith("Looking in")]
    return ". The end of pip's log:\n" + "\n".join(map(_clean, lines[-_LOG_LINES:]))


def _clean(line: str) -> str:
    """Some indexes take their token in the path, so nothing of an address is kept but a wheel's name."""

    def masked(word: str) -> str:
        wheel = re.search(r"/([\w.+!-]+\.whl)", word)
        return wheel[1] if wheel else "[address]" if "/" in word or re.search(":.*@", word) else word

    text = " ".join(map(masked, line[:10_000].split()))
    text = "".join(char if char.isprintable() else "\ufffd" for char in text)
    # A list of versions ends with the newest, and a fault with its cause.
    half = _LINE_LENGTH // 2
    return storable(text if len(text) <= _LINE_LENGTH else f"{text[:half]} ... {text[-half:]}")
