"""A saved email as the text that its reader sees."""

from email import message_from_bytes, policy
from email.errors import MessageError

_HEADERS = ("From", "To", "Cc", "Date", "Subject")


def readable(raw: bytes) -> tuple[str, list[str]] | None:
    """Its text, and the names of its attachments. None if it is not an encoded message with a text body."""
    try:
        message = message_from_bytes(raw, policy=policy.default)
        body = message.get_body(("plain", "html"))
        if body is None or not ("MIME-Version" in message or "Content-Type" in message):
            return None
        head = [f"{name}: {message[name]}" for name in _HEADERS if name in message]
        attached = [part.get_filename() or "unnamed" for part in message.iter_attachments()]
        return "\n".join([*head, "", body.get_content()]), attached
    except (MessageError, LookupError, ValueError, RecursionError):
        return None
