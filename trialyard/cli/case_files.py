"""A look inside a file on the user's disk: whether it holds cases, and which files its rows name."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from orchestrator.errors import BadInputError
from orchestrator.importing.drafts import Setting
from orchestrator.importing.formats import read_drafts
from orchestrator.importing.options import SUFFIXES, ImportOptions, suffix_of
from orchestrator.versions.uploads import MAX_UPLOAD_BYTES

_ROWS_LOOKED_AT = 20


class _Beside(Mapping[str, bytes]):
    """The files under a folder, which remembers those that were asked for.

    A table may come from anyone, so it cannot have a hidden file or one outside its folder sent along.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.asked: dict[str, Path] = {}

    def __getitem__(self, name: str) -> bytes:
        with suppress(OSError, ValueError, RuntimeError):
            inside = (self._folder / name).resolve().relative_to(self._folder.resolve())
            private = inside.name == "trialyard.toml" or any(part.startswith(".") for part in inside.parts)
            if not private and ".." not in Path(name).parts and (self._folder / name).is_file():
                self.asked[name] = self._folder / name
                return b""
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


def holds_cases(path: Path) -> bool:
    """Only if the file itself says what is expected: any table could be read as inputs and fields."""
    if suffix_of(path.name) not in SUFFIXES or not path.is_file() or path.stat().st_size > MAX_UPLOAD_BYTES:
        return False
    setting = Setting(path.name, _Beside(path.parent))
    with suppress(BadInputError):
        for draft in islice(read_drafts(path.read_bytes(), setting, count_first=False), _ROWS_LOOKED_AT):
            if not (draft.problems or setting.guessed_fields) and (
                draft.case.get("expected") or draft.dropped
            ):
                return True
    return False


def named_files(path: Path, options: ImportOptions) -> dict[str, Path]:
    """By the name to send each under. What is wrong with the file is left for the service to say."""
    beside = _Beside(path.parent)
    with suppress(BadInputError):
        for draft in read_drafts(path.read_bytes(), Setting(path.name, beside, options)):
            attachments = draft.case.get("attachments")
            for name in attachments if isinstance(attachments, list) else ():
                beside.get(str(name))
    return beside.asked
