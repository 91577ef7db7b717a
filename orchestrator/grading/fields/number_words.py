"""English number words rewritten in digits, so that numbers, dates and times need know only digits."""

import re
from collections.abc import Iterator

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_SMALL_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth "
    "fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINALS = {word: n for n, word in enumerate(_SMALL_ORDINALS.split(), start=1)} | {"thirtieth": 30}
_VALUES = (
    {word: n for n, word in enumerate(_SMALL.split())}
    | {word: n * 10 for n, word in enumerate(_TENS.split(), start=2)}
    | _ORDINALS
)
SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9}
_IDIOMS = {
    "half a dozen": "6",
    "half a million": "500000",
    "a couple": "2",
    "a pair": "2",
    "a single": "1",
    "twice": "2",
}
_ANY_WORD = frozenset([*_VALUES, *SCALES, "couple", "pair", "single", "twice"])
_LETTERS = re.compile("[a-z]+")
_WORD = f"(?:{'|'.join([*_VALUES, *SCALES])})\\b"
_RUN = re.compile(
    f"\\b(?:{'|'.join(_IDIOMS)})\\b|\\b(?:a (?={'|'.join(SCALES)}))?{_WORD}(?:(?:[ -]| and ){_WORD}){{0,30}}"
)
_BEFORE_PRONOUN = re.compile(r"\b(?:that|this|which|no|another|the|any|each|every|other) \Z")
_AFTER_DIGIT = re.compile(r"[0-9] \Z")
_SPOKEN_POINT = re.compile(r"(?<=[0-9]) point ([0-9]+(?: [0-9]\b){0,10})")
_AND_A_HALF = re.compile(r"(?<=[0-9]) and a half\b")


def in_digits(folded: str) -> str:
    """Twenty-five becomes 25, third 3th, and seven thirty 7 30."""
    if _ANY_WORD.isdisjoint(_LETTERS.findall(folded)):
        return folded
    text = _AND_A_HALF.sub(".5", _RUN.sub(_rewrite, folded))
    return _SPOKEN_POINT.sub(lambda places: "." + places[1].replace(" ", ""), text)


def _rewrite(run: re.Match[str]) -> str:
    said, before = run[0], run.string[max(run.start() - 9, 0) : run.start()]
    if said in _IDIOMS:
        return _IDIOMS[said]
    if said == "one" and _BEFORE_PRONOUN.search(before):
        return said
    if said in SCALES and _AFTER_DIGIT.search(before):
        return said
    return " ".join(_numbers(_LETTERS.findall(said)))


def _numbers(words: list[str]) -> Iterator[str]:
    # A word goes on with the number so far if it is under `room`, which is 0 between numbers.
    total = group = room = 0
    for word in words:
        if word in SCALES:
            scale = SCALES[word]
            if word == "hundred" and group > 100:  # Between one hundred and two hundred.
                yield str(total + group - group % 100)
                total, group = 0, group % 100
            group, room = (group or 1) * scale, scale if word != "dozen" else 1
            if scale >= 1000:
                total, group = total + group, 0
            continue
        if word == "a" or (word == "and" and room >= 100):
            continue
        value = _VALUES.get(word)
        if room and not (value and value < room):
            yield str(total + group)
            total = group = room = 0
        if value is None:
            yield word
        elif word in _ORDINALS:
            yield f"{total + group + value}th"
            total = group = room = 0
        else:
            group, room = group + value, 10 if value >= 20 else 1
    if room:
        yield str(total + group)
