"""Runs what docker-compose.yml lists as plain processes, for machines with no Docker engine.

Commands, settings and health checks are the file's own. Only addresses, ports and volumes are
mapped, to loopback and to a scratch folder.
"""

import json
import os
import random
import re
import secrets
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from testkit.programs import REPOSITORY, program, search_path, unprivileged

NEEDED = ("docker-compose", "weed", "postgres", "redis-server", "wget")
SECRETS = ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "STORAGE_SECRET")
PORTS = (5432, 6379, 8000, 8080, 8333, 8888, 9333)
GRPC_OFFSET = 10_000
ENTRYPOINTS = {"storage": ["weed"]}
HEALTHY_SECONDS = 120


def configuration(variables: dict[str, str], *options: str) -> subprocess.CompletedProcess:
    command = [program("docker-compose"), "--env-file", os.devnull, *options, "config"]
    return subprocess.run(
        [*command, "--format", "json"],
        cwd=REPOSITORY,
        env=variables,
        capture_output=True,
        text=True,
    )


class Container:
    def __init__(
        self, name: str, listed: dict, folder: Path, data: Path, ports: dict, extra: dict
    ) -> None:
        self.name, self.listed, self._ports, self.log = name, listed, ports, folder / f"{name}.log"
        self.needs = listed.get("depends_on", ())
        self._mounts = {"/var/lib/tercel": folder / name, "/data": data}
        for volume in listed.get("volumes", []):
            is_bind = volume["type"] == "bind"
            self._mounts[volume["target"]] = Path(volume["source"]) if is_bind else folder / name
        (home := folder / name).mkdir()
        own = {key: self._mapped(value) for key, value in listed["environment"].items()}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TERCEL_", "AWS_"))}
        self.environment = {**inherited, "PATH": search_path(), **own, **extra}
        self._options = unprivileged(home) if name == "postgres" else {"cwd": home}
        self._command = ENTRYPOINTS.get(name, []) + [self._mapped(a) for a in listed["command"]]
        if name == "postgres":
            self._initialise_database()
            self._command += ["-k", str(home)]

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._options,
            )

    def run(self, *command: str, **options) -> subprocess.CompletedProcess:
        options = {"capture_output": True, "text": True, **self._options, **options}
        return subprocess.run(command, env=self.environment, **options)

    def wait_until_ready(self) -> None:
        if self.listed["restart"] == "no":
            assert self.process.wait(HEALTHY_SECONDS) == 0, self.log.read_text()
            return
        deadline = time.monotonic() + HEALTHY_SECONDS
        while self.run(*map(self._mapped, self.listed["healthcheck"]["test"][1:])).returncode:
            assert time.monotonic() < deadline, f"{self.name}: {self.log.read_text()[-3000:]}"
            time.sleep(0.5)

    def stop(self) -> None:
        quickest = {"postgres": signal.SIGQUIT, "storage": signal.SIGKILL}
        self.process.send_signal(quickest.get(self.name, signal.SIGTERM))
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(40)
        self.process.kill()
        self.process.wait()

    def _mapped(self, text: str) -> str:
        text = re.sub(r"(?<=[/@])(postgres|redis|storage)(?=:[0-9])|0\.0\.0\.0", "127.0.0.1", text)
        text = re.sub(r"\b[0-9]{4}\b", lambda port: self._ports.get(port[0], port[0]), text)
        option, equals, path = text.rpartition("=")
        return f"{option}{equals}{self._mounts.get(path, path)}"

    def _initialise_database(self) -> None:
        """What the image's entry point does with its variables."""
        user, name, password = (
            self.environment[f"POSTGRES_{n}"] for n in ("USER", "DB", "PASSWORD")
        )
        self.run("initdb", "-U", user, "-E", "UTF8", "--no-sync", "--auth=scram-sha-256",
                 "--pwfile=" + self._password_file(password), check=True)  # fmt: skip
        self.run("postgres", "--single", "postgres", input=f"CREATE DATABASE {name}", check=True)

    def _password_file(self, password: str) -> str:
        (path := self.log.with_suffix(".password")).write_text(password)
        return str(path)


class Composition:
    def __init__(self, folder: Path, data: Path, workers: int, settings: dict[str, str]) -> None:
        folder.chmod(0o755)
        self.secrets = {name: secrets.token_hex(16) for name in SECRETS}
        listed = configuration({**self.secrets, "TERCEL_DATA": str(data)})
        assert listed.returncode == 0, listed.stderr
        services = json.loads(listed.stdout)["services"]
        ports = dict(zip(map(str, PORTS), _free_ports(len(PORTS)), strict=True))
        extra = {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "127.0.0.1", **settings}
        worker = services.pop("worker")
        services |= {f"worker-{number}": worker for number in range(1, workers + 1)}
        self.containers = {
            n: Container(n, s, folder, data, ports, extra) for n, s in services.items()
        }
        self.url = f"http://127.0.0.1:{ports['8000']}"
        # While this is held, nothing is restarted.
        self.restarts = threading.Lock()

    @contextmanager
    def running(self) -> Iterator["Composition"]:
        waiting, ending = dict(self.containers), threading.Event()
        with ExitStack() as stack:
            while waiting:
                free = [c for c in waiting.values() if waiting.keys().isdisjoint(c.needs)]
                for container in free:
                    container.start()
                    stack.callback(container.stop)
                for container in free:
                    waiting.pop(container.name).wait_until_ready()
            restarter = threading.Thread(target=self._restart_the_dead, args=[ending])
            restarter.start()
            stack.callback(restarter.join)
            stack.callback(ending.set)
            yield self

    def _restart_the_dead(self, ending: threading.Event) -> None:
        while not ending.wait(0.3):
            with self.restarts:
                for container in self.containers.values():
                    if container.listed["restart"] != "no" and container.process.poll() is not None:
                        container.start()


def _free_ports(count: int) -> list[str]:
    """SeaweedFS also takes a gRPC port above each. Both lie below the kernel's ephemeral ports."""
    found = []
    for port in random.SystemRandom().sample(range(11_000, 20_000), 1000):
        with suppress(OSError):
            for wanted in (port, port + GRPC_OFFSET):
                socket.create_server(("127.0.0.1", wanted)).close()
            found.append(str(port))
        if len(found) == count:
            break
    return found
