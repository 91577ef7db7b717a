"""The chart as Helm renders it, with no cluster."""

import json
from pathlib import Path

from ruamel.yaml import YAML

from tests.beds import cluster
from tests.beds.needs import run

CHART = Path(__file__).parents[2] / "helm" / "trialyard"


def helm(*arguments, values=None):
    given = {"image": {"repository": "registry.example:5000/trialyard"}} | (values or {})
    return run(cluster.programs() / "helm", *arguments, "--values=-", input=json.dumps(given))


def render(values=None, *, chart=CHART, release="trialyard"):
    """The objects, by kind and name."""
    text = helm("template", release, chart, "--namespace=evals", values=values)
    objects = [each for each in YAML(typ="safe").load_all(text) if each]
    named = {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}
    assert len(named) == len(objects)
    return named


def pods(objects):
    """The pod templates, by role."""
    found = [each["spec"]["template"] for each in objects.values() if each["kind"] in ("Deployment", "Job")]
    return {pod["metadata"]["labels"]["app.kubernetes.io/component"]: pod for pod in found}
