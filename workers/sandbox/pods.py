"""The pods of one namespace, through a cluster's API."""

import json
import os
import socket
import ssl
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import certifi
import urllib3
import websocket
from kubernetes import client, config
from kubernetes.client.rest import RESTClientObject
from kubernetes.stream.ws_client import websocket_proxycare
from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_camel

from orchestrator.shapes import Value
from orchestrator.text import storable
from workers.sandbox.backend import IsolationError, SandboxError
from workers.sandbox.settings import KubernetesSettings

_CALL_SECONDS = 30
_CONNECTIONS = 32
_CAN_CLOSE_STDIN, _OLDER_PROTOCOL = "v5.channel.k8s.io", "v4.channel.k8s.io"
_STDIN, _CLOSE_CHANNEL = b"\x00", b"\xff"
_FRAME_BYTES = 256 * 1024


class ClusterError(SandboxError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(storable(message, 1000))
        self.status = status


class _Part(Value):
    model_config = ConfigDict(alias_generator=to_camel)


class Note(_Part):
    reason: str = ""
    message: str = ""

    def __str__(self) -> str:
        return self.message or self.reason


class Condition(Note):
    type: str
    status: str


class Exit(Note):
    exit_code: int


class State(_Part):
    waiting: Note | None = None
    running: _Part | None = None
    terminated: Exit | None = None


class Container(_Part):
    state: State = State()
    image_id: str = Field(default="", alias="imageID")


class Status(Note):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[Container, ...] = ()

    @property
    def container(self) -> Container:
        return self.container_statuses[0] if self.container_statuses else Container()


class Metadata(_Part):
    name: str
    labels: dict[str, str]
    creation_timestamp: datetime


class Pods:
    """It speaks JSON over the library's connections, whose own models take far longer to build."""

    def __init__(self, settings: KubernetesSettings) -> None:
        self._configuration = _configure(settings)
        self._http: urllib3.PoolManager = RESTClientObject(self._configuration).pool_manager
        # Past that many calls at once, wait for a connection instead of making one to throw away.
        self._http.connection_pool_kw["block"] = True
        self._url = f"{self._configuration.host.rstrip('/')}/api/v1/namespaces/{settings.namespace}"

    def create(self, pod: dict[str, Any]) -> None:
        self._call("POST", "pods", pod)

    def status(self, name: str) -> Status:
        return Status.model_validate(self._call("GET", f"pods/{name}")["status"])

    def labelled(self, label: str, value: str) -> list[Metadata]:
        found = self._call("GET", f"pods?{urlencode({'labelSelector': f'{label}={value}'})}")
        return [Metadata.model_validate(pod["metadata"]) for pod in found["items"]]

    def warnings(self, name: str) -> list[Note]:
        query = urlencode({"fieldSelector": f"involvedObject.name={name},type=Warning"})
        return [Note.model_validate(event) for event in self._call("GET", f"events?{query}")["items"]]

    def delete(self, name: str) -> None:
        try:
            self._call("DELETE", f"pods/{name}?gracePeriodSeconds=0")
        except ClusterError as error:
            if error.status != 404:
                raise

    def attach(self, name: str, container: str) -> tuple[socket.socket, "Channels"]:
        query = urlencode({"container": container, "stdin": "true", "stdout": "true", "stderr": "true"})
        url = f"ws{self._url.removeprefix('http')}/pods/{name}/attach?{query}"
        configuration = self._configuration
        options: dict[str, Any] = {
            "header": self._credentials(),
            "subprotocols": [_CAN_CLOSE_STDIN, _OLDER_PROTOCOL],
        }
        if configuration.proxy:
            options = websocket_proxycare(options, configuration, url, None)  # type: ignore[no-untyped-call]
        tls = {
            "cert_reqs": ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE,
            "ca_certs": configuration.ssl_ca_cert or certifi.where(),
            "certfile": configuration.cert_file,
            "keyfile": configuration.key_file,
            "server_hostname": configuration.tls_server_name,
        }
        try:
            # The library's own way of attaching has no time limit.
            link = websocket.create_connection(
                url,
                _CALL_SECONDS,
                sslopt={key: value for key, value in tls.items() if value is not None},
                **options,
            )
        except websocket.WebSocketBadStatusException as error:
            cause = _message(error.resp_body or b"")
            raise ClusterError(
                f"the cluster refused to attach to the pod: {cause}", error.status_code
            ) from None
        except (websocket.WebSocketException, OSError) as error:
            raise ClusterError(f"attaching to the pod failed: {error}") from None
        assert link.sock is not None
        return link.sock, Channels(can_close_stdin=link.getsubprotocol() == _CAN_CLOSE_STDIN)

    def close(self) -> None:
        self._http.clear()

    def _credentials(self) -> dict[str, str]:
        """Asked for each time, since tokens are rotated."""
        try:
            token = self._configuration.auth_settings().get("BearerToken")
        except Exception as error:  # Each way of renewing has errors of its own, which may quote a secret.
            raise ClusterError(f"the cluster's token could not be renewed: {type(error).__name__}") from None
        return {"Authorization": token["value"]} if token and token["value"] else {}

    def _call(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        retries = urllib3.Retry(3, backoff_factor=0.2, raise_on_status=False)
        try:
            response = self._http.request(
                method,
                f"{self._url}/{path}",
                json=body,
                headers=self._credentials(),
                timeout=_CALL_SECONDS,
                retries=retries,
            )
            if response.status < 300:
                return response.json()
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise ClusterError(f"the cluster cannot be reached: {getattr(error, 'reason', error)}") from None
        raise ClusterError(
            f"the cluster answered {response.status}: {_message(response.data)}", response.status
        )


class Channels:
    """WebSocket messages, each of which starts with the number of its channel."""

    def __init__(self, *, can_close_stdin: bool) -> None:
        self._can_close_stdin = can_close_stdin
        self._channel = 0

    def wrap(self, data: bytes) -> bytes:
        starts = range(0, len(data), _FRAME_BYTES)
        return b"".join(_frame(_STDIN + data[start : start + _FRAME_BYTES]) for start in starts)

    def end_of_input(self) -> bytes | None:
        return _frame(_CLOSE_CHANNEL + _STDIN) if self._can_close_stdin else None

    def ping(self) -> bytes:
        return websocket.ABNF.create_frame(b"", websocket.ABNF.OPCODE_PING).format()

    def take(self, received: bytearray) -> tuple[int, bytes] | None:
        if len(received) < 2:
            return None
        opcode, length = received[0] & 0x0F, received[1] & 0x7F
        start = {126: 4, 127: 10}.get(length, 2)
        end = start + (length if start == 2 else int.from_bytes(received[2:start]))
        if len(received) < end:
            return None
        payload = bytes(received[start:end])
        del received[:end]
        if opcode == websocket.ABNF.OPCODE_CLOSE:
            raise EOFError
        if opcode == websocket.ABNF.OPCODE_CONT:
            return self._channel, payload
        if opcode != websocket.ABNF.OPCODE_BINARY or not payload:
            return 0, b""
        self._channel = payload[0]
        return self._channel, payload[1:]


def _frame(payload: bytes) -> bytes:
    return websocket.ABNF.create_frame(payload, websocket.ABNF.OPCODE_BINARY).format()


def _message(body: bytes) -> str:
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        return body.decode(errors="replace")


def _configure(settings: KubernetesSettings) -> client.Configuration:
    configuration = client.Configuration()
    file = settings.kubeconfig or os.environ.get("KUBECONFIG")
    try:
        if not file and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(configuration)  # type: ignore[no-untyped-call]
        else:
            config.load_kube_config(  # type: ignore[no-untyped-call]
                file and str(file), client_configuration=configuration, persist_config=False
            )
    except Exception as error:  # A file of the wrong shape raises whatever it trips over.
        # A YAML error quotes the file, which holds credentials.
        cause = (
            error if isinstance(error, config.ConfigException | OSError) else "the kubeconfig is malformed"
        )
        raise IsolationError(f"there is no way in to a cluster: {cause}") from None
    configuration.connection_pool_maxsize = _CONNECTIONS
    return configuration
