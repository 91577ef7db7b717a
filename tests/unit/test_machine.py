import os
from types import SimpleNamespace

import pytest

from workers.machine import Cgroups, Machine
from workers.sandbox.backend import MB

V2 = "0::/pods/worker\n"
V1 = "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc\n"


def cgroups(root, membership, files):
    for name, content in (files | {"membership": membership}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n".rstrip() + "\n")
    return Cgroups(root, root / "membership")


def machine(root, memory_mb=100_000):
    """It has one processor, and a clock and a total of waits that the test moves."""
    files = {"cpu.max": "100000 100000", "memory.max": memory_mb * MB, "memory.current": 0}
    world = SimpleNamespace(now=100.0, waited=0.0)
    limits = cgroups(root, "0::/", files | {"memory.stat": "inactive_file 0"})
    return world, Machine(limits, lambda: world.waited, lambda: world.now)


def after(world, worker, seconds, *, running, queueing):
    for _ in range(seconds * 2):
        world.now, world.waited = world.now + 0.5, world.waited + queueing / 2
        room = worker.has_room(running)
    return room


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            V2,
            {
                "pods/cpu.max": "50000 100000",
                "pods/worker/cpu.max": "max 100000",
                "pods/worker/memory.max": "max",
                "pods/memory.max": 500 * MB,
                "pods/memory.current": 450 * MB,
                "pods/memory.stat": f"anon 1\ninactive_file {30 * MB}",
            },
        ),
        (
            V1,
            {
                "cpu,cpuacct/cpu.cfs_quota_us": 50_000,
                "cpu,cpuacct/cpu.cfs_period_us": 100_000,
                "memory/memory.limit_in_bytes": 500 * MB,
                "memory/memory.usage_in_bytes": 450 * MB,
                "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {30 * MB}",
            },
        ),
    ],
)
def test_the_limits_of_a_container_and_of_the_groups_above_it_apply(tmp_path, membership, files):
    limits = cgroups(tmp_path, membership, files)
    assert (limits.processors(), limits.available_bytes()) == (0.5, 80 * MB)


def test_with_no_limit_the_whole_machine_is_there(tmp_path):
    unlimited = cgroups(
        tmp_path, V1, {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 9}
    )
    for limits in (unlimited, Cgroups(tmp_path, tmp_path / "absent")):
        assert limits.processors() == len(os.sched_getaffinity(0))
        assert limits.available_bytes() > 100 * MB


def test_no_trial_starts_while_ours_queue_for_the_processor_and_then_they_start_a_few_at_a_time(tmp_path):
    world, worker = machine(tmp_path)
    assert not after(world, worker, 3, running=16, queueing=15)
    assert worker.has_room(0)
    assert after(world, worker, 3, running=1, queueing=0)
    assert not worker.has_room(4)
    after(world, worker, 12, running=1, queueing=0)
    assert worker.has_room(8)


def test_trials_that_mostly_wait_on_a_model_are_not_held_back_by_a_loaded_machine(tmp_path):
    world, worker = machine(tmp_path)
    assert after(world, worker, 3, running=30, queueing=4)


def test_a_burst_of_trials_stops_short_of_the_memory_limit_and_goes_on_once_they_prove_small(tmp_path):
    world, worker = machine(tmp_path, memory_mb=512)
    assert [worker.has_room(running) for running in range(6)] == [True] * 4 + [False] * 2
    assert after(world, worker, 3, running=4, queueing=0)


def test_a_worker_with_no_memory_to_spare_still_runs_one_trial(tmp_path):
    _, worker = machine(tmp_path, memory_mb=10)
    assert (worker.has_room(0), worker.has_room(1)) == (True, False)
