"""Where an API listens."""

import errno
import http.client
import json
import socket

from pydantic import BaseModel

from trialyard.embedded.errors import StackError


class Live(BaseModel, frozen=True):
    """The answer of /readyz."""

    workers: int
    schedulers: int


class Address(BaseModel, frozen=True):
    host: str = "127.0.0.1"
    port: int = 0  # any free one

    @property
    def url(self) -> str:
        host = self._local_host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    @property
    def _local_host(self) -> str:
        return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)

    def reserve(self) -> socket.socket:
        """Bind without listening: the API can still take the port, but the kernel gives it to nobody else."""
        holder = socket.socket(socket.AF_INET6 if ":" in self.host else socket.AF_INET)
        try:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind((self.host, self.port))
        except (OSError, TypeError) as error:
            holder.close()
            if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
                raise StackError(
                    f"port {self.port} is in use on {self.host}; name another with --port"
                ) from None
            raise StackError(f"cannot listen on port {self.port} of {self.host}: {error}") from None
        return holder

    def live(self) -> Live | None:
        """None until the API is ready. Not through an HTTP client, which might send this to a proxy."""
        connection = http.client.HTTPConnection(self._local_host, self.port, timeout=2)
        try:
            connection.request("GET", "/readyz")
            with connection.getresponse() as response:
                return Live.model_validate(json.load(response)) if response.status == 200 else None
        except (OSError, ValueError, http.client.HTTPException):
            return None
        finally:
            connection.close()
