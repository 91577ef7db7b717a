"""Installs packages from conda-forge: `python -m trialyard.embedded.fetch PREFIX DOWNLOADS SPEC ...`.

It is a process of its own so that it can be stopped at any moment, and rattler's threads end with it.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def _fetch(prefix: Path, downloads: Path, specs: list[str]) -> None:
    records = await solve(
        ["conda-forge"],
        specs,
        gateway=Gateway(cache_dir=downloads / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(
        records, prefix, cache_dir=downloads / "packages", execute_link_scripts=False, show_progress=False
    )


if __name__ == "__main__":
    try:
        asyncio.run(_fetch(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except Exception as error:  # rattler's errors share no narrower base
        sys.exit(str(error))
    # Those threads can crash an interpreter that is shutting down.
    os._exit(0)
