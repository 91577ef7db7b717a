"""Time the telecom build through the whole stack. Its search and proofs are to take under 60 s.

Usage: python -m benchmarks.building DOCUMENTS, the folder that examples/tau2-telecom/prepare.py writes
"""

import argparse
import json
from pathlib import Path

from benchmarks.measuring import timed
from benchmarks.stack import running
from examples.written_replies import Replies
from tests.domains import EXAMPLES
from tests.service import eventually, ok

POLICIES = ("main_policy.md", "tech_support_manual.md")
TARGET_SECONDS = 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("documents", type=Path)
    parser.add_argument("--scenarios", type=int, default=24)
    arguments = parser.parse_args()
    replies = Replies(EXAMPLES / "tau2-telecom" / "replies", arguments.documents)
    request = {
        "name": "telecom",
        "model": "local/m",
        "policies": [{"name": name, "text": (arguments.documents / name).read_text()} for name in POLICIES],
        "tools": json.loads((arguments.documents / "tools.json").read_bytes()),
        "scenarios": arguments.scenarios,
    }
    with running(lambda seen: replies.answer(seen.messages)) as service, timed() as whole:
        path = f"/v1/builds/{ok(service.http.post('/v1/builds', json=request))['id']}"
        eventually(lambda: ok(service.http.get(path))["status"] not in ("queued", "running"), 900)
        build = ok(service.http.get(path))
    if build["status"] != "finished":
        raise SystemExit(f"the build is {build['status']}: {build['cause']}")
    report = build["report"]
    print(", ".join(f"{len(report[part])} {part}" for part in ("tools", "faults", "scenarios")))
    print(f"search and proofs {report['search_seconds']:.1f} s, against a target of {TARGET_SECONDS} s")
    print(f"the whole build {whole.seconds:.1f} s, with {whole.cpu_seconds:.1f} s of CPU")


if __name__ == "__main__":
    main()
