"""Writing a build into a folder, without losing what someone has written there."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import BadInputError

CHECKSUMS = "build/checksums.json"
"""Of the files as a build last wrote them, which tells an edit from an older build."""

_ENVIRONMENT = ("policy.md", "state.json", "shared.py", "health.py")
_NOTES = ("assumptions.md", "dropped.md", "report.json", "schema.json", "allowed.py")
_PATHS = (
    "test-set.yaml",
    "cases.jsonl",
    *(f"environment/{name}" for name in _ENVIRONMENT),
    *(f"environment/{stem}.{kind}" for stem in ("tools", "customer_tools") for kind in ("py", "json")),
    *(f"build/{name}" for name in _NOTES),
)


@dataclass(frozen=True)
class BuildFolder:
    root: Path
    force: bool = False

    def require_unedited(self, coming: Mapping[str, str] | None = None) -> None:
        """Raises BadInputError. A file that already has what is `coming` cannot be lost."""
        for folder in (*self.root.parents, self.root, self.root / "environment", self.root / "build"):
            if folder.exists() and not folder.is_dir():
                raise BadInputError.at("is a file, where the build needs a folder", file=str(folder))
        known = self._checksums()
        edited = [
            path
            for path in _PATHS
            if (self.root / path).exists()
            and _checksum((self.root / path).read_bytes())
            not in (known.get(path), coming and path in coming and _checksum(coming[path].encode()))
        ]
        if edited and not self.force:
            raise BadInputError.at(
                f"would lose your edits to {', '.join(edited)}; choose another --out, or add --force",
                file=str(self.root),
            )

    def write(self, files: Mapping[str, str]) -> None:
        """Only a build's own paths are written. A file that only an older build had is removed."""
        self.require_unedited(files)
        content = {path: files[path].encode() for path in _PATHS if path in files}
        checksums = json.dumps({path: _checksum(raw) for path, raw in content.items()}, indent=2) + "\n"
        for path, raw in {**content, CHECKSUMS: checksums.encode()}.items():
            file = self.root / path
            file.parent.mkdir(parents=True, exist_ok=True)
            # Replaced and not written to, so a link leads nowhere and a full disk cuts nothing short.
            draft = file.with_name(f".{file.name}.new")
            draft.write_bytes(raw)
            draft.replace(file)
        for path in set(_PATHS) - content.keys():
            (self.root / path).unlink(missing_ok=True)

    def _checksums(self) -> dict[str, object]:
        try:
            known = json.loads((self.root / CHECKSUMS).read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        return known if isinstance(known, dict) else {}


def _checksum(raw: bytes) -> str:
    return hashlib.sha256(raw).hexdigest()
