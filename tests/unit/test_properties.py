"""What holds for every input, of the cost cap, the sandbox's stream and the paired statistics."""

import contextlib
import itertools
import json
from collections import Counter
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import JsonValue, TypeAdapter

from orchestrator.calls.messages import Usage
from orchestrator.jobs.views import StepModel
from orchestrator.providers.model_settings import ModelSettings
from orchestrator.providers.prices import Price, Rates, Tier
from orchestrator.statistics.corrections import holm
from orchestrator.statistics.paired import ALPHA, difference
from orchestrator.statistics.passes import Tally
from orchestrator.statistics.shuffling import Pair
from tests.fuzzing import damaged_bytes, damaged_value, seeded
from tests.integration.sandbox.poking import FRAMES
from workers.gateway.endings import FailedError, FaultError
from workers.gateway.purse import Purse
from workers.inside.wire import frame
from workers.interrupt import Interrupt
from workers.sandbox.backend import SandboxError
from workers.sandbox.door import Door

RATE = st.decimals(0, 100, places=4)
RATES = st.builds(Rates, **dict.fromkeys(Rates.model_fields, RATE))
PRICES = st.builds(
    Price,
    rates=RATES,
    tiers=st.lists(st.builds(Tier, above=st.integers(0, 5000), rates=RATES), max_size=2).map(tuple),
    source=st.just("settings"),
)


@seeded(100)
@given(PRICES, st.decimals(0, 1, places=5), st.integers(1, 8000), st.sampled_from([None, "1h"]), st.randoms())
def test_calls_that_keep_to_their_quotes_never_pass_the_cap(price, cap, max_tokens, cache, random):
    settings = ModelSettings(model="local/m", max_tokens=max_tokens, cache=cache)
    model, purse = StepModel(settings=settings, price=price), Purse(cap)
    kinds = ["input", "cache_read", "cache_write", *["cache_write_1h"] * bool(cache)]
    any_lost = False
    for _ in range(12):
        bound = random.randint(1, 6000)
        try:
            with purse.holding(model, bound, Interrupt()) as quote:
                assert 1 <= quote.max_tokens <= max_tokens
                usage = {random.choice(kinds): random.choice([bound, random.randint(0, bound)])}
                cost = price.cost(Usage(**usage, output=random.choice([quote.max_tokens, 1])))
                assert cost <= quote.worst_case
                lost = random.random() < 0.2
                purse.count(spent=quote.worst_case if lost else cost, useful=Decimal(0) if lost else cost)
                any_lost |= lost
        except FaultError:
            assert any_lost, "only lost calls make the cap an error"
        except FailedError:
            per_input, per_output = price.dearest(bound, cache)
            assert purse.useful + bound * per_input + per_output > cap, "a lost call failed the trial"
        assert purse.spent <= cap


class Pieces:
    """A sandbox's output, as a pipe may deliver it: in any pieces, with a timeout between any two."""

    def __init__(self, data, random):
        self._data, self._random = data, random

    def read(self, _):
        if not self._data:
            raise EOFError
        if self._random.random() < 0.2:
            raise TimeoutError
        size = self._random.choice([1, 2, 7, 11, 100])
        piece, self._data = self._data[:size], self._data[size:]
        return piece

    def cpu_wait(self):
        return 0


def received(data, random, adapter):
    door = Door(Pieces(data, random))
    with contextlib.suppress(EOFError):
        while True:
            with contextlib.suppress(TimeoutError):
                yield door.receive(adapter, 1)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
ANY = TypeAdapter(JsonValue)
SAID = [
    {"type": "call", "kept": 0, "added": [{"role": "user", "content": "Hi"}], "tools": []},
    {"type": "call", "kept": 1, "added": [{"role": "assistant", "content": "Yes"}], "tools": None},
    {"type": "done", "output": {"a": [1]}, "failure": {"category": "crashed", "cause": "Oh."}},
]


def framed(bodies):
    return b"".join(
        frame(0, json.dumps(body).encode()) for body in (bodies if isinstance(bodies, list) else [bodies])
    )


@seeded(60)
@given(st.lists(st.tuples(st.integers(0, 2**32 - 1), VALUES), max_size=4), st.randoms(use_true_random=True))
def test_frames_arrive_whole_and_in_order_however_the_stream_is_cut(sent, random):
    data = b"".join(frame(stream, json.dumps(value, ensure_ascii=False).encode()) for stream, value in sent)
    assert list(received(data, random, ANY)) == sent


@seeded(200)
@given(damaged_bytes(framed(SAID)) | damaged_value(SAID).map(framed), st.randoms(use_true_random=True))
def test_a_damaged_stream_gives_frames_that_can_be_stored_or_a_sandbox_error(data, random):
    with contextlib.suppress(SandboxError):
        for _, body in received(data, random, FRAMES):
            assert json.loads(body.model_dump_json())["type"] in ("call", "done")


def tallies(graded):
    return st.builds(Tally, st.just(graded), st.integers(0, graded))


ANY_TALLY = st.integers(1, 4).flatmap(tallies)


@seeded(50)
@given(st.lists(st.builds(Pair, ANY_TALLY, ANY_TALLY), min_size=1, max_size=20))
def test_a_difference_agrees_with_its_interval_and_turns_with_the_jobs(pairs):
    found = difference(Counter(pairs))
    turned = difference(Counter(Pair(pair.candidate, pair.baseline) for pair in pairs))
    assert -1 <= found.low <= found.value <= found.high <= 1
    assert found.low <= 0 <= found.high if found.p_value > ALPHA else found.low >= 0 or found.high <= 0
    mirrored = (-turned.value, -turned.high, turned.p_value, turned.p_rise)
    assert (found.value, found.low, found.p_value, found.p_drop) == pytest.approx(mirrored, abs=1e-6)


@seeded(50)
@given(st.lists(st.builds(Pair, tallies(3), tallies(3)), min_size=1, max_size=8))
def test_the_one_sided_p_value_is_the_share_of_sign_flips_that_are_as_low(pairs):
    changes = [pair.candidate.passed - pair.baseline.passed for pair in pairs]
    sums = [sum(flipped) for flipped in itertools.product(*((change, -change) for change in changes))]
    exact = Fraction(sum(total <= sum(changes) for total in sums), len(sums))
    assert difference(Counter(pairs)).p_drop == pytest.approx(float(exact))


@seeded(50)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_lies_between_no_correction_and_bonferroni_and_keeps_the_order(p_values):
    adjusted = holm(p_values)
    assert all(raw <= new <= min(1, raw * len(p_values)) for raw, new in zip(p_values, adjusted, strict=True))
    assert [new for _, new in sorted(zip(p_values, adjusted, strict=True))] == sorted(adjusted)
