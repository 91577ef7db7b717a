"""Text with the differences that mean nothing taken out: case, spacing and typography."""

import re
import unicodedata

# Folding superscripts, subscripts and fractions would make 22 of two squared.
_FOLDABLE = re.compile("[^\xb2\xb3\xb9\xbc-\xbe\u2070-\u209f\u2150-\u215f]+")
_PLAIN_MARKS = str.maketrans(
    "\u2018\u2019\u02bc\u201c\u201d\u201e\xab\xbb\u2010\u2011\u2013\u2014\u2212\u3002\u066b\u066c\u0130",
    '\'\'\'"""""-----..,i',
    "\xad\u200b\u200e\u200f\ufeff",
)
_FOREIGN_DIGIT = re.compile(r"[^\D0-9]")
_REPLY_MARKS = re.compile(r"\n(?:[ \t]*>)+")
_ACCENT = re.compile("[\u0300-\u036f]")
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af"
"""Scripts in which no space marks where a word ends."""
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0971-\u0dff"
_LETTER = f"(?:[^\\W_{UNSPACED}]|[{_MARKS}])"
_WORD = re.compile(f"(?:{_LETTER}++|(?<=[0-9])[.,:](?=[0-9]))++|[{UNSPACED}]")
_INSIDE_WORD = re.compile(f"(?<={_LETTER}){_LETTER}|(?<=[0-9])[.,:][0-9]|(?<=[0-9][.,:])[0-9]")
_SEPARATING_COMMA = re.compile(r"(?<![0-9]),|,(?![0-9])")
_DIALLED = re.compile(r"\+?(?:[ ()./-]{0,2}[0-9]){7,20}")
_GROUPED_CODE = re.compile(
    r"\+?\(?[0-9](?:[ ()-]{0,2}[0-9]){8,19}|[a-z]{1,2}[0-9][a-z0-9]? [0-9][a-z][a-z0-9]"
)
"""A telephone number, or a British or Canadian postcode."""
_DIALLING_GAP = re.compile(r"(?<=[0-9])[ ()./-]{1,3}(?=[0-9])")


def fold(text: str) -> str:
    if not text.isascii():
        text = _FOLDABLE.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text).translate(_PLAIN_MARKS)
        text = _FOREIGN_DIGIT.sub(lambda digit: str(int(digit[0])), text)
    if ">" in text:
        text = _REPLY_MARKS.sub(" ", text)
    return " ".join(text.casefold().split())


def bare(folded: str) -> str:
    """Without the quotation marks, emphasis and full stop around it."""
    return folded.lstrip("\"'`* ").rstrip("\"'`*., ") or folded


def text_key(folded: str) -> str:
    """Equal for two spellings of one text. Signs stay, since C++ is not C and A- is not A."""
    key = " ".join(_SEPARATING_COMMA.sub(" ", bare(folded)).split())
    return re.sub("[ ()-]", "", key) if _GROUPED_CODE.fullmatch(key) else key


def unaccented(folded: str) -> str:
    if folded.isascii():
        return folded
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", folded)))


def words(folded: str) -> str:
    """The words alone, with a space on each side of each, so that `in` finds only whole ones."""
    return f" {' '.join(_WORD.findall(unaccented(folded)))} "


def occurs(part: str, whole: str) -> bool:
    """Whether one folded text is in another, without starting or ending inside a word or a number."""
    start = whole.find(part) if part else -1
    while start >= 0:
        if not (_INSIDE_WORD.match(whole, start) or _INSIDE_WORD.match(whole, start + len(part))):
            return True
        start = whole.find(part, start + 1)
    return False


def dialled(part: str) -> str | None:
    """The digits of a long run of them in groups, such as a telephone number."""
    return re.sub("[^0-9]", "", part) if _DIALLED.fullmatch(part) else None


def ungrouped(whole: str) -> str:
    return _DIALLING_GAP.sub("", whole)
