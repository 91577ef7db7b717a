# ruff: noqa: PTH101, PTH103, PTH120, PTH123 (importing pathlib would slow every trial)
"""The first program in a container, given to Python as its `-c`. All else comes down the stream.

A parcel is its length in eight bytes, then its marshalled content. The first holds the terms, the second
our code and the third the bundle.
"""

import marshal
import os
import select
import sys

CODE, BUNDLE = "/trialyard", "/bundle"
READY = b"\x06"
"""Sent once the container is confined, before the first frame."""
_PATIENCE_SECONDS = 3600


def _unpack(files: "dict[str, bytes]", root: str) -> None:
    for name, content in files.items():
        path = root + "/" + name
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(content)
        os.chmod(path, 0o444)


def main() -> None:
    if not select.select([0], [], [], _PATIENCE_SECONDS)[0]:
        sys.exit("no worker came")
    with open(0, "rb", closefd=False) as stream:
        terms, code, bundle = [
            marshal.loads(stream.read(int.from_bytes(stream.read(8), "big"))) for _ in "123"
        ]
    # Not sooner: a cluster drops what is printed before the worker has attached.
    if sys.hexversion < 0x03090000:
        sys.exit("the image has Python " + sys.version.split()[0] + ", and a sandbox needs 3.9 or later")
    _unpack(code, CODE)
    _unpack(bundle, BUNDLE)
    del code, bundle  # They would count against the trial's memory.
    sys.path[:] = [CODE, *filter(None, sys.path)]
    os.environ["PYTHONPATH"] = ":".join(filter(None, [CODE, os.environ.get("PYTHONPATH")]))
    __import__("_trialyard.confinement").confinement.start(**terms)


if __name__ == "__main__":
    main()
