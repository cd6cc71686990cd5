"""A real PostgreSQL on loopback, in a folder of its own, and a real PgBouncer in front of it."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from glob import glob
from importlib.util import find_spec
from pathlib import Path

PASSWORD = "not-a-real-password"
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def programs():
    """The folder with the server's programs, if they and the driver are installed."""
    found = shutil.which("pg_ctl") or max(glob("/usr/lib/postgresql/*/bin/pg_ctl"), default=None)
    return Path(found).resolve().parent if found and find_spec("psycopg") else None


class Postgres:
    def __init__(self, flushes=False):
        self.port = free_port()
        self._flushes = flushes  # A crash of the server's processes loses nothing either way.
        self._folder = Path(tempfile.mkdtemp(prefix="surefoot-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._call("initdb", "-U", "surefoot", "-A", "password", "--pwfile=password", "-E", "UTF8", "--locale=C", "-N")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = (
            f"-h 127.0.0.1 -p {self.port} -k '' -c max_connections=200 -c fsync={'on' if self._flushes else 'off'}"
        )
        self._call("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def stop(self):
        """As in a crash: with no checkpoint, and no word to its clients."""
        if (self._folder / "data" / "postmaster.pid").exists():
            self._call("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self):
        return f"postgresql://surefoot:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def emptied(self):
        """The URL of its database, with no store in it and nobody else connected."""
        self.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'surefoot';"
            "DROP SCHEMA IF EXISTS surefoot CASCADE"
        )
        return self.url()

    def execute(self, query):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(query)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def pooler(self, mode, size):
        """The URL of a PgBouncer in front of it, whose clients share `size` sessions."""
        port = free_port()
        (self._folder / "users").write_text(f'"surefoot" "{PASSWORD}"\n')
        (self._folder / "pooler.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = plain\nauth_file = users\npool_mode = {mode}\ndefault_pool_size = {size}\n"
            "log_connections = 0\nlog_disconnections = 0\n"
        )
        command = [PGBOUNCER, "pooler.ini"]
        with subprocess.Popen(command, cwd=self._folder, user=self._user, stderr=subprocess.PIPE, text=True) as pooler:
            try:
                assert any("process up" in line for line in pooler.stderr), "PgBouncer did not start"
                yield f"postgresql://surefoot:{PASSWORD}@127.0.0.1:{port}/postgres"
            finally:
                pooler.kill()

    def _call(self, program, *arguments):
        command = [programs() / program, "--pgdata=data", *arguments]
        ended = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr
