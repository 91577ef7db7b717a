"""The most tokens that Anthropic or OpenAI count for an image or a PDF, from the rules that they publish."""

import math
from decimal import Decimal

from orchestrator.calls.messages import Attachment
from orchestrator.providers.prices import Price

_FRAMING = 100
# Claude scales an image down to this. It is also more than OpenAI's older models count: 85 and 170 for each
# of 8 tiles, or 2.46 for each of 1,536 patches.
_SCALED_IMAGE = 4784
# OpenAI's newer models keep an image's size.
_PATCH_PIXELS, _PER_PATCH = 32, Decimal("1.2")
# OpenAI does not say how large it draws a page. This is four times the patches of its `high` detail.
_PAGE_IMAGE = 12_000
# For text that a provider finds on a page and we do not.
_SCANNED_TEXT = 4000
# gpt-4o-mini counts 33 times the tokens, so that an image costs what it does on gpt-4o.
_INFLATED_IMAGE = 2833 + 8 * 5667
_INFLATING_BELOW_USD = 1


def image_tokens(width: int, height: int) -> tuple[int, int]:
    """The bound for any model, and the one for a model that does not inflate images."""
    patches = math.ceil(width / _PATCH_PIXELS) * math.ceil(height / _PATCH_PIXELS)
    plain = max(_SCALED_IMAGE, math.ceil(patches * _PER_PATCH))
    return _FRAMING + max(_INFLATED_IMAGE, plain), _FRAMING + plain


def pdf_tokens(pages: int, scanned_pages: int, text: str) -> tuple[int, int]:
    """The same two bounds. A model gets each page both as text and as an image."""
    written = pages * _FRAMING + len(text.encode()) + scanned_pages * _SCANNED_TEXT
    return written + pages * _INFLATED_IMAGE, written + pages * _PAGE_IMAGE


def most_tokens(file: Attachment, price: Price | None) -> int:
    """A deployment or a proxy can give a model any name, so the one that inflates is known by its price."""
    may_inflate = price is None or price.rates.input < _INFLATING_BELOW_USD
    return file.tokens if may_inflate or file.plain_tokens is None else file.plain_tokens
