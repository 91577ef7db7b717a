"""A worker's memory does not grow with the number of jobs that it has run."""

import os

import psutil
import pytest

pytestmark = pytest.mark.slow

MB = 2**20


def test_jobs_of_a_large_pipeline_leave_a_worker_no_larger(own_service):
    _, service = own_service(lambda seen: "yes")
    worker, questions = psutil.Process(service.workers[0].pid), service.questions(1)
    files = {
        "pipeline.yaml": "steps: [{name: agent, entrypoint: 'agent:respond'}]",
        "agent.py": "def respond(messages):\n    return 'yes'\n",
        "index.bin": os.urandom(30 * MB),
    }
    pipeline, sizes = service.push("large", files, "pipelines"), []
    for _ in range(8):
        assert service.run(questions, pipeline=pipeline)["trials"]["passed"] == 1
        sizes.append(worker.memory_info().rss // MB)
    assert sizes[-1] - sizes[1] < 75, sizes
