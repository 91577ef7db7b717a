"""Building a test set from a written policy."""

import time
import uuid
from collections.abc import Iterator

from orchestrator.builds.spec import BuildSpec, Policy, ResumeSpec
from orchestrator.builds.views import Build, BuildFiles, BuildSummary
from orchestrator.shapes import Page
from trialyard.section import Section, body_of, path_of

__all__ = ["BuildSpec", "Builds", "Policy", "ResumeSpec"]

_SECONDS_BETWEEN_LOOKS = 0.5


class Builds(Section):
    def start(self, spec: BuildSpec, *, idempotency_key: str | None = None) -> Build:
        """The same key always gives the same build, so a lost reply cannot start a second."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        return self._fetch(Build, "POST", path_of("builds"), json=body_of(spec), headers=headers)

    def list(self) -> Iterator[BuildSummary]:
        """Newest first."""
        return self._items(Page[BuildSummary], path_of("builds"))

    def get(self, build_id: str) -> Build:
        return self._fetch(Build, "GET", path_of("builds", build_id))

    def watch(self, build_id: str) -> Iterator[Build]:
        """The build as it progresses. The last one has ended."""
        while (build := self.get(build_id)).active:
            yield build
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        yield build

    def wait(self, build_id: str) -> Build:
        """The build once it has ended."""
        return next(build for build in self.watch(build_id) if not build.active)

    def files(self, build_id: str) -> dict[str, str]:
        """The test set as far as it has been built: text, by path."""
        return self._fetch(BuildFiles, "GET", path_of("builds", build_id, "files")).files

    def cancel(self, build_id: str) -> Build:
        return self._fetch(Build, "POST", path_of("builds", build_id, "cancel"))

    def resume(self, build_id: str, spec: ResumeSpec | None = None) -> Build:
        body = body_of(spec or ResumeSpec())
        return self._fetch(Build, "POST", path_of("builds", build_id, "resume"), json=body)
