import os
import signal
import stat
import threading

import psutil
import psycopg
import pytest
import sqlalchemy
from redis import Redis as RedisClient

from trialyard.embedded import programs
from trialyard.embedded.errors import StackError
from trialyard.embedded.servers import Postgres


def ask(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchone()[0]


def test_postgres_is_durable_utf8_and_unprivileged(postgres, database_url):
    assert ask(database_url, "SHOW server_encoding") == "UTF8"
    assert ask(database_url, "SELECT upper('é')") == "É"
    assert ask(database_url, "SHOW fsync") == ask(database_url, "SHOW synchronous_commit") == "on"
    assert 0 not in psutil.Process(postgres.process.pid).uids()


def test_sqlalchemy_takes_the_same_url(database_url):
    engine = sqlalchemy.create_engine(database_url, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        name = connection.scalar(sqlalchemy.text("SELECT current_database()"))
    assert name == ask(database_url, "SELECT current_database()")


def test_servers_listen_only_on_a_socket_in_a_private_folder(postgres, redis):
    for server in (postgres, redis):
        process = psutil.Process(server.process.pid)
        assert process.net_connections("inet") == []
        (path,) = {each.laddr for each in process.net_connections("unix") if each.laddr}
        private = path[: path.index("/", path.rindex("/trialyard-") + 1)]
        assert stat.S_IMODE(os.lstat(private).st_mode) == 0o700
        assert os.lstat(private).st_uid == os.geteuid()


def test_a_server_outlives_the_thread_that_started_it(redis, redis_url):
    redis.stop()
    thread = threading.Thread(target=redis.start)
    thread.start()
    thread.join()
    with RedisClient.from_url(redis_url) as client:
        assert client.blpop(["nothing"], timeout=0.2) is None


def test_data_in_an_awkward_private_folder_survives_a_killed_server(tmp_path):
    private = tmp_path / "mine alone"
    private.mkdir(mode=0o700)
    folder = private / ("long, é " * 15) / "data"
    with Postgres(programs.ensure(), folder) as server:
        url = server.create_database("kept")
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE notes AS SELECT 'still here' AS note")
        server.process.stop(signal.SIGKILL)
        # As after a reboot, the number in the file now belongs to some other process.
        pid_file = folder / "cluster" / "postmaster.pid"
        pid_file.write_bytes(b"1\n" + pid_file.read_bytes().partition(b"\n")[2])
        sockets = (folder / "sockets").readlink()
    assert not sockets.exists()
    with Postgres(programs.ensure(), folder) as server:
        assert ask(server.create_database("kept"), "SELECT note FROM notes") == "still here"
    assert stat.S_IMODE(private.stat().st_mode) == 0o700


def test_data_of_another_major_version_is_refused_by_name(tmp_path):
    (tmp_path / "cluster").mkdir()
    (tmp_path / "cluster" / "PG_VERSION").write_text("17\n")
    with pytest.raises(StackError, match="made by Postgres 17"), Postgres(programs.ensure(), tmp_path):
        pass
