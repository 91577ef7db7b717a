"""A version's packages. They are Python's user base, so a `python3` that the trial starts has them too."""

import os
import sys

MOUNTED, SENT = "/packages", "/bundle/.packages"
"""Where bubblewrap has them, and where a container does."""
PREPARE = ".prepare"
"""A bundle with this file is no trial's: its packages are to be compiled, and never activated."""


def activate() -> None:
    """For the driver alone: the supervisor must run nothing of a package's, and a .pth file is code."""
    base = next((path for path in (MOUNTED, SENT) if os.access(path, os.F_OK)), None)
    if base is None:
        return
    import site

    folder = f"{base}/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    os.environ.update(PYTHONUSERBASE=base, PATH=f"{os.environ['PATH']}:{base}/bin")
    if sys.prefix != sys.base_prefix or os.environ.get("PYTHONNOUSERSITE"):
        os.environ["PYTHONPATH"] += f":{folder}"  # This image's Python has no user base.
    # Numerical libraries start a thread for each of the machine's cores, which the limits would count.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    # After the standard library, and before whatever an image has installed.
    images = (at for at, path in enumerate(sys.path) if path.endswith("-packages"))
    sys.path.insert(next(images, len(sys.path)), folder)
    door = os.dup(1)
    os.dup2(2, 1)
    site.addsitedir(folder)
    sys.stdout.flush()
    os.dup2(door, 1)
    os.close(door)
