"""Whether a reply says something, or is an answer, however it is typed."""

import re
import unicodedata
from decimal import Decimal

from pydantic import JsonValue

from orchestrator.text import load_json

# Folding superscripts, subscripts and fractions would make 22 of two squared.
_FOLDABLE = re.compile("[^\xb2\xb3\xb9\xbc-\xbe\u2070-\u209f\u2150-\u215f]+")
_PLAIN_MARKS = str.maketrans(
    "\u2018\u2019\u201c\u201d\u201e\xab\xbb\u2010\u2013\u2212\u3002", '\'\'"""""---.', "\xad\u200b\ufeff"
)
_EMPHASIS = re.compile(r"(?<![\w*`])(\*{1,3}|`)(?!\s)([^*`]+)(?<!\s)\1(?![\w*`])")
_GROUPED = re.compile(r"(?<![0-9])(?<![0-9][.,])[1-9][0-9]{0,2}(?:,[0-9]{3})++(?!,?[0-9])")
_DECIMAL = re.compile(r"(?<![0-9.])[0-9]++\.[0-9]++(?!\.[0-9])")
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]+)?|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?")
_AMOUNT = re.compile(r"-?[$€£¥]?[0-9]+(?:\.[0-9]+)?%?")
_FENCED = re.compile(r"```[a-z]*[ \t]*\r?\n(.*)```", re.DOTALL | re.IGNORECASE)
_WRAPPERS = ("**", "__", '"', "'", "*", "_", "`")
_MOST_WRAPPERS = 4
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]")
"""Scripts in which no space marks where a word ends."""
_NUMBER_BEFORE = re.compile(r"(?:[0-9][.,]|(?<![\w.])\.|(?<![\w-])-[$€£¥]?)\Z")
"""What makes the digits after it part of another number: 5.|5, .|5, -|5 and -$|5."""
_NUMBER_AFTER = re.compile(r"[.,][0-9]")
_LONE_NUMBER = re.compile(
    r"(?<![\w.])((?<![\w-])-)?[$€£¥]?((?:[0-9]++(?:\.[0-9]++)?+|\.[0-9]++)(?:e[-+]?[0-9]{1,3})?+)(?![0-9]|\.[0-9])"
)
_WORD = re.compile(r"[0-9]+(?:\.[0-9]+)+|[^\W_]+")
_TIME_OR_FRACTION = re.compile(r"[0-9][:/][0-9]")


def says(reply: str, wanted: str) -> bool:
    """Whether the reply has the wanted text as whole words and whole numbers."""
    reply, wanted = _normal(reply), _normal(wanted)
    is_amount = bool(_AMOUNT.fullmatch(wanted))
    if is_amount:
        reply, wanted = _without_padding(reply), _without_padding(wanted)
    start = reply.find(wanted) if wanted else -1
    while start >= 0:
        end = start + len(wanted)
        before, behind = reply[max(start - 3, 0) : start], reply[end : end + 2]
        if not _runs_on(before, wanted, behind, is_amount=is_amount):
            return True
        start = reply.find(wanted, start + 1)
    return False


def is_answer(output: JsonValue, answer: JsonValue) -> bool:
    """Whether the whole output is this answer."""
    return _same(as_json(output) if isinstance(answer, dict | list) else output, answer)


def as_json(output: JsonValue) -> JsonValue:
    """What text holds, if it is JSON, with or without a code fence. Anything else, as it is."""
    try:
        parsed: JsonValue = load_json(unfenced(output)) if isinstance(output, str) else output
    except ValueError:
        return output
    return parsed


def numbers_in(text: str) -> list[Decimal]:
    """The numbers that stand alone, so none from A4 or 1.2.3."""
    return [Decimal(sign + digits) for sign, digits in _LONE_NUMBER.findall(_normal(text))]


def words_of(text: str) -> list[str]:
    """In a script that has no spaces, each character counts as a word."""
    return _WORD.findall(_UNSPACED.sub(r" \g<0> ", _normal(text)))


def _same(output: JsonValue, answer: JsonValue) -> bool:
    if isinstance(answer, dict) and isinstance(output, dict):
        return output.keys() == answer.keys() and all(_same(output[key], answer[key]) for key in answer)
    if isinstance(answer, list) and isinstance(output, list):
        return len(output) == len(answer) and all(map(_same, output, answer))
    if isinstance(answer, str | int | float) and isinstance(output, str | int | float):
        return _meaning(str(output)) == _meaning(str(answer))
    return answer is None and output is None


def _meaning(text: str) -> str | Decimal:
    text = _normal(unfenced(text))
    for _ in range(_MOST_WRAPPERS):
        if len(text) > 1 and text.endswith(".") and not text.endswith(".."):
            text = text[:-1].rstrip()
        for mark in _WRAPPERS:
            inner = text[len(mark) : -len(mark)]
            if text.startswith(mark) and text.endswith(mark) and inner.strip():
                text = inner.strip()
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    return _without_padding(text) if _AMOUNT.fullmatch(text) else text


def unfenced(text: str) -> str:
    fenced = _FENCED.fullmatch(text.strip())
    return fenced[1] if fenced else text


def _normal(text: str) -> str:
    text = _FOLDABLE.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    text = " ".join(text.casefold().translate(_PLAIN_MARKS).split())
    return _GROUPED.sub(lambda number: number[0].replace(",", ""), _EMPHASIS.sub(r"\2", text))


def _without_padding(text: str) -> str:
    """327.00 becomes 327, and 5.50 becomes 5.5."""
    return _DECIMAL.sub(lambda number: number[0].rstrip("0").rstrip("."), text)


def _runs_on(before: str, wanted: str, behind: str, *, is_amount: bool) -> bool:
    """Whether the text on either side makes this a part of some longer word or number."""
    first, last = wanted[0], wanted[-1]
    if _in_word(last) and _continues_word(behind):
        return True
    if (_in_word(first) or (is_amount and first == "-")) and _continues_word(before[::-1]):
        return True
    if (first.isdigit() or is_amount) and _NUMBER_BEFORE.search(before):
        return True
    if last.isdigit() and _NUMBER_AFTER.match(behind):
        return True
    return is_amount and any(map(_TIME_OR_FRACTION.fullmatch, (before[-2:] + first, last + behind)))


def _continues_word(outwards: str) -> bool:
    """An underscore joins two words, but is emphasis at the edge of one."""
    neighbour = outwards.removeprefix("_")[:1]
    return bool(neighbour) and _in_word(neighbour)


def _in_word(character: str) -> bool:
    is_mark = unicodedata.category(character) in ("Mn", "Mc") and not "\ufe00" <= character <= "\ufe0f"
    return (character.isalnum() or is_mark) and not _UNSPACED.match(character)
