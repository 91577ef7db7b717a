import base64

import pytest

from orchestrator.calls.messages import Attachment, Message
from tests.integration.providers.conftest import raising
from tests.model_server import Raw

DATA = bytes(range(256))
ENCODED = base64.b64encode(DATA).decode()
PHOTO = Attachment(name="forged.png", media_type="image/png", hash="a" * 64, tokens=1, data=DATA)
LETTER = Attachment(name="forged.pdf", media_type="application/pdf", hash="b" * 64, tokens=1, data=DATA)
PARTS = {
    "openai": [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}},
        {
            "type": "file",
            "file": {"filename": "bbbbbbbb.pdf", "file_data": f"data:application/pdf;base64,{ENCODED}"},
        },
    ],
    "anthropic": [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ENCODED}},
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": ENCODED}},
    ],
}


@pytest.mark.parametrize(("text", "part"), [("Real?", [{"type": "text", "text": "Real?"}]), (" ", [])])
def test_files_go_in_order_before_the_text_and_without_their_names(model, text, part):
    model.ask(Message(role="user", content=text, attachments=(PHOTO, LETTER)))
    assert model.seen.messages == [{"role": "user", "content": PARTS[model.kind] + part}]


@pytest.mark.parametrize(
    "message",
    [
        Message(role="system", content="Look", attachments=(PHOTO,)),
        Message(role="user", attachments=(PHOTO.model_copy(update={"data": b""}),)),
    ],
)
def test_a_file_that_cannot_be_sent_is_never_left_out(model, message):
    with raising("error", match=r"forged\.png"):
        model.ask(message)
    assert not model.server.requests


def test_a_file_that_an_error_quotes_is_taken_out(model):
    model.server.handler = lambda seen: Raw(422, {"detail": [{"input": seen.messages}]})
    with raising("error", match=r"\[file\]") as raised:
        model.ask(Message(role="user", attachments=(PHOTO, LETTER)))
    assert ENCODED[:12] not in str(raised.value)


def test_a_model_that_cannot_see_is_not_asked_again(model):
    with raising("error", match="not supported"):
        model.get(
            Raw(500, {"error": {"code": 500, "message": "image input is not supported - hint: mmproj"}})
        )
