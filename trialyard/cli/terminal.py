"""Everything the client commands print passes through here, so that text from outside stays text."""

import json
import os
import sys
import unicodedata
from collections.abc import Iterable, Sequence

from pydantic import BaseModel
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

_BROKEN_PIPE = 141
_GAP = 2
_NARROWEST_WRAP = 20
_CONTROL_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_DIRECTION_CONTROLS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # Rich would exit with 1, which means that a gate failed.
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(_BROKEN_PIPE)


out = _Console(markup=False, emoji=False, highlight=False)
err = _Console(markup=False, emoji=False, highlight=False, stderr=True)


def plain(text: str, style: str = "") -> Text:
    """Text with every character that a terminal would obey written as its escape."""
    return Text("".join(map(_visible, text.replace("\r\n", "\n"))), style=style)


def say(text: str = "", style: str = "") -> None:
    """A paragraph on stdout, wrapped to fit."""
    out.print(plain(text, style))


def heading(text: str) -> None:
    say()
    say(text, "bold")


def suggest(purpose: str, command: str) -> None:
    """A command to copy, so never wrapped."""
    out.print(plain(f"{purpose}: ") + plain(command, "cyan"), soft_wrap=True)


def tell(text: str, style: str = "") -> None:
    """A line on stderr, never wrapped, since it may hold a path."""
    err.print(plain(text, style), soft_wrap=True)


def table(
    columns: Sequence[str], rows: Iterable[Sequence[str | Text]], *, header: bool = True, whole: bool = False
) -> None:
    """A column wraps, unless its title starts with `=`, or with `>`, which also aligns it right.

    Such a column is cut if there is no room for it. With `whole`, the lines run past the edge instead.
    """
    grid = Table(box=None, pad_edge=False, show_header=header, header_style="dim")
    for title in columns:
        grid.add_column(
            plain(title.lstrip(">=")),
            justify="right" if title.startswith(">") else "left",
            no_wrap=title.startswith((">", "=")),
            overflow="fold",
        )
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    options = out.options.update_width(max(out.width, _uncut_width(grid))) if whole else out.options
    for segments in out.render_lines(Padding(grid, (0, 0, 0, _GAP)), options):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        out.print(line, soft_wrap=True)


def _uncut_width(grid: Table) -> int:
    widths = (
        max(cell_len(str(cell)) for cell in (one.header, *one.cells)) if one.no_wrap else _NARROWEST_WRAP
        for one in grid.columns
    )
    return sum(_GAP + width for width in widths)


def pairs(rows: Iterable[tuple[str | Text, str | Text]]) -> None:
    """Labels, each with text that wraps beside it."""
    table(("", ""), rows, header=False)


def print_json(value: BaseModel | Iterable[BaseModel]) -> None:
    plain_value = (
        value.model_dump(mode="json")
        if isinstance(value, BaseModel)
        else [item.model_dump(mode="json") for item in value]
    )
    print_bytes(json.dumps(plain_value, indent=2).encode() + b"\n")


def print_bytes(content: bytes) -> None:
    try:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        out.on_broken_pipe()


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text) - limit:,} more characters)"


def _visible(character: str) -> str:
    if character in "\n\t":
        return character
    if unicodedata.category(character) in _CONTROL_CATEGORIES or character in _DIRECTION_CONTROLS:
        return ascii(character)[1:-1]
    return character
