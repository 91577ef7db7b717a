"""What counts as a fault of an allowed host, by its status or by what the program's HTTP client said."""

import re
from collections.abc import Iterable, Iterator

from workers.blame import RULES, Ending, ending_of_status

Fault = tuple[Ending, str]
"""How a request ended, and what its host did."""

# From a model's provider these are passing trouble. From other hosts they answer what the program asked.
_PROGRAMS_OWN = (409, 424)
_STATUS = re.compile(
    "|".join(
        (
            r"HTTP Error (\d{3}):",  # urllib
            r"(?<!\d)(\d{3}) (?:Server|Client) Error:",  # requests
            r"too many (\d{3}) error responses",  # urllib3
            r"(?:Server|Client) error '(\d{3}) ",  # httpx
            r'"HTTP/[\d.]+ (\d{3}) ',  # httpx's log
            r"(?<!\d)(\d{3}), message=",  # aiohttp
            r"returned error: (\d{3})\b",  # curl
            r"failed with status code (\d{3})\b",  # axios
        )
    )
)
_LOST = re.compile(
    r"IncompleteRead|RemoteDisconnected|ChunkedEncodingError|ClientPayloadError|peer closed connection"
    r"|ReadTimeout|Read timed out|read operation timed out|curl: \((?:18|28|52|56)\)"
)


def fault_of_status(status: int) -> Fault | None:
    if status < 400 or status in _PROGRAMS_OWN:
        return None
    ending = ending_of_status(status)
    return (ending, f"answered {status}") if RULES[ending].action == "retry" else None


def error_phrases(texts: Iterable[str]) -> Iterator[str]:
    """The words in these texts by which an HTTP client tells of an error."""
    for text in texts:
        yield from (found[0] for pattern in (_STATUS, _LOST) for found in pattern.finditer(text))


def fault_told_in(texts: Iterable[str]) -> Fault | None:
    """A status within HTTPS can be known only from the client's error, if the program shows it."""
    for text in texts:
        for found in _STATUS.finditer(text):
            if fault := fault_of_status(int(found[found.lastindex or 0])):
                return fault
        if lost := _LOST.search(text):
            return Ending.LOST, f"gave no whole reply ({lost[0]})"
    return None
