"""Reads CLUSTER_SPEC as users do. The primary listens on three ports, and the worker reports which it can reach."""

import json
import os
import socket
import time

PORTS = [2222, 3333, 8786]
spec = json.loads(os.environ["CLUSTER_SPEC"])
name, port = spec["cluster"]["workerpool0"][0].split(":")
assert [int(port), *spec["open_ports"]] == PORTS[:2]


def connect(host, port):
    try:
        return socket.create_connection((host, port), timeout=30)
    except OSError:
        return None


if spec["task"]["type"] == "workerpool0":
    servers = [socket.create_server(("", port)) for port in reversed(PORTS)]
    worker = servers[-1].accept()[0]
    assert connect(name, 3333), "a node reaches its own service"
    worker.sendall(socket.gethostbyname(socket.gethostname()).encode())
    worker.recv(1)
else:
    deadline = time.monotonic() + 60
    while not (primary := connect(name, 2222)):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    hosts = {"name": name, "address": primary.recv(100).decode()}
    result = {how: [port for port in PORTS if connect(host, port)] for how, host in hosts.items()}
    # An address in the emulator's own range that no node has.
    result["outside"] = os.strerror(socket.socket().connect_ex(("10.77.200.1", 2222)))
    print("RESULT", json.dumps(result), flush=True)
