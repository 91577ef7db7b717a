"""Time that a sandbox loses to other work on its processor is not its own."""

import os
import statistics
from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestrator.calls.messages import Tool
from orchestrator.pipelines.steps import Program, Step
from tests.integration.sandbox.playing import play
from tests.integration.sandbox.poking import FRAMES, calls, running, says, tool_that
from workers.inside.cpu_wait import MARK

pytestmark = pytest.mark.slow

STEP = Step(name="agent", kind="program", program=Program(entrypoint="agent:respond"))
TOOLS = (Tool(name="run", parameters={"type": "object"}),)
CROWD = 12
# All share one processor, so that they are in each other's way on a machine of any size.
WORK = f"""
os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
until = time.process_time() + 0.3
while time.process_time() < until:
    pass
return "done"
"""


def program(backend, body, seconds):
    source = "import os, time\ndef respond():" + body.replace("\n", "\n    ")
    return play(backend, None, [], step=STEP, files={"agent.py": source.encode()}, seconds=seconds)


def agent(backend, body, seconds):
    return play(backend, tool_that(body), [calls(("run", {})), says("done")], tools=TOOLS, seconds=seconds)


def in_a_crowd(work):
    with ThreadPoolExecutor(CROWD) as pool:
        return list(pool.map(lambda _: work(), range(CROWD)))


@pytest.mark.parametrize("run", [agent, program])
def test_trials_that_share_a_processor_are_charged_only_their_own_time(backend, run):
    played = in_a_crowd(lambda: run(backend, WORK, seconds=2))
    assert [(each.done.failure, each.done.output) for each in played] == [(None, "done")] * CROWD
    assert 0.15 < statistics.median(each.done.seconds for each in played) < 1.2
    assert not any("cpu-wait" in each.log for each in played)


def test_the_limit_on_a_grader_a_check_or_a_customers_tool_leaves_out_that_wait_too(backend):
    def work():
        with running(backend, WORK) as (_, door):
            return door.receive(FRAMES, 1.5)[1].turn.result

    assert in_a_crowd(work) == ["done"] * CROWD


@pytest.mark.parametrize("children", [1, 16])
def test_a_program_earns_no_time_by_crowding_itself(backend, children):
    # On an idle machine this would take 1.5 s, and it would end with an answer.
    each = 1.5 * min(len(os.sched_getaffinity(0)), children) / children
    body = f"""
for _ in range({children}):
    if os.fork() == 0:
        while time.process_time() < {each}:
            pass
        os._exit(0)
return [os.wait() for _ in range({children})]
"""
    assert program(backend, body, seconds=0.7).done.failure.cap == "seconds"


def test_a_tool_that_forges_its_waits_still_meets_its_limit(backend):
    body = f"for n in range(3000):\n    os.write(2, {MARK!r} + b'%d\\n' % (n * 9999)); time.sleep(0.01)"
    with running(backend, body) as (sandbox, door):
        while sandbox.cpu_wait() < 0.1:
            door.poll(FRAMES, 0.02, lambda _: None)
        with pytest.raises(TimeoutError):
            door.receive(FRAMES, 0.03)
