"""Tells the replica what this process does about worlds. core/worlds/hook_report.cpp reads that."""

from __future__ import annotations

import json
import os
import signal
import socket
import struct
import sys
from types import FrameType
from typing import Any, Mapping

hook: Any = globals()["hook"]  # See load in muster_hook.py.

ANSWER_SECONDS = 2
MOST_FRAMES = 200


def with_length(data: bytes) -> bytes:
    return struct.pack("=I", len(data)) + data


def stack() -> list[dict[str, object]]:
    """The innermost frame comes first."""
    frames: list[dict[str, object]] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and len(frames) < MOST_FRAMES:
        frames.append({"file": frame.f_code.co_filename, "line": frame.f_lineno, "function": frame.f_code.co_name})
        frame = frame.f_back
    return frames


class Reporter:
    def __init__(self, finder: Any) -> None:
        self.finder = finder
        # The size of the world that this process is in, or was in last.
        self.world_size = 0
        # What ends each watch for training, which a world makes needless.
        self.training_watches: list[Any] = []
        self.known_replica = 0

    @property
    def variables(self) -> Mapping[str, str]:
        """As the process got them. A standby interpreter gets most of them only after its imports."""
        # A launcher that runs inside a program may have forked this process, which then has not been through the hook.
        if os.environ.get("MUSTER_LAUNCHER") in hook.RUNNING_STATES.values() and "LOCAL_RANK" in os.environ:
            self.finder.read_variables()
        return self.finder.variables

    @property
    def folder(self) -> str:
        return os.path.dirname(self.variables["MUSTER_CHANNEL"])

    def place_from_launcher(self) -> dict[str, Any] | None:
        words = self.variables.get("MUSTER_LAUNCHER", "").split(" ")
        if words[0] != "worker":
            return None
        return {"rank": int(words[1]), "size": int(words[2]), "host": words[3], "port": int(words[4])}

    def is_of_job(self) -> bool:
        """A launcher itself is not, and nor is anything below one that runs a side job."""
        return "MUSTER_LAUNCHER" not in self.variables or self.place_from_launcher() is not None

    def has_peers(self) -> bool:
        """A standby interpreter may not know yet, and then counts as having some."""
        place = self.place_from_launcher()
        if place is not None:
            return place["size"] > 1
        size = self.variables.get("MUSTER_WORLD_SIZE") or self.variables.get("MUSTER_NODE_COUNT")
        return self.is_of_job() and size != "1"

    def connect(self) -> socket.socket:
        replica = socket.socket(socket.AF_UNIX)
        replica.settimeout(ANSWER_SECONDS)
        try:
            replica.connect(self.variables["MUSTER_CHANNEL"])
        except OSError:
            replica.close()
            raise
        return replica

    def replicas_pid(self) -> int:
        if not self.known_replica:
            with self.connect() as replica:
                credentials = replica.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
            self.known_replica = struct.unpack("3i", credentials)[0]
        return self.known_replica

    def send(self, facts: dict[str, object]) -> None:
        """Waits for the answer, so that the replica knows before this process can fail or start a launcher."""
        rank = int(self.variables.get("MUSTER_RANK", "-1"))
        text = json.dumps({"pid": os.getpid(), **facts}, ensure_ascii=False).encode(errors="replace")
        with self.connect() as replica:
            replica.sendall(
                with_length(with_length(b"report") + struct.pack("=i", rank) + with_length(text)), socket.MSG_NOSIGNAL
            )
            replica.recv(1)

    def tell(self, kind: str, **facts: object) -> None:
        if self.is_of_job():
            self.send({"kind": kind, "given": self.place_from_launcher(), "stack": stack(), **facts})

    def keep_status_if_piped(self) -> dict[str, object]:
        """Returns the facts for the replica."""
        if os.getppid() == self.replicas_pid() or not hook.load("muster_pipes").keep_status_if_piped(self.folder):
            return {}
        # A script's shell has what it starts with & ignore SIGINT.
        is_in_background = signal.getsignal(signal.SIGINT) == signal.SIG_IGN
        return {
            "is_piped": True,
            "may_be_killed": is_in_background or self.is_spawned(),
            "milliseconds_left": hook.load("muster_pipes").milliseconds_left(),
        }

    @staticmethod
    def is_spawned() -> bool:
        multiprocessing = sys.modules.get("multiprocessing")
        return multiprocessing is not None and multiprocessing.parent_process() is not None

    def tell_of_framework(self) -> None:
        """A rank may fail before it joins, and the others would then wait for it in vain."""
        if "MUSTER_LAUNCHER" in self.variables or not self.has_peers() or os.getppid() == self.replicas_pid():
            return
        if not hook.load("muster_processes").is_below_python(self.replicas_pid()):
            self.send({"kind": "imports", "may_join": True, **self.keep_status_if_piped()})

    def tell_of_launcher(self) -> None:
        self.send({"kind": "launches", **self.keep_status_if_piped()})
