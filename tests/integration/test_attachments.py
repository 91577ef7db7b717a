import hashlib
import math
import re
from decimal import Decimal

import psutil
import pytest
from PIL import Image

from orchestrator.calls.messages import Message, Request
from orchestrator.errors import BadInputError
from orchestrator.jobs.spec import DEFAULT_CAP_USD
from orchestrator.providers.image_tokens import image_tokens, most_tokens
from orchestrator.providers.price_list import find_price
from orchestrator.providers.prices import PriceOverride
from orchestrator.testsets import media
from orchestrator.testsets.attachments import Inspector
from tests.media import LOGO, SCAN, encrypted, image, pdf, printed
from workers.gateway.conversation import Conversation

INVOICE = pdf(LOGO + printed("Invoice 17 from Café Nord"), printed("Total: £1,250.00"))
FILLED = (
    "/Annots [<</Subtype /Widget /Parent <</V (Ada)>>>> <</Subtype /FreeText /Contents (Paid)>> "
    "<</Subtype /Widget /V /Off>> <</Subtype /Link>> null]"
)
FILES = {
    "scans/invoice.pdf": INVOICE,
    "café.png": image(),
    **{f"{kind}.pdf": image(kind) for kind in ("PNG", "JPEG", "GIF", "WEBP")},
    "two-lenses.jpg": image("MPO", save_all=True, append_images=[Image.new("RGB", (40, 30))]),
    "scan": pdf(printed("Cover"), SCAN),
    "stamped-scan": pdf(SCAN + printed("Received")),
    "outlines": pdf("10 10 m 20 20 l 30 10 l f"),
    "garbled": pdf(printed(r"\000\001\002\003")),
    "blank-page": pdf(printed("Only this"), ""),
    "form": pdf(printed("Name:"), page_extra=FILLED),
    "long": pdf(*[printed("A line of an invoice. " * 100)] * 10),
    "empty.png": b"",
    "notes.pdf": "Dear Zoë,\r\nPDF files start with %PDF-".encode(),
    "notes16.pdf": "Dear Zoë".encode("utf-16"),
    "pointer.pdf": b"version https://git-lfs.github.com/spec/v1\n",
    "scan.png": image("TIFF"),
    "cut.png": image(size=(900, 900))[:-200],
    "cut.jpg": image("JPEG", (900, 900))[:-200],
    "cut.pdf": INVOICE[:300],
    "locked.pdf": encrypted(INVOICE, "secret"),
    "restricted.pdf": encrypted(INVOICE, ""),
    "moving.gif": image("GIF", save_all=True, append_images=[Image.new("RGB", (40, 30), "red")]),
    "wide.png": image(size=(8001, 1)),
    "vast.png": image(size=(6000, 6000), mode="1"),
    "heavy.png": image().ljust(7_500_001, b"\0"),
    "full.png": image().ljust(7_500_000, b"\0"),
    "no-pages.pdf": pdf(),
    "book.pdf": pdf(*[""] * 101),
    "environment/logo.png": image(),
}


@pytest.fixture(scope="module")
def inspector():
    return Inspector(FILES)


def test_a_pdf_gives_its_text_and_the_hash_of_its_bytes(inspector):
    attached = inspector.attached(["scans/invoice.pdf"])
    (file,) = attached.files
    assert (attached.text, attached.readable) == ("Invoice 17 from Café Nord\nTotal: £1,250.00", True)
    assert (file.hash, file.data) == (hashlib.sha256(INVOICE).hexdigest(), b"")


def test_a_file_is_known_by_its_content_and_an_image_is_not_readable(inspector):
    attached = inspector.attached(["PNG.pdf", "JPEG.pdf", "GIF.pdf", "WEBP.pdf", "two-lenses.jpg", "form"])
    kinds = [file.media_type.partition("/")[2] for file in attached.files]
    assert (kinds, attached.readable) == (["png", "jpeg", "gif", "webp", "jpeg", "pdf"], False)


@pytest.mark.parametrize(
    ("path", "text", "readable"),
    [
        ("scan", "Cover", False),
        ("stamped-scan", "Received", False),
        ("outlines", "", False),
        ("garbled", "\ufffd\1\2\3", False),
        ("blank-page", "Only this", True),
        ("form", "Name:\nAda\nPaid", True),
    ],
)
def test_a_pdf_is_readable_when_its_text_is_all_that_it_shows(inspector, path, text, readable):
    attached = inspector.attached([path])
    assert (attached.text, attached.readable) == (text, readable)


