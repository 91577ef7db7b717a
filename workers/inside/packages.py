"""A version's packages. They are Python's user base, so a `python3` that the trial starts has them too."""

import os
import sys

MOUNTED = "/packages"
SITE = f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"


def activate() -> None:
    """For the driver alone: the supervisor must run nothing of a package's, and a .pth file is code."""
    if not os.access(MOUNTED, os.F_OK):
        return
    import site

    os.environ["PYTHONUSERBASE"] = MOUNTED
    os.environ["PATH"] += f":{MOUNTED}/bin"
    # Numerical libraries start a thread for each of the machine's cores, which the limits would count.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    door = os.dup(1)
    os.dup2(2, 1)
    site.addsitedir(f"{MOUNTED}/{SITE}")
    sys.stdout.flush()
    os.dup2(door, 1)
    os.close(door)
