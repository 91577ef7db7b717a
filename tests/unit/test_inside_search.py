"""The search for a repair, among switches that have nothing to do with it."""

import marshal

import pytest

from workers.inside import search
from workers.inside.search import Search, pack

IDLE = [f"idle{n}" for n in range(15)]


class Board:
    """Each call flips a switch. One that `needs` another works only while that is on."""

    def __init__(self, wanted, needs=None):
        self.wanted, self.needs, self.calls = wanted, needs or {}, 0
        self.start = pack(dict.fromkeys([*IDLE, *wanted, *self.needs.values()], False))

    def allowed(self, state):
        return [{"name": name} for name in marshal.loads(state)]

    def after(self, state, call):
        self.calls += 1
        data, name = marshal.loads(state), call["name"]
        works = name not in self.needs or data[self.needs[name]]
        return pack(data | {name: not data[name]}) if works else state

    def failing(self, state):
        return [name for name, value in self.wanted.items() if marshal.loads(state)[name] != value]

    def repair(self, among=None):
        found = Search(self, self.start, among and [{"name": name} for name in among]).repair()
        return found and [call["name"] for call in found]


def test_a_long_chain_is_found_without_trying_every_mix_of_idle_switches():
    board = Board({"g": True}, dict(zip("bcdefg", "abcdef", strict=True)))
    assert board.repair() == list("abcdefg")
    assert board.calls < 1000


def test_steps_that_only_work_together_are_found():
    assert sorted(Board(dict.fromkeys("abc", True)).repair()) == list("abc")


def test_a_switch_can_be_turned_on_and_off_again():
    assert Board({"a": False, "b": True}, {"b": "a"}).repair() == list("aba")


def test_known_calls_are_put_in_an_order_that_works_and_a_needless_one_left_out():
    board = Board(dict.fromkeys("abcdef", True), {"a": "f"})
    found = board.repair(among=[*"abcdef", "idle0"])
    assert sorted(found) == list("abcdef")
    assert found.index("f") < found.index("a")


@pytest.mark.parametrize("most", [100, 2000])
def test_a_search_that_finds_nothing_stops_at_its_bound(monkeypatch, most):
    monkeypatch.setattr(search, "MOST_CALLS", most)
    board = Board({"a": True}, {"a": "a"})
    assert (board.repair(), board.calls) == (None, most)
