"""Celery goes to the Redis that the rest of the service does, and as carefully."""

import os
import ssl
from contextlib import closing

import pytest
import redis

from workers.wakeups import Wakeups


def celerys_connection(url, monkeypatch):
    """The one that it would open. Nothing is connected to."""
    monkeypatch.setattr(redis.Redis, "ping", lambda self: True)
    monkeypatch.setattr(redis.Connection, "connect", lambda self: pytest.fail("it connected"))
    with closing(Wakeups(url)) as wakeups, wakeups.app.connection_for_write() as connection:
        return connection.channel().pool.make_connection()


@pytest.mark.parametrize(
    "url",
    [
        "redis://127.0.0.1:7000/3",
        "redis://:p%40s%2Fs@[::1]",
        "redis://127.0.0.1:7000?db=2&username=team&password=secret",
        "rediss://team:secret@127.0.0.1:7000/1",
        "rediss://127.0.0.1:7000?ssl_cert_reqs=none&ssl_ca_certs=/etc/ours.pem",
        "unix:///run/my%20redis.sock?db=4&password=secret",
    ],
)
def test_a_url_means_to_celery_what_it_means_to_redis_py(url, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://")
    ours, theirs = celerys_connection(url, monkeypatch), redis.ConnectionPool.from_url(url).make_connection()
    names = ("host", "port", "path", "db", "username", "password", "cert_reqs", "ca_certs", "check_hostname")
    assert [getattr(ours, name, None) for name in names] == [getattr(theirs, name, None) for name in names]
    assert (getattr(ours, "cert_reqs", None) == ssl.CERT_REQUIRED) == url.startswith("rediss://team")
    assert "CELERY_BROKER_URL" not in os.environ
