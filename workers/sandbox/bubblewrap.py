"""Sandboxes made of Linux namespaces, by bubblewrap."""

import json
import os
import platform
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path

from orchestrator.sandboxes.offer import SandboxOffer
from workers.inside.supervisor import NOBODY
from workers.sandbox import runtime, seccomp
from workers.sandbox.backend import MB, Bundle, IsolationError, Limits, PackageSettings, Sandbox, SandboxError
from workers.sandbox.folders import BundleFolders, PrivateFolder
from workers.sandbox.probing import echo
from workers.sandbox.process import ProcessSandbox

_INSTALL = "Install bubblewrap 0.8 or later (apt install bubblewrap, or dnf install bubblewrap)."
_CONTAINER_MARKS = (Path("/.dockerenv"), Path("/run/.containerenv"))
_IN_A_CONTAINER = """\
This is a container, and by default one may not create the user namespaces that bubblewrap needs.
Start it again with these options, which loosen the container's own confinement:
    --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined
If it has them already, its host forbids user namespaces:"""
_ON_A_HOST = "bubblewrap must be allowed to create user namespaces:"
_ALLOW_NAMESPACES = """\
- On Ubuntu 24.04 and later, AppArmor forbids it. Save this line as /etc/apparmor.d/trialyard-bwrap:
    abi <abi/4.0>, profile trialyard-bwrap "{program}" flags=(unconfined) {{ userns, }}
  and run: sudo apparmor_parser -r /etc/apparmor.d/trialyard-bwrap
- Elsewhere, the sysctl user.max_user_namespaces must be above 0, and kernel.unprivileged_userns_clone 1."""


def _how_to_allow(program: Path) -> str:
    lead = _IN_A_CONTAINER if any(mark.exists() for mark in _CONTAINER_MARKS) else _ON_A_HOST
    return f"{lead}\n{_ALLOW_NAMESPACES.format(program=program.resolve())}"


class Bubblewrap:
    offer = SandboxOffer(backend="bubblewrap")

    def __init__(self, program: Path, limits: Limits, packages: PackageSettings | None = None) -> None:
        self.packages = packages or PackageSettings()
        self._program = program.absolute()
        self._limits = limits
        self._lock = threading.Lock()
        self._site: _Site | None = None

    def probe(self) -> None:
        if platform.system() != "Linux":
            raise IsolationError("bubblewrap needs Linux. Run the worker in a Linux machine or container.")
        if not (self._program.is_file() and os.access(self._program, os.X_OK)):
            raise IsolationError(f"there is no bubblewrap program at {self._program}. {_INSTALL}")
        try:
            echo(self)
        except SandboxError as error:
            too_old = "Unknown option" in str(error)
            advice = _INSTALL if too_old else _how_to_allow(self._program)
            raise IsolationError(f"trials cannot be isolated here: {error}\n{advice}") from error

    def pin(self, image: str | None) -> None:
        if image is not None:
            raise SandboxError(self.offer.refusal(image))

    @contextmanager
    def open(self, bundle: Bundle | None, image: str | None = None) -> Iterator[Sandbox]:
        self.pin(image)
        with ExitStack() as stack:
            try:
                site = self._prepared()
                mounts = {"/bundle": stack.enter_context(site.bundles.use(bundle))} if bundle else {}
                if bundle and bundle.installed:
                    mounts |= site.runtime.mounts_for(bundle.installed)
                sandbox = self._start(site, mounts, stack)
            except (OSError, subprocess.SubprocessError) as error:
                raise SandboxError(f"the sandbox did not start: {error}") from error
            yield sandbox

    def close(self) -> None:
        with self._lock:
            if self._site:
                self._site.folder.remove()
                self._site = None

    def _prepared(self) -> "_Site":
        with self._lock:
            self._site = self._site or _Site()
            return self._site

    def _start(self, site: "_Site", mounts: dict[str, Path], stack: ExitStack) -> Sandbox:
        with ExitStack() as pipes:
            rules, rules_writer = _pipe(pipes)
            with rules_writer:
                rules_writer.write(site.seccomp)
            info, info_writer = _pipe(pipes)
            hold, release = _pipe(pipes)
            options = ["--seccomp", str(rules.fileno()), "--info-fd", str(info_writer.fileno())]
            if site.id_maps:
                # Root must set the mounts up, as Python may be where only root can reach, and yet must not
                # be who runs the trial. So we map every id, and the supervisor's first act is to change user.
                options += ["--userns-block-fd", str(hold.fileno())]
                options += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
            else:
                options += ["--uid", str(NOBODY), "--gid", str(NOBODY)]
            # With its own copy of `info`, bubblewrap survives writing there after our death, and cleans up.
            passed = [pipe.fileno() for pipe in (rules, info, info_writer, hold)]
            sandbox = ProcessSandbox(self._command(site.runtime, mounts, options), self._limits, passed)
            stack.callback(sandbox.close)
            info_writer.close()
            if not (described := info.readall()):
                raise sandbox.ending()
            supervisor = Path("/proc", str(json.loads(described)["child-pid"]))
            with suppress(OSError):
                # Should the whole machine run out of memory, a sandbox goes before the worker or Postgres.
                (supervisor / "oom_score_adj").write_bytes(b"1000")
            for name, ids in site.id_maps.items():
                (supervisor / name).write_bytes(ids)
            release.close()
            return sandbox

    def _command(self, python: runtime.Runtime, mounts: dict[str, Path], options: list[str]) -> list[str]:
        limits = self._limits
        command = [str(self._program), "--unshare-all", "--unshare-user", "--as-pid-1", "--cap-drop", "ALL"]
        command += [*options, "--hostname", "sandbox"]
        for name, value in python.variables.items():
            command += ["--setenv", name, value]
        for device in ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"):
            command += ["--dev-bind", device, device]
        for inside, outside in (python.mounts | mounts).items():
            # The folders that bubblewrap makes on its own account are closed to other users.
            for parent in reversed(Path(inside).parents[:-1]):
                command += ["--dir", str(parent)]
            command += ["--ro-bind", str(outside), inside]
        command += ["--proc", "/proc", "--remount-ro", "/proc", "--symlink", "/tmp", "/dev/shm"]
        command += ["--perms", "1777", "--size", str(limits.disk_mb * MB), "--tmpfs", "/tmp"]
        command += ["--chmod", "755", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]
        return [*command, "--", *python.command, str(limits.memory_mb * MB), str(limits.processes)]


class _Site:
    """What all of a worker's sandboxes are made from."""

    def __init__(self) -> None:
        self.seccomp = seccomp.program(platform.machine())
        self.id_maps = _id_maps()
        self.folder = PrivateFolder()
        try:
            self.runtime = runtime.prepare(self.folder.path)
        except BaseException:
            self.folder.remove()
            raise
        self.bundles = BundleFolders(self.folder.path)


def _id_maps() -> dict[str, bytes]:
    """Every id mapped to itself, if we are root and have an unprivileged user to become."""
    if os.geteuid() != 0:
        return {}
    maps = {}
    for name in ("uid_map", "gid_map"):
        lines = [line.split() for line in Path("/proc/self", name).read_text().splitlines()]
        ranges = [(int(first), int(count)) for first, _, count in lines]
        if not any(first <= NOBODY < first + count for first, count in ranges):
            return {}
        maps[name] = "".join(f"{first} {first} {count}\n" for first, count in ranges).encode()
    return maps


def _pipe(stack: ExitStack) -> tuple[FileIO, FileIO]:
    reading, writing = os.pipe()
    return stack.enter_context(FileIO(reading, "r")), stack.enter_context(FileIO(writing, "w"))
