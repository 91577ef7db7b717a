"""Sandboxes made of Linux namespaces: forked within one that bubblewrap made, or else each made by it."""

import json
import os
import platform
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import structlog

from orchestrator.sandboxes.offer import SandboxOffer
from workers.inside.supervisor import NOBODY
from workers.machine import Cgroups
from workers.sandbox import runtime, seccomp
from workers.sandbox.backend import MB, Bundle, IsolationError, Limits, PackageSettings, Sandbox, SandboxError
from workers.sandbox.folders import BundleFolders, PrivateFolder
from workers.sandbox.forking import ForkServers
from workers.sandbox.probing import echo
from workers.sandbox.process import Child, ProcessSandbox, pipe

log = structlog.get_logger()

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

    def __init__(
        self, program: Path, limits: Limits, packages: PackageSettings | None = None, *, forks: bool = True
    ) -> None:
        self.forks = forks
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
            self._find_a_way()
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
                if self.forks:
                    # Packages may bring a Jinja of their own, which comes first.
                    jinja = bundle is not None and bundle.has_our_jinja and not bundle.installed
                    launch = partial(self._start_fork_server, site, mounts, ["jinja"] if jinja else [])
                    sandbox = stack.enter_context(site.servers.fork(tuple(mounts.values()), launch))
                else:
                    sandbox = self._start_supervisor(site, mounts, stack)
            except (OSError, subprocess.SubprocessError) as error:
                raise SandboxError(f"the sandbox did not start: {error}") from error
            yield sandbox

    def close(self) -> None:
        with self._lock:
            if self._site:
                self._site.folder.remove()
                self._site = None

    def _find_a_way(self) -> None:
        try:
            echo(self)
        except SandboxError as error:
            if not self.forks:
                raise
            self.forks = False
            echo(self)
            log.warning("sandboxes cannot be forked here, and will start more slowly", cause=str(error))

    def _prepared(self) -> "_Site":
        with self._lock:
            self._site = self._site or _Site(self._limits)
            return self._site

    def _start_fork_server(
        self, site: "_Site", mounts: dict[str, Path], preloaded: list[str], stack: ExitStack
    ) -> ProcessSandbox:
        # It gives this up, with root, once it has mounted its /proc.
        options = ["--cap-add", "CAP_SYS_ADMIN"] if site.id_maps else []
        options += ["--dir", "/tmp"]
        return self._start(site, mounts, options, runtime.command("fork_server") + preloaded, stack)

    def _start_supervisor(self, site: "_Site", mounts: dict[str, Path], stack: ExitStack) -> ProcessSandbox:
        limits = self._limits
        command = [
            *runtime.command("supervisor"),
            *map(str, (limits.memory_mb * MB, limits.processes, site.processors)),
        ]
        with ExitStack() as pipes:
            rules, rules_writer = pipe(pipes, pipes)
            with rules_writer:
                rules_writer.write(site.seccomp)
            options = ["--seccomp", str(rules.fileno()), "--remount-ro", "/proc"]
            options += ["--perms", "1777", "--size", str(limits.disk_mb * MB), "--tmpfs", "/tmp"]
            return self._start(site, mounts, options, command, stack, rules.fileno())

    def _start(
        self,
        site: "_Site",
        mounts: dict[str, Path],
        options: list[str],
        command: list[str],
        stack: ExitStack,
        *passed: int,
    ) -> ProcessSandbox:
        with ExitStack() as pipes:
            info, info_writer = pipe(pipes, pipes)
            hold, release = pipe(pipes, pipes)
            options = [*options, "--info-fd", str(info_writer.fileno())]
            if site.id_maps:
                # Root must set the mounts up, as Python may be where only root can reach, and yet must not
                # be who runs the trial. So we map every id, and our code's first act is to change user.
                options += ["--userns-block-fd", str(hold.fileno())]
                options += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
            else:
                options += ["--uid", str(NOBODY), "--gid", str(NOBODY)]
            # With its own copy of `info`, bubblewrap survives writing there after our death, and cleans up.
            passed += tuple(end.fileno() for end in (info, info_writer, hold))
            whole = [*self._bubblewrap(site.runtime, mounts, options), "--", *command]
            sandbox = ProcessSandbox(partial(Child, whole, passed), self._limits)
            stack.callback(sandbox.close)
            info_writer.close()
            if not (described := info.readall()):
                raise sandbox.ending()
            first = Path("/proc", str(json.loads(described)["child-pid"]))
            if not self.forks:
                # Should the whole machine run out of memory, a sandbox goes before the worker or Postgres.
                with suppress(OSError):
                    (first / "oom_score_adj").write_bytes(b"1000")
            for name, ids in site.id_maps.items():
                (first / name).write_bytes(ids)
            release.close()
            return sandbox

    def _bubblewrap(self, python: runtime.Runtime, mounts: dict[str, Path], options: list[str]) -> list[str]:
        command = [str(self._program), "--unshare-all", "--unshare-user", "--as-pid-1", "--cap-drop", "ALL"]
        command += ["--hostname", "sandbox"]
        for name, value in python.variables.items():
            command += ["--setenv", name, value]
        for device in ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"):
            command += ["--dev-bind", device, device]
        for inside, outside in (python.mounts | mounts).items():
            # The folders that bubblewrap makes on its own account are closed to other users.
            for parent in reversed(Path(inside).parents[:-1]):
                command += ["--dir", str(parent)]
            command += ["--ro-bind", str(outside), inside]
        command += ["--proc", "/proc", "--symlink", "/tmp", "/dev/shm", *options]
        return [*command, "--chmod", "755", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]


class _Site:
    """What all of a worker's sandboxes are made from."""

    def __init__(self, limits: Limits) -> None:
        self.seccomp = seccomp.program(platform.machine())
        self.processors = Cgroups().processors()
        self.servers = ForkServers(limits, self.processors, {platform.machine(): self.seccomp})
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
