"""A real PostgreSQL server on loopback."""

import itertools
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tercel.local import free_port
from testkit.programs import program, unprivileged


@contextmanager
def running_postgres():
    """Yields a function that makes an empty database and returns its URL."""
    if not (found := program("initdb")):
        sys.exit("PostgreSQL's server programs are missing. `.ci/run` installs them.")
    programs, port, numbers = Path(found).resolve().parent, free_port(), itertools.count()
    with tempfile.TemporaryDirectory() as folder:
        owner = unprivileged(folder)

        def run(name, *arguments):
            command = [programs / name, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **owner)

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