def test_a_path_is_found_as_any_system_writes_it(inspector):
    attached = inspector.attached([".\\scans\\invoice.pdf", "./cafe\u0301.png "])
    assert [file.name for file in attached.files] == ["scans/invoice.pdf", "café.png"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("scans/invoise.pdf", "did you mean 'scans/invoice.pdf'?"),
        ("/home/me/Documents/work/Invoice.PDF", "did you mean 'scans/invoice.pdf'?"),
        ("environment/logo.png", "is inside environment/"),
        ("empty.png", "is empty"),
        ("notes.pdf", "is a text file"),
        ("notes16.pdf", "is a text file"),
        ("pointer.pdf", "Git LFS"),
        ("scan.png", "is not a PNG, JPEG, GIF, WebP or PDF"),
        ("cut.png", "broken or incomplete PNG"),
        ("cut.jpg", "broken or incomplete JPEG"),
        ("cut.pdf", "broken or incomplete PDF"),
        ("locked.pdf", "encrypted"),
        ("restricted.pdf", "encrypted"),
        ("moving.gif", "animated"),
        ("wide.png", "8,001 by 1 pixels"),
        ("vast.png", "6,000 by 6,000 pixels"),
        ("heavy.png", "has 7.6 MB, and providers take 7.5 MB"),
        ("no-pages.pdf", "has 0 pages"),
        ("book.pdf", "has 101 pages"),
    ],
)
def test_what_no_model_would_take_is_refused_by_name(inspector, path, message):
    with pytest.raises(BadInputError, match=f"^{re.escape(path)}: .*{re.escape(message)}"):
        inspector.attached(["café.png", path])


@pytest.mark.parametrize(("paths", "message"), [(["full.png"] * 4, "30 MB"), (["long"] * 11, "110 pages")])
def test_the_files_of_a_case_must_fit_one_request(inspector, paths, message):
    assert inspector.attached(paths[1:]).files
    with pytest.raises(BadInputError, match=f"together they have {message}"):
        inspector.attached(paths)


def readers():
    return {child for child in psutil.Process().children() if "media_reader" in " ".join(child.cmdline())}


def test_one_process_without_an_environment_reads_every_file_and_ends_with_its_inspector(monkeypatch):
    monkeypatch.setenv("SOME_KEY", "secret")
    before, inspector = readers(), Inspector(FILES)
    inspector.attached(["scan"])
    (child,) = readers() - before
    inspector.attached(["form", "café.png"])
    assert readers() - before == {child}
    assert child.environ() == {}
    del inspector
    assert not child.is_running()


@pytest.mark.parametrize(
    ("limit", "message"), [({"seconds": 1}, "more than 1 s"), ({"memory": 100 * 2**20}, "memory")]
)
def test_a_small_file_that_is_costly_to_read_is_refused_and_the_next_is_read(monkeypatch, limit, message):
    monkeypatch.setattr(media, "LIMITS", media.LIMITS | limit)
    costly = pdf("q Q " * 3_000_000) if "seconds" in limit else image(size=(5400, 5400))
    inspector = Inspector({"costly": costly, "invoice": INVOICE})
    with pytest.raises(BadInputError, match=message):
        inspector.attached(["costly"])
    assert inspector.attached(["invoice"]).readable


@pytest.mark.parametrize("size", [(1, 1), (768, 2048), (2480, 3508), (4000, 3000), (8000, 3750)])
def test_no_published_rule_counts_more_for_an_image_than_its_bound(size):
    def squares(side):
        return math.prod(math.ceil(length / side) for length in size)

    any_model, plain = image_tokens(*size)
    claude, tiled = min(squares(28), 4784), 85 + 170 * 8
    assert plain >= max(claude, tiled, 2.46 * min(squares(32), 1536), 1.2 * squares(32))
    assert any_model >= max(plain, 48_169)


def test_the_model_that_inflates_images_is_reserved_for_at_its_own_count(inspector):
    (file,) = inspector.attached(["scans/invoice.pdf"]).files
    for host in ("openai", "azure"):
        price = find_price("gpt-4o-mini", kind="openai", list_provider=host, overrides={})
        assert most_tokens(file, price) == most_tokens(file, None) > 2 * 48_169


@pytest.mark.parametrize("rate", ["0.15", "0.99", "1", "5"])
def test_ten_dense_pages_leave_room_for_a_reply_under_the_default_cap(inspector, rate):
    price = PriceOverride(input=rate, output=5 * Decimal(rate)).price()
    message = Message(role="user", attachments=inspector.attached(["long"]).files)
    bound = Conversation().prepare(Request(messages=(message,)), price).input_bound
    per_input, per_output = price.dearest(bound, None)
    assert bound > 10 * (4784 + 2200)
    assert bound * per_input + 4096 * per_output < DEFAULT_CAP_USD
