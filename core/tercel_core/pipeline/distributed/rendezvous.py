"""Where the ranks of several nodes find each other: a store that node 0 keeps for one attempt."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from tercel_core.context import Rendezvous, RunContext
from tercel_core.engine.process_group import TIMEOUT
from tercel_core.errors import InvalidInput


@contextmanager
def hosting(data: str, context: RunContext) -> Iterator[Rendezvous]:
    if context.nodes is None:
        raise InvalidInput(
            "invalid_spec", "train.nodes: they are a service's workers. Post it to one."
        )
    # Our own socket, as torch's would listen on every interface.
    listener = socket.create_server((address_of(context.nodes.interface), 0))
    address, port = listener.getsockname()
    options = {"wait_for_workers": False, "master_listen_fd": listener.detach()}
    store = TCPStore(address, port, is_master=True, timeout=TIMEOUT, **options)  # type: ignore[arg-type]
    context.nodes.invite(rendezvous := Rendezvous(address, port, data))
    yield rendezvous
    del store


def address_of(interface: str) -> str:
    interfaces = psutil.net_if_addrs()
    for each in interfaces.get(interface, ()):
        if each.family == socket.AF_INET:
            return str(each.address)
    raise InvalidInput(
        "invalid_setting",
        f"TERCEL_NODE_INTERFACE: the worker has no IPv4 address on {interface!r}. Name one of "
        f"{', '.join(interfaces)}.",
    )
