"""Workload identity, through each cloud's real library. Every token server is on loopback."""

import datetime
import hashlib
import hmac
import ipaddress
import json
import os
import socket
import ssl
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from orchestrator.errors import BadInputError
from tests.integration.providers.conftest import raising, require_extra
from tests.integration.providers.test_faults import error, fault
from tests.model_server import ModelServer, Raw
from workers.blame import CallError
from workers.interrupt import Interrupt
from workers.providers import renewal

PROOF, TOKEN, SECRET = "eyJ.proof-of-the-workload", "fetched/token+0123456789", "secret/access+key0123456789"
LIBRARIES = {
    "azure": "azure.identity",
    "bedrock": "botocore.session",
    "vertex": "google.auth.transport.requests",
}


@pytest.fixture(params=list(LIBRARIES))
def kind(request):
    require_extra(LIBRARIES[request.param])
    return request.param


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch, tmp_path):
    """The machine's credentials are hidden, and a library that looks elsewhere is stopped first."""
    for name in list(os.environ):
        if name.upper().startswith(("AWS_", "AZURE_", "GOOGLE_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("BOTO_CONFIG", str(tmp_path / "none"))
    strays, resolve = [], socket.getaddrinfo

    def resolve_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            strays.append(host)
            raise socket.gaierror(host)
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    yield
    assert strays == []


def serve_tls(server, folder):
    """Azure's library talks only to an https authority."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=loopback")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem, file = serialization.Encoding.PEM, folder / "loopback.pem"
    file.write_bytes(
        builder.add_extension(names, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    server._listener = context.wrap_socket(server._listener, server_side=True)
    return file


def grant(seen, token=TOKEN, seconds=3600):
    assert PROOF in seen.body.values()
    if "Action" not in seen.body:
        return Raw(200, {"access_token": token, "token_type": "Bearer", "expires_in": seconds})
    until = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)).isoformat()
    keys = {
        "AccessKeyId": "ASIALOOPBACK0123",
        "SecretAccessKey": SECRET,
        "SessionToken": token,
        "Expiration": until,
    }
    inside = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
    result = "AssumeRoleWithWebIdentityResult"
    return Raw(200, f"<Response><{result}><Credentials>{inside}</Credentials></{result}></Response>")


def deny(status):
    def handler(seen):
        if "Action" in seen.body:
            return Raw(
                status,
                f"<ErrorResponse><Error><Code>Denied</Code><Message>{PROOF}</Message></Error></ErrorResponse>",
            )
        return Raw(status, {"error": "invalid_grant", "error_description": f"invalid_grant for {PROOF}"})

    return handler


@pytest.fixture
def issuer(kind, model, monkeypatch, tmp_path):
    proof, server = tmp_path / "proof", ModelServer(grant)
    proof.write_text(PROOF)
    if kind == "azure":
        variables = {
            "REQUESTS_CA_BUNDLE": serve_tls(server, tmp_path),
            "AZURE_AUTHORITY_HOST": f"https://127.0.0.1:{server.port}",
            "AZURE_FEDERATED_TOKEN_FILE": proof,
            "AZURE_TENANT_ID": "tenant",
            "AZURE_CLIENT_ID": "client",
        }
    elif kind == "bedrock":
        variables = {
            "AWS_ENDPOINT_URL_STS": server.url,
            "AWS_WEB_IDENTITY_TOKEN_FILE": proof,
            "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/evals",
        }
    else:
        account = {
            "type": "external_account",
            "audience": "loopback",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": server.url,
            "credential_source": {"file": str(proof)},
        }
        variables = {"GOOGLE_APPLICATION_CREDENTIALS": tmp_path / "account.json"}
        (tmp_path / "account.json").write_text(json.dumps(account))
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    with server:
        model.open(api_key_env=None, identity="environment")
        yield server


def presented(seen):
    return seen.headers.get("x-amz-security-token") or seen.headers["authorization"].removeprefix("Bearer ")


def test_calls_share_one_fetched_token(model, issuer):
    with ThreadPoolExecutor(4) as pool:
        assert [reply.message.content for reply in pool.map(lambda _: model.ask(), range(4))] == ["ok"] * 4
    assert ({presented(seen) for seen in model.server.requests}, len(issuer.requests)) == ({TOKEN}, 1)


@pytest.mark.parametrize("kind", ["bedrock", "vertex"], indirect=True)
def test_a_token_near_its_end_is_renewed(model, issuer, monkeypatch):
    monkeypatch.setattr(renewal, "FRESH_SECONDS", 0)
    issuer.handler = lambda seen: grant(seen, "the-first-token", 120)
    model.ask()
    issuer.handler = grant
    model.ask()
    assert [presented(seen) for seen in model.server.requests] == ["the-first-token", TOKEN]


def test_an_echo_holds_no_token_or_signature(model, issuer):
    def echo(seen):
        return f"{seen.headers['authorization']} {presented(seen)}"

    model.server.handler = echo
    texts = [model.ask().message.content]
    model.server.handler = lambda seen: error(403, f"{echo(seen)} {seen.headers['authorization'][-64:]}")
    with raising("stop") as raised:
        model.ask()
    for text, seen in zip([*texts, str(raised.value)], model.server.requests, strict=True):
        assert "[key]" in text
        assert not any(
            secret in text for secret in (TOKEN, "ASIALOOPBACK", seen.headers["authorization"][-20:])
        )


@pytest.mark.parametrize(("status", "expected"), [(400, "stop"), (429, "retry"), (503, "retry")])
def test_a_denial_stops_the_job_and_an_outage_does_not(model, issuer, caplog, status, expected):
    issuer.handler = deny(status)
    with raising(expected, match="could not get credentials") as raised:
        model.ask()
    assert (raised.value.billed, model.server.requests) == (False, [])
    assert PROOF not in "".join(traceback.format_exception(raised.value)) + caplog.text


def test_a_token_server_that_is_down_is_an_outage(model, issuer):
    issuer.close()
    with raising("retry", match="could not get credentials"):
        model.ask()


def test_a_wait_for_a_token_can_be_interrupted(model, issuer):
    interrupt, release = Interrupt(), threading.Event()
    issuer.handler = lambda seen: (interrupt.set(), release.wait(30), grant(seen))[-1]
    with raising("abort") as raised:
        model.ask(interrupt=interrupt)
    release.set()
    assert not raised.value.billed
    assert model.ask().message.content == "ok"


@pytest.mark.parametrize("kind", ["bedrock"], indirect=True)
def test_the_signature_covers_what_was_really_sent(model, issuer):
    fault(model, error(429), "retry")
    seen = model.seen
    parts = dict(part.split("=") for part in seen.headers["authorization"].partition(" ")[2].split(", "))
    scope, names = parts["Credential"].partition("/")[2], parts["SignedHeaders"]
    headers = "".join(f"{name}:{seen.headers[name]}\n" for name in names.split(";"))
    request = "\n".join(["POST", quote(seen.path), "", headers, names, hashlib.sha256(seen.raw).hexdigest()])
    text = "\n".join(
        ["AWS4-HMAC-SHA256", seen.headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest()]
    )
    key = f"AWS4{SECRET}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    assert (parts["Signature"], scope.partition("/")[2]) == (key.hex(), "eu-west-1/bedrock/aws4_request")


def test_with_no_credentials_the_variables_are_named_and_no_metadata_service_is_asked(
    model, kind, monkeypatch
):
    with ModelServer() as stand_in:
        for name in ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_CONTAINER_CREDENTIALS_FULL_URI"):
            monkeypatch.setenv(name, stand_in.url)
        with pytest.raises((BadInputError, CallError), match=r"set (AZURE|AWS|GOOGLE)_"):
            model.open(api_key_env=None, identity="environment") or model.ask()
    assert stand_in.requests == []


def test_a_missing_library_names_its_extra(model, kind, monkeypatch):
    monkeypatch.setitem(sys.modules, LIBRARIES[kind], None)
    with pytest.raises(BadInputError, match=rf"pip install 'trialyard\[{kind}\]'"):
        model.open(api_key_env=None, identity="environment")


@pytest.mark.parametrize("kind", ["azure", "bedrock"], indirect=True)
def test_a_machines_identity_comes_from_the_service_that_its_platform_names(model, monkeypatch):
    keys = {
        "AccessKeyId": "ASIALOOPBACK0123",
        "SecretAccessKey": SECRET,
        "Expiration": "2100-01-01T00:00:00Z",
    }
    tokens = {"Token": TOKEN, "access_token": TOKEN, "token_type": "Bearer", "expires_on": 4102444800}
    with ModelServer(lambda seen: Raw(200, keys | tokens)) as stand_in:
        for name in ("IDENTITY_ENDPOINT", "AWS_CONTAINER_CREDENTIALS_FULL_URI"):
            monkeypatch.setenv(name, stand_in.url)
        monkeypatch.setenv("IDENTITY_HEADER", "loopback")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        model.open(api_key_env=None, identity="machine")
        model.ask()
    assert presented(model.seen) == TOKEN
