"""Celery on Redis. A message says only "there may be work", so any of them can be lost or doubled.

Each worker has a queue of its own. On a shared one, a busy worker would prefetch what an idle one needs.
"""

import os
import uuid
from typing import Any
from urllib.parse import quote

import celery
import kombu.exceptions
import redis

TASK = "trialyard.run_unit"
OUTAGES = (redis.RedisError, kombu.exceptions.OperationalError, OSError)

_SOCKET_SECONDS = 5


def queue_of(worker_id: str) -> str:
    return f"trialyard.worker.{worker_id}"


class Wakeups:
    def __init__(self, redis_url: str) -> None:
        self._redis = redis.Redis.from_url(
            redis_url, socket_timeout=_SOCKET_SECONDS, socket_connect_timeout=_SOCKET_SECONDS
        )
        # Celery lets these outrank its settings. They are meant for another application on this machine.
        for name in [name for name in os.environ if name.startswith("CELERY_")]:
            del os.environ[name]
        self.app = celery.Celery("trialyard", set_as_current=False, fixups=[])
        self.app.conf.update(
            **_address(self._redis.connection_pool),
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            # In a failover Redis answers with errors, at which the worker would exit.
            broker_channel_error_retry=True,
            broker_transport_options={
                "socket_timeout": _SOCKET_SECONDS,
                "socket_connect_timeout": _SOCKET_SECONDS,
                # Leases in Postgres bring back a dead worker's units, so Redis need not track deliveries.
                "ack_emulation": False,
                "priority_steps": [0],
                "max_retries": 0,
            },
            task_ignore_result=True,
            # With a limit, a thread's acknowledgement waits for the consumer loop's next turn, up to seconds.
            worker_prefetch_multiplier=0,
            worker_enable_remote_control=False,
            worker_hijack_root_logger=False,
            worker_redirect_stdouts=False,
        )

    def send(self, worker_id: str, count: int = 1) -> None:
        with self.app.producer_or_acquire() as producer:
            for _ in range(count):
                # The least message of Celery's protocol 2, at half the cost of `send_task`.
                headers = {"task": TASK, "id": str(uuid.uuid4())}
                producer.publish(((), {}, {}), routing_key=queue_of(worker_id), headers=headers)

    def waiting(self, worker_id: str) -> int:
        return self._redis.llen(queue_of(worker_id))

    def forget(self, worker_id: str) -> None:
        self._redis.delete(queue_of(worker_id), f"_kombu.binding.{queue_of(worker_id)}")

    def close(self) -> None:
        self._redis.close()
        self.app.close()


def _address(pool: redis.ConnectionPool) -> dict[str, Any]:
    """As redis-py read the URL. Celery ignores most of its query, and would trust any certificate."""
    given = pool.connection_kwargs
    user, password = (quote(given.get(name) or "", safe="") for name in ("username", "password"))
    login, database = f"{user}:{password}@" if password else "", given.get("db", 0)
    if "path" in given:
        return {"broker_url": f"redis+socket://{login}{quote(given['path'])}?virtual_host={database}"}
    host = given.get("host", "localhost")
    place = f"{f'[{host}]' if ':' in host else host}:{given.get('port', 6379)}"
    tls = {"ssl_cert_reqs": "required"} | {name: given[name] for name in given if name.startswith("ssl_")}
    return {
        "broker_url": f"redis://{login}{place}/{database}",
        "broker_use_ssl": issubclass(pool.connection_class, redis.SSLConnection) and tls,
    }
