"""Put 2,000 trials through every kind of fault, and check that nothing is lost or overspent.

Usage: python -m benchmarks.chaos [--seed N]
"""

import argparse
import tempfile
import time
from pathlib import Path

from tests import chaos
from trialyard.embedded import programs
from trialyard.embedded.servers import Postgres, Redis


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="how often each kind of fault is made")
    parser.add_argument("--kind", choices=("anthropic", "openai"), default="anthropic")
    options = vars(parser.parse_args())
    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres(programs.ensure(), Path(folder, "postgres")) as postgres,
        Redis(programs.ensure(), Path(folder, "redis")) as redis,
    ):
        figures = chaos.run(postgres, postgres.create_database(), redis, Path(folder), **options)
    for name, figure in figures.items():
        print(f"{name}: {figure}")
    print(f"Every promise held. With the calm run, this took {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    main()
