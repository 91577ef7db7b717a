"""Damaged copies of good input, the same on every run. FUZZ_SCALE=20 makes a run twenty times as long."""

import copy
import os

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

SCALE = int(os.environ.get("FUZZ_SCALE", 1))

_PIECES = [
    *(character.encode() for character in "\"',;:\t\r\n\0\\/{}[]()<>=*&!|#%@~-.$ é\u2028\ufeff²٣"),
    *(
        b"\xff",
        b"{{",
        b"}}",
        b"{%",
        b"null",
        b"true",
        b"1e999",
        b"9" * 30,
        b"9" * 5000,
        b"\\ud800",
        b"\\u0000",
    ),
    *(b"file://", b"../", b"[" * 300, b"(" * 300),
]
_ODD = [
    *(
        None,
        True,
        0,
        -1,
        1.5,
        1e308,
        10**30,
        "",
        " ",
        "\0",
        "é",
        "²",
        "/",
        "{{ x }}",
        "file://x",
        "(",
        "9" * 5000,
    ),
    *([], {}, [None], [[]], [{}], [""], [1, "a"], {"": ""}, {"a": None}, {"type": []}, {"any_of": [[]]}),
]


def seeded(examples):
    return settings(
        max_examples=examples * SCALE,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.explicit, Phase.generate, Phase.shrink],
    )


@st.composite
def damaged_bytes(draw, raw):
    random = draw(st.randoms(use_true_random=True))
    for _ in range(random.randint(1, 3)):
        at, length = random.randint(0, len(raw)), random.choice([0, 0, 1, 1, 2, 8, 40])
        elsewhere = raw[(start := random.randint(0, len(raw))) : start + 12]
        raw = raw[:at] + random.choice([b"", elsewhere, *random.sample(_PIECES, 3)]) + raw[at + length :]
    return raw


def damaged_text(text):
    return damaged_bytes(text.encode()).map(lambda raw: raw.decode(errors="replace"))


@st.composite
def damaged_value(draw, value):
    """With a part taken out, or put in the place of another, or of a kind that does not belong there."""
    random = draw(st.randoms(use_true_random=True))
    root = [copy.deepcopy(value)]
    for _ in range(random.randint(1, 2)):
        places = list(_places(root))
        (holder, key), (other, other_key) = random.choice(places), random.choice(places)
        if holder is not root and random.random() < 0.15:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(random.choice([other[other_key], *random.sample(_ODD, 4)]))
    return root[0]


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
