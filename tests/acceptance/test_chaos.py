"""The short version of benchmarks/chaos.py."""

import pytest

from tests import chaos


@pytest.mark.slow
def test_nothing_is_lost_or_overspent_when_everything_fails(
    postgres, database_url, redis, redis_url, tmp_path
):
    figures = chaos.run(postgres, database_url, redis, tmp_path, trials=80, seed=1, concurrency=3)
    assert figures["calls sent again"] >= figures["faults of the provider"] > 0
    assert figures["trials parked when their worker was killed"] > 0
    assert figures["recorded"] > figures["billed"]
