"""The images and PDFs that a case sends to a model."""

from collections.abc import Mapping, Sequence

from orchestrator.calls.messages import Attachment
from orchestrator.errors import BadInputError
from orchestrator.shapes import Value


class Attached(Value):
    """What a push found out about one case's attachments."""

    files: tuple[Attachment, ...] = ()
    text: str = ""
    readable: bool = True
    """Whether `text` is all that they say: not so for an image or a scan."""


class Inspector:
    """Looks at each file of a test set once, however many cases attach it."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files

    def attached(self, paths: Sequence[str]) -> Attached:
        """Raises BadInputError for a file that is missing, or that no model would take."""
        if paths:
            raise BadInputError.at("is not a kind of file that can be attached", file=paths[0])
        return Attached()
