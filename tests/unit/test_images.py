import pytest
from pydantic import TypeAdapter, ValidationError

from orchestrator.sandboxes.images import Image, ImagePrefix
from orchestrator.sandboxes.offer import SandboxOffer

DIGEST, OTHER_DIGEST = "sha256:" + "a" * 64, "sha256:" + "b" * 64

# A prefix, what it allows, and what it does not.
PREFIXES = [
    (
        "python",
        ["python", "python:3.13", f"python@{DIGEST}", "library/python", "index.docker.io/library/python:3"],
        ["python-evil", "python/evil", "evil/python", "evil.example/python", "python.evil.example/python"],
    ),
    ("docker.io/library/python", ["python:3.13"], ["pythonic"]),
    ("acme/", ["acme/tools", "docker.io/acme/a/b:1"], ["acme", "acme-evil/tools", "reg.example/acme/tools"]),
    ("acme/tools", ["acme/tools:2", "acme/tools/extra"], ["acme/tools2", "acme/other"]),
    ("reg.example", ["reg.example/a"], ["reg.example.evil.example/a", "reg.example:5000/a", "reg.example"]),
    ("reg.example:5000", ["reg.example:5000/a/b"], ["reg.example:50000/a", "reg.example/a"]),
    ("reg.example/team", ["reg.example/team/a", "reg.example/team"], ["reg.example/team-evil/a"]),
    ("registry:5000/", ["registry:5000/a"], ["registry/a", "registry:5000"]),
    ("localhost", ["localhost/a"], ["localhost:5000/a", "localhost"]),
    ("docker.io", ["python", "acme/tools"], ["reg.example/python"]),
    ("python:3.12", ["python:3.12"], ["python:3.12-evil", "python", f"python:3.12@{DIGEST}"]),
    (f"python@{DIGEST}", [f"python:any@{DIGEST}"], ["python", f"python@{OTHER_DIGEST}", f"evil@{DIGEST}"]),
]


def offer(*prefixes):
    return SandboxOffer(backend="docker", default_image="reg.example.org/default:1", allowed_images=prefixes)


@pytest.mark.parametrize(("prefix", "allowed", "refused"), PREFIXES, ids=[row[0] for row in PREFIXES])
def test_a_prefix_ends_where_a_part_of_the_name_does(prefix, allowed, refused):
    TypeAdapter(ImagePrefix).validate_python(prefix)
    assert [image for image in allowed + refused if offer(prefix).refusal(image) is None] == allowed


def test_with_no_prefix_only_the_default_is_allowed_and_the_refusal_says_what_to_do():
    assert offer().refusal("reg.example.org/default:1") is None
    assert "allowed_images" in offer().refusal("reg.example.org/default:2")
    assert "runs no images" in SandboxOffer(backend="bubblewrap").refusal("python")


@pytest.mark.parametrize(
    "text",
    [
        *("", " python", "python\n", "Python", "python:", "python@sha256:abc", "a//b", "acme/../evil", "-v"),
        *("https://reg.example/a", "python:3?x=1", "pythön", "a" * 600, DIGEST, DIGEST[:20], DIGEST[7:]),
    ],
)
def test_what_is_no_name_of_an_image_is_refused_even_if_all_are_allowed(text):
    with pytest.raises(ValueError, match="must name an image"):
        Image.parse(text)
    assert "must name an image" in offer("docker.io").refusal(text)


@pytest.mark.parametrize("text", ["", "/", "*", "python*", "https://reg.example/", "python:3/x y/"])
def test_a_malformed_prefix_is_refused(text):
    with pytest.raises(ValidationError, match="must start an image's name"):
        TypeAdapter(ImagePrefix).validate_python(text)
