"""A customer's story may tell the symptoms, and not the cure."""

import re
from collections.abc import Iterable

from orchestrator.builds.replies import RejectedError


def require_no_tool(story: str, tools: Iterable[str]) -> None:
    if named := [name for name in tools if re.search(_as_a_name(name), story, re.IGNORECASE)]:
        raise RejectedError(f"the story names the tool {', '.join(named)}; tell only what the customer sees")


def _as_a_name(tool: str) -> str:
    """A tool named by one plain word, such as `pay`, is only named where that is written as code."""
    if tool.isalpha() and tool[1:].islower():
        return rf"`{tool}`|\b{tool}\(|\b{tool}\W? tool\b"
    return rf"(?<![A-Za-z0-9]){re.escape(tool)}(?![A-Za-z0-9])"
