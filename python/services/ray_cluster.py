"""What `muster run --framework ray` runs beside the driver, with the driver's own Python.

    ray_cluster.py head CLIENT_PORT ARG...    `ray start --head ARG...`
    ray_cluster.py node HOST PORT ARG...      `ray start ARG...`, once the head listens
    ray_cluster.py wait NODES                 ends when that many nodes are alive

Muster bounds each wait by --join-timeout.
"""

from __future__ import annotations

import importlib.util
import os
import socket
import sys
import time

POLL_SECONDS = 0.1
ANSWER_SECONDS = 5


def ray_start(arguments: list[str]) -> None:
    from ray.scripts.scripts import main

    # Its usual messages are advice for someone who manages a cluster by hand.
    sys.argv = ["ray", "--logging-level=warning", "start", *arguments]
    main()


def head(client_port: str, *arguments: str) -> None:
    # Ray serves clients on a fixed port if it has gRPC, and refuses to be given another if it has not.
    client = [f"--ray-client-server-port={client_port}"] if importlib.util.find_spec("grpc") else []
    ray_start(["--head", *client, *arguments])


def node(host: str, port: str, *arguments: str) -> None:
    # `ray start` would give up on a head that is late.
    while True:
        try:
            socket.create_connection((host, int(port)), ANSWER_SECONDS).close()
            break
        except OSError:
            time.sleep(POLL_SECONDS)
    ray_start(list(arguments))


def wait(nodes: str) -> None:
    # ray.init would count as a job of the cluster's, and fail while the head's own node is still starting.
    from ray._raylet import GcsClient
    from ray.exceptions import RpcError

    while True:
        try:
            known = GcsClient(address=os.environ["RAY_ADDRESS"]).get_all_node_info(timeout=ANSWER_SECONDS)
            if sum(info.state == info.ALIVE for info in known.values()) >= int(nodes):
                return
        except (RpcError, ConnectionError):
            pass
        time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    if sys.argv[1] == "head":
        head(*sys.argv[2:])
    elif sys.argv[1] == "node":
        node(*sys.argv[2:])
    else:
        wait(*sys.argv[2:])
