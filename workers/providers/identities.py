"""Short-lived credentials from a cloud's own library, which is an optional extra.

No library's default chain is used, since each ends by asking a metadata address. Only `identity = "machine"`
does that.
"""

import importlib
import json
import logging
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from orchestrator.errors import BadInputError

REQUEST_SECONDS = 10

_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_GOOGLE_FILES = {
    "service_account": ("google.oauth2.service_account", "from_service_account_info"),
    "external_account": ("google.auth.identity_pool", "from_info"),
    "authorized_user": ("google.oauth2.credentials", "from_authorized_user_info"),
}


class NoIdentityError(Exception):
    """The text is ours, and so holds no secret."""


def library(name: str, kind: str) -> ModuleType:
    try:
        module = importlib.import_module(name)
    except ImportError:
        message = f"a provider of kind {kind} needs {name}; run: pip install 'trialyard[{kind}]'"
        raise BadInputError.at(message, field="providers") from None
    # They log what a token server says, which may quote the secret that it was sent.
    for logger in ("azure", "msal", "botocore", "google.auth", "google.oauth2"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    return module


def azure(scope: str, *, machine: bool) -> Callable[[], str]:
    identity = library("azure.identity", "azure")
    options = {"retry_total": 0, "connection_timeout": REQUEST_SECONDS, "read_timeout": REQUEST_SECONDS}
    if machine:
        credential = identity.ManagedIdentityCredential(
            client_id=os.environ.get("AZURE_CLIENT_ID"), **options
        )
    elif os.environ.get("AZURE_FEDERATED_TOKEN_FILE"):
        _require("AZURE_TENANT_ID", "AZURE_CLIENT_ID")
        credential = identity.WorkloadIdentityCredential(**options)
    else:
        if not (os.environ.get("AZURE_CLIENT_SECRET") or os.environ.get("AZURE_CLIENT_CERTIFICATE_PATH")):
            raise NoIdentityError(
                "set AZURE_FEDERATED_TOKEN_FILE, AZURE_CLIENT_SECRET or AZURE_CLIENT_CERTIFICATE_PATH"
            )
        _require("AZURE_TENANT_ID", "AZURE_CLIENT_ID")
        credential = identity.EnvironmentCredential(disable_instance_discovery=True, **options)
    return lambda: str(credential.get_token(scope).token)


def aws(region: str, *, machine: bool) -> Callable[[], Any]:
    """Gives an access key, a secret key and perhaps a session token."""
    session = library("botocore.session", "bedrock").Session()
    session.set_config_variable("region", region)
    session.set_default_client_config(
        library("botocore.config", "bedrock").Config(
            connect_timeout=REQUEST_SECONDS, read_timeout=REQUEST_SECONDS, retries={"total_max_attempts": 1}
        )
    )
    if not machine:
        for source in ("container-role", "iam-role"):
            session.get_component("credential_provider").remove(source)

    def fetch() -> Any:
        credentials = session.get_credentials()
        if credentials is None and machine:
            # The library does not tell a metadata service that is busy from one that has no role.
            raise ConnectionError
        if credentials is None:
            raise NoIdentityError(
                "no AWS credentials were found; set AWS_WEB_IDENTITY_TOKEN_FILE, AWS_PROFILE or keys"
            )
        return credentials.get_frozen_credentials()

    return fetch


def google(*, machine: bool) -> Callable[[], str]:
    send = library("google.auth.transport.requests", "vertex").Request()
    if machine:
        credentials = library("google.auth.compute_engine", "vertex").Credentials(scopes=_GOOGLE_SCOPES)
    else:
        credentials = _google_file()

    def request(*arguments: Any, **options: Any) -> Any:
        response = send(*arguments, **options | {"timeout": REQUEST_SECONDS})
        # The library's errors do not keep the status, and an outage must not look like a bad key.
        if response.status == 429 or response.status >= 500:
            raise ConnectionError
        return response

    def fetch() -> str:
        if not credentials.valid:
            credentials.refresh(request)
        return str(credentials.token)

    return fetch


def _google_file() -> Any:
    _require("GOOGLE_APPLICATION_CREDENTIALS")
    try:
        info = json.loads(Path(os.environ["GOOGLE_APPLICATION_CREDENTIALS"]).read_bytes())
        module, reader = _GOOGLE_FILES[info["type"]]
    except (OSError, ValueError, LookupError, TypeError):
        types = ", ".join(_GOOGLE_FILES)
        raise NoIdentityError(
            f"GOOGLE_APPLICATION_CREDENTIALS must name a JSON file of type {types}"
        ) from None
    return getattr(library(module, "vertex").Credentials, reader)(info, scopes=_GOOGLE_SCOPES)


def _require(*variables: str) -> None:
    if missing := [name for name in variables if not os.environ.get(name)]:
        raise NoIdentityError(f"set {' and '.join(missing)}")
