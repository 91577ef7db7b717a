"""The settings for targets and hosts, and the rules that need no socket."""

from decimal import Decimal
from ipaddress import ip_address, ip_network

import pytest

from orchestrator.errors import BadInputError
from workers.hosts import asking
from workers.hosts.addresses import objection
from workers.sandbox.frames import Knock
from workers.settings import load_settings
from workers.targets import shapes, streams
from workers.targets.line import Target
from workers.targets.settings import TargetSettings

TARGET = '[targets.a]\nurl = "http://127.0.0.1:1"\n'


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[targets.a]\nurl = "http://me:secret@127.0.0.1"', "targets.a.url: must hold no password"),
        (
            TARGET + 'api_key_env = "NOT_SET_ANYWHERE"',
            "api_key_env: the variable NOT_SET_ANYWHERE is not set",
        ),
        (TARGET + 'headers_env = {X-Key = "sk-pasted"}', "must be the name of an environment variable"),
        (TARGET + 'send.body = {q = "{{ mesage }}"}', "did you mean 'message'"),
        (TARGET + 'send.body = {q = "{{ state }}"}', "{{ state }} cannot be used here"),
        (TARGET + 'send.body = {q = "hello"}', "send.body must use"),
        (TARGET + 'send.path = "/{{ case }}"', "{{ case }} cannot be used here"),
        (TARGET + 'send.path = ".other.test"', "must start with /"),
        (TARGET + 'reply.text = "answer"', "JSON Pointer"),
        (TARGET + 'read_state.path = "/state"', 'state = "shared" or "per_session"'),
        (TARGET + 'state = "shared"', "needs a `reset` hook"),
        (TARGET + 'state = "shared"\nreset = {}\nmax_concurrency = 2', "one at a time"),
        (TARGET + 'ca_file = "absent.pem"', "targets.a.ca_file: must be a readable file"),
        ('[providers.target]\nkind = "openai"\nbase_url = "http://127.0.0.1:1"', "reserved"),
        ('[hosts."https://api.test"]', "with no scheme or port"),
        ('[hosts."*"]', "must be a host's name"),
        ('[hosts."*.test"]', "at least two parts"),
        ('[hosts."api.test"]\naddresses = ["inside"]', "addresses"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, text, complaint):
    (tmp_path / "trialyard.toml").write_text(text)
    with pytest.raises(BadInputError) as refused:
        load_settings(tmp_path / "trialyard.toml")
    assert complaint in str(refused.value)
    assert "secret" not in str(refused.value)


def test_a_template_keeps_types_leaves_out_what_is_missing_and_never_reads_a_case_as_a_template():
    names = {"message": '"{{ session }}"', "session": "s", "input": {"ids": [7]}, "conversation": None}
    template = {
        "text": "{{message}}",
        "both": "{{ session }}: {{ input }}",
        "ids": ["{{ input.ids.0 }}"],
        "thread": "{{ conversation }}",
        "stream": False,
    }
    wanted = {"text": '"{{ session }}"', "both": 's: {"ids":[7]}', "ids": [7], "stream": False}
    assert shapes.filled(template, names) == wanted


@pytest.mark.parametrize(
    ("content_type", "body", "pointer", "found"),
    [
        ("application/json", b'\xef\xbb\xbf{"a": [{"t": "x"}, {"t": "y"}]}', "/a/*/t", ["x", "y"]),
        ("text/plain; charset=utf-8", b"4.50", "", ["4.50"]),
        (
            "text/event-stream",
            b': hi\r\n\r\ndata: {"t": "x"}\r\n\r\ndata: {"t":\ndata: " y"}\n\n',
            "/t",
            ["x", " y"],
        ),
        ("text/event-stream", b"data: It\n\ndata:  is\n\ndata: [DONE]\n\n", "", ["It", " is"]),
        ("application/x-ndjson", b'{"t": "x"}\n{"done": true}\n', "/t", ["x"]),
    ],
)
def test_a_reply_is_read_whole_or_as_a_stream(content_type, body, pointer, found):
    assert shapes.found_at(pointer, streams.documents_of(streams.events_in(body, content_type))) == found


def test_each_word_of_a_credential_is_masked(monkeypatch):
    monkeypatch.setenv("COOKIES", "login=4f1c9a77e2; csrf=90b3d6c1aa")
    target = Target(TargetSettings(url="http://127.0.0.1:1", headers_env={"Cookie": "COOKIES"}))
    assert target.clean(["login=4f1c9a77e2", "csrf=90b3d6c1aa"]) == ["[key]", "[key]"]


def test_only_an_amount_of_money_is_a_cost():
    assert [shapes.cost_in(each) for each in (0.1, "0.25", 0)] == [Decimal("0.1"), Decimal("0.25"), 0]
    assert {shapes.cost_in(each) for each in (None, "", True, -1, "NaN", "free", [1], 1e30)} == {None}


@pytest.mark.parametrize(
    ("address", "named", "kind"),
    [
        ("93.184.215.14", [], None),
        ("2606:2800:21f::1", [], None),
        *((each, [], "private") for each in ("127.0.0.1", "10.1.2.3", "100.64.0.1", "0.0.0.0", "224.0.0.1")),
        *((each, [], "private") for each in ("::1", "::", "fc00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1")),
        *((each, [], "private") for each in ("2002:a00:1::", "::a00:1", "64:ff9b:1::1", "fec0::1")),
        ("10.1.2.3", ["10.1.0.0/16"], None),
        ("10.2.2.3", ["10.1.0.0/16"], "private"),
        *((each, ["0.0.0.0/0", "::/0"], "metadata") for each in ("169.254.169.254", "::ffff:169.254.170.2")),
        *((each, ["0.0.0.0/0", "::/0"], "metadata") for each in ("168.63.129.16", "fd00:ec2::254")),
        ("169.254.169.254", ["169.254.169.254"], None),
    ],
)
def test_an_address_that_is_not_public_must_be_named_and_one_for_metadata_exactly(address, named, kind):
    assert objection(ip_address(address), list(map(ip_network, named))) == kind


def knock(method, path, **headers):
    return Knock(type="http", method=method, path=path, headers=headers, body="")


def test_a_host_has_one_spelling():
    assert asking.read(knock("CONNECT", "API.Shop.test.:443")).host == "api.shop.test"
    assert asking.read(knock("GET", "http://allowed.test@other.test/")).host == "other.test"


@pytest.mark.parametrize(
    "request_",
    [
        knock("CONNECT", "api.test"),
        knock("CONNECT", "api.test:99999"),
        knock("GET", "ftp://api.test/"),
        knock("GET", "http://0x7f.1/"),
        knock("GET", "http://*.shop.test/"),
        knock("GET", "http://api.test/\nHost:"),
        knock("GET", "http://api.test/", accept="a\nHost: other.test"),
    ],
)
def test_a_request_that_could_be_read_in_two_ways_is_refused(request_):
    with pytest.raises(ValueError, match=r"HTTP|proxy takes|neither|Port"):
        asking.read(request_)
