"""The pages of the manual, and the examples in them."""

import re
import shlex
from dataclasses import dataclass

from tests.conftest import CHECKOUT

PAGES = [
    CHECKOUT / "README.md",
    *sorted(CHECKOUT.glob("docs/*.md")),
    *sorted(CHECKOUT.glob("examples/*/README.md")),
]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)

_COMMAND = re.compile(r"^[ $]*(?:\w+=\S* +|[./]*scripts/)*trialyard (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Example:
    page: str
    line: int
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    def commands(self):
        """The arguments of each `trialyard` command, without what is meant for the shell."""
        found = _COMMAND.findall(re.sub(r"&&| -- ", "\n", self.text.replace("\\\n", " ")))
        return [shlex.split(re.split(r" [>&|#]", rest)[0]) for rest in found]


def examples(*languages, page=None):
    for path in PAGES:
        name, text = str(path.relative_to(CHECKOUT)), path.read_text()
        for found in FENCED.finditer(text):
            if found[1] in languages and page in (None, name):
                yield Example(name, text.count("\n", 0, found.start()) + 1, found[2])
