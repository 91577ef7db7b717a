"""A message's images and PDFs, as each wire carries them.

A file's name is never sent: it often gives away the answer, and is no part of a case's input hash.
"""

import base64
from typing import Any

from orchestrator.calls.messages import PDF, Attachment, Request
from workers.blame import CallError, Ending


def check_sendable(request: Request) -> None:
    """A model that got the words without their files would be scored on what it never saw."""
    for message in request.messages:
        for file in message.attachments:
            if message.role != "user" or request.embed:
                raise CallError(
                    Ending.REJECTED, f"{file.name} can be attached only to a user's message in a chat"
                )
            if not file.data:
                raise CallError(Ending.REJECTED, f"{file.name} is attached without its content")


def openai_part(file: Attachment) -> dict[str, Any]:
    url = _data_url(file)
    if file.media_type == PDF:
        return {"type": "file", "file": {"filename": f"{file.hash[:8]}.pdf", "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url} | ({"detail": file.detail} if file.detail else {})}


def responses_part(file: Attachment) -> dict[str, Any]:
    if file.media_type == PDF:
        return {"type": "input_file", **openai_part(file)["file"]}
    return {"type": "input_image", "image_url": _data_url(file), "detail": file.detail or "auto"}


def anthropic_block(file: Attachment) -> dict[str, Any]:
    source = {"type": "base64", "media_type": file.media_type, "data": _encoded(file)}
    return {"type": "document" if file.media_type == PDF else "image", "source": source}


def _data_url(file: Attachment) -> str:
    return f"data:{file.media_type};base64,{_encoded(file)}"


def _encoded(file: Attachment) -> str:
    return base64.b64encode(file.data).decode()
