"""Time a push of 100,000 cases through the API, and take the peak of its memory.

Usage: python -m benchmarks.importing [--cases N] [--format csv|jsonl|xlsx]
"""

import argparse
import csv
import io
import json
import re
import time
from collections.abc import Iterator
from pathlib import Path

import openpyxl
import psutil

from benchmarks.stack import running
from tests.service import TOKEN
from trialyard import Client

MOST_SECONDS = 30
MOST_MEGABYTES = 500

_FIELDS = ("supplier", "total", "due")


def _rows(count: int) -> Iterator[list[str]]:
    yield ["id", "input", *(f"expected_{name}" for name in _FIELDS)]
    for number in range(count):
        supplier, total, day = f"Müller {number} Ltd", f"{number % 9000}.50", number % 28 + 1
        mail = (
            f"Hello,\n\nthe invoice from {supplier} comes to {total} and is due on {day} March 2026. "
            "Please book it against the usual account, and tell me once it has gone out.\n\nThank you"
        )
        yield [f"mail-{number}", mail, supplier, total, f"2026-03-{day:02}"]


def _file(count: int, kind: str) -> bytes:
    rows = _rows(count)
    if kind == "csv":
        csv.writer(text := io.StringIO()).writerows(rows)
        return text.getvalue().encode()
    if kind == "jsonl":
        next(rows)
        cases = (
            {"id": name, "input": mail, "expected": {"fields": dict(zip(_FIELDS, values, strict=True))}}
            for name, mail, *values in rows
        )
        return "\n".join(map(json.dumps, cases)).encode()
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in rows:
        sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--format", choices=("csv", "jsonl", "xlsx"), default="csv")
    arguments = parser.parse_args()
    raw = _file(arguments.cases, arguments.format)
    with running(lambda seen: "", workers=0) as service, Client(service.url, TOKEN) as client:
        [api] = (child for child in psutil.Process().children() if "api" in child.cmdline())
        started, busy = time.monotonic(), sum(api.cpu_times()[:2])
        version = client.push("test_set", "mails", {f"cases.{arguments.format}": raw})
        seconds, busy = time.monotonic() - started, sum(api.cpu_times()[:2]) - busy
        peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{api.pid}/status").read_text())[0]) * 1024 / 1e6
    print(
        f"{version.cases:,} cases in {len(raw) / 1e6:.0f} MB of {arguments.format}, {version.notice_counts}"
    )
    print(f"{seconds:.1f} s, of which {busy:.1f} s of the API's CPU; its memory peaked at {peak:.0f} MB")
    if version.cases != arguments.cases or seconds > MOST_SECONDS or peak > MOST_MEGABYTES:
        raise SystemExit(f"the target is every case, in {MOST_SECONDS} s and {MOST_MEGABYTES} MB")


if __name__ == "__main__":
    main()
