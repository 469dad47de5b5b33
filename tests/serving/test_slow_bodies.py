"""The API in this process, on uvicorn, with a short limit on slow bodies."""

import asyncio
import json
import select
import socket
import threading
from http.client import HTTPResponse

import pytest
import uvicorn

from tercel_api import bodies
from tercel_api.app import create_app
from tercel_core.state.migrate import migrate
from tercel_core.state.service import Service
from tercel_core.state.settings import Settings


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def address(home):
    service = Service.connect(Settings(home=home, body_timeout_seconds=0.3))
    migrate(service.database)
    server = uvicorn.Server(uvicorn.Config(create_app(service), log_config=None, loop="asyncio"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        yield listener.getsockname()
        server.should_exit = True
        thread.join()


@pytest.mark.parametrize("trickles", [False, True])
@pytest.mark.parametrize(
    ("path", "kind"),
    [("/jobs", "application/json"), ("/datasets", "application/zip"), ("/models/import", "")],
)
def test_a_slow_body_is_refused_and_its_connection_closed(address, home, path, kind, trickles):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\n"
    with socket.create_connection(address, timeout=60) as connection:
        connection.sendall(f"{head}Content-Length: 9999\r\n\r\n ".encode())
        while trickles and not select.select([connection], [], [], 0.07)[0]:
            connection.sendall(b" ")
        (answer := HTTPResponse(connection)).begin()
        assert (answer.status, json.load(answer)["code"]) == (408, "body_timeout")
        assert answer.will_close
    assert list(home.glob("store/incoming/*")) == []


def test_neither_a_busy_server_nor_the_wait_after_a_body_counts():
    messages = [{"body": b"a", "more_body": True}, {"body": b"b"}, {"type": "http.disconnect"}]

    async def receive():
        if len(messages) == 1:
            await asyncio.sleep(0.3)
        return messages.pop(0)

    async def read():
        timed = bodies.timed(receive, 0.2)
        await timed()
        await asyncio.sleep(0.3)
        return await timed(), await timed()

    assert asyncio.run(read()) == ({"body": b"b"}, {"type": "http.disconnect"})
