import logging

from trialyard.embedded.process import Process
from trialyard.embedded.serving import LogFollower


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_each_new_line_is_shown_once_across_a_rotation(tmp_path):
    log = tmp_path / "stack.log"
    append(log, "old\n")
    follower = LogFollower(log)
    append(log, "one\ntw")
    assert follower.news() == "one\n"
    append(log, "o\n")
    log.rename(tmp_path / "stack.log.1")
    append(log, "three\n")
    assert follower.news() == "two\nthree\n"
    assert follower.news() == ""


def test_a_logged_escape_does_not_reach_the_terminal(tmp_path):
    follower = LogFollower(tmp_path / "stack.log")
    append(tmp_path / "stack.log", "case \x1b[2J\n")
    assert follower.news() == "case \ufffd[2J\n"


def test_what_redis_prints_stays_in_the_log_but_its_end_is_shown(tmp_path, caplog):
    follower = LogFollower(tmp_path / "stack.log")
    with caplog.at_level(logging.INFO, "trialyard"):
        Process("redis", ["/bin/echo", "# WARNING Memory overcommit"], environment={}).finish(30)
    [warning] = caplog.messages
    ended = "2026-01-02 03:04:06 stack     | redis was killed by signal 9; starting it again\n"
    append(tmp_path / "stack.log", f"2026-01-02 03:04:05 {warning}\n{ended}")
    assert follower.news() == ended
