"""The `trialyard` command."""

import sys
from pathlib import Path


def main() -> None:
    # `python -m`, or PYTHONPATH=., puts the current folder first, where a user's own `api` or `workers`
    # would be taken for ours.
    home = Path(__file__).resolve().parents[1]
    if not _is_current_folder(home):
        sys.path[:] = [entry for entry in sys.path if not _is_current_folder(Path(entry))]

    from trialyard.cli.app import app

    app(prog_name="trialyard")


def _is_current_folder(path: Path) -> bool:
    try:
        return path.samefile(".")
    except OSError:
        return False


if __name__ == "__main__":
    main()
