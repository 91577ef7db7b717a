"""The beds as fixtures, for tests marked heavy."""

import uuid
from contextlib import ExitStack

import pytest

from tests.beds import browser as browser_bed
from tests.beds import cluster as cluster_bed
from tests.beds import images
from tests.beds import registry as registry_bed


@pytest.fixture(scope="session")
def python_image():
    """The name of an image in the Docker engine that stands in for the public `python`."""
    return images.python()


@pytest.fixture(scope="session")
def cluster(python_image):
    """It has `python_image`."""
    with cluster_bed.started() as running:
        running.load(python_image)
        yield running


@pytest.fixture(scope="session")
def sandbox_namespace(cluster):
    """The `[sandbox.kubernetes]` of a worker with only the documented rights, in a restricted namespace."""
    name = f"sandboxes-{uuid.uuid4().hex[:8]}"
    cluster.kubectl("create", "namespace", name)
    cluster.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
    metadata = {"name": "worker", "namespace": name}
    rights = {
        "pods": ["create", "get", "list", "delete"],
        "pods/attach": ["create", "get"],
        "events": ["list"],
    }
    rules = [{"apiGroups": [""], "resources": [what], "verbs": verbs} for what, verbs in rights.items()]
    cluster.apply(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata, "rules": rules},
    )
    cluster.kubectl(
        "create", "rolebinding", "worker", "-n", name, "--role=worker", f"--serviceaccount={name}:worker"
    )
    cluster.kubectl("wait", "--for=create", "serviceaccount/default", "-n", name)
    # The usual request would fit twenty pods on two cores.
    return {"namespace": name, "kubeconfig": str(cluster.kubeconfig_of(name, "worker")), "cpu_request": 0.01}


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with registry_bed.started(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture(scope="module")
def chromium():
    """Not for the session: while Playwright runs, no other test in the thread can start an event loop."""
    with browser_bed.chromium() as running:
        yield running


@pytest.fixture
def browser(chromium):
    """A Playwright page. The test fails if its console shows an error or a script opens a dialog."""
    with browser_bed.watched_page(chromium) as page:
        yield page


@pytest.fixture
def signed_in(chromium):
    """`signed_in(service)` is such a page with an admin's session. It also takes another token."""
    with ExitStack() as stack:
        yield lambda service, *token, **options: stack.enter_context(
            browser_bed.signed_in_page(chromium, service.url, *token, **options)
        )
