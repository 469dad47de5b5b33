"""Real PostgreSQL and Redis servers on loopback."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tercel.local import free_port
from tests.support.missing import lacks


def eventually(find, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return found


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running_postgres():
    """Yields a function that makes an empty database and returns its URL."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not found:
        lacks("PostgreSQL's server programs")
    programs, port, numbers = Path(found).resolve().parent, free_port(), itertools.count()
    with tempfile.TemporaryDirectory() as folder:
        owner = {"user": "nobody"} if os.geteuid() == 0 else {}  # PostgreSQL refuses root.
        if owner:
            shutil.chown(folder, "nobody")

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL, **owner)

        def new_database():
            name, server = f"tercel{next(numbers)}", f"postgresql://tercel@127.0.0.1:{port}"
            with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return f"{server}/{name}"

        run("initdb", "--username=tercel", "--auth=trust", "--encoding=UTF8", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -c timezone=Asia/Tokyo"
        run("pg_ctl", "start", "--wait", "-o", options, "-l", f"{folder}/log")
        try:
            yield new_database
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@contextmanager
def running_redis():
    if not shutil.which("redis-server"):
        lacks("redis-server")
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: listens(port))
            yield f"redis://127.0.0.1:{port}/0"
        finally:
            server.terminate()
