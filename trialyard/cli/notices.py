"""What a push had to say about a test set or a pipeline, in a few lines."""

from collections import defaultdict
from collections.abc import Callable

from orchestrator.versions.views import Notice, Version
from trialyard.cli.uploads import Upload

_HEADINGS = {
    "dropped": "Not carried over",
    "assumed": "How the file was read",
    "unsupported": "Expected values that the input does not support",
    "doubtful": "Paths that look misspelt",
    "withheld": "Files that the pipeline's code does not get",
}
_LINES_OF_A_KIND = 20
_PLACES_OF_A_LINE = 10


def tell_notices(version: Version, upload: Upload, write: Callable[[str, str], None]) -> None:
    """Rows with the same notice share a line."""
    if version.latest:
        write(
            f"That is an earlier version's content: {version.name} alone still means @{version.latest}.",
            "yellow",
        )
    unshown = 0
    for kind, count in version.notice_counts.items():
        alike: dict[tuple[str | None, str | None, str], list[Notice]] = defaultdict(list)
        for notice in (notice for notice in version.notices if notice.kind == kind):
            alike[notice.file, notice.field, notice.message].append(notice)
        shown = [notices[:_PLACES_OF_A_LINE] for notices in alike.values()][:_LINES_OF_A_KIND]
        write(f"{_HEADINGS.get(kind, kind)} ({count:,})", "yellow")
        for notices in shown:
            write(f"  {_line(notices, upload)}", "")
        unshown += count - sum(map(len, shown))
    if unshown:
        write(f"{unshown:,} more are not shown. For all: trialyard export --notices {version}", "dim")


def _line(notices: list[Notice], upload: Upload) -> str:
    first = notices[0]
    lines = ",".join(str(notice.line) for notice in notices if notice.line)
    place = upload.on_disk(first.file) + (f":{lines}" if lines else "")
    case = first.case_id if len(notices) == 1 else None
    return ": ".join(filter(None, (place, case, first.field, first.message)))
