"""Tells the replica of each world that this process joins: with which rank and size, and where."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import time
from types import ModuleType
from typing import Any
from urllib.parse import parse_qsl, urlparse

hook: Any = globals()["hook"]  # See load in muster_hook.py.

MISTAKEN_FOR_RANK = ("LOCAL_RANK", "SLURM_PROCID", "SLURM_LOCALID", "NODE_RANK")
SECONDS_FOR_STORE = 0.5
SECONDS_BETWEEN_KNOCKS = 0.001


def is_own_host(host: str) -> bool:
    """It goes by the name's look, since resolving it could take long."""
    if host in ("localhost", "::1", "::", "0.0.0.0") or host.startswith(("127.", "localhost.")):
        return True
    shorter, longer = sorted((f"{host.lower()}.", f"{socket.gethostname().lower()}."), key=len)
    return longer.startswith(shorter)


def company_of(reporter: Any, used: dict[str, Any]) -> str:
    if reporter.is_spawned():
        return "spawned"
    given = reporter.place_from_launcher()
    replica = reporter.replicas_pid()
    # Most joins are these two, and they are spared the look through /proc.
    is_plain_worker = os.getppid() == replica and str(used["size"]) == reporter.variables.get("MUSTER_WORLD_SIZE")
    if is_plain_worker or used == given:
        return "none"
    return "none" if hook.load("muster_processes").is_alone_in_worker(replica, given is not None) else "some"


def note_world(reporter: Any, size: int) -> None:
    reporter.world_size = size
    while size > 1 and reporter.training_watches:
        reporter.training_watches.pop()()


def tell_of_join(reporter: Any, used: dict[str, Any], **facts: object) -> None:
    note_world(reporter, used["size"])
    if not reporter.is_of_job():
        return
    has_address = "port" in used or "file" in used
    reporter.tell(
        "joins",
        used=used,
        is_own_host=is_own_host(used.get("host", "")),
        company=company_of(reporter, used) if has_address else "some",
        variables_with_rank=[name for name in MISTAKEN_FOR_RANK if os.environ.get(name) == str(used["rank"])],
        **facts,
        **({} if reporter.place_from_launcher() else reporter.keep_status_if_piped()),
    )


def place_in(url: str, rank: int, size: int) -> dict[str, Any]:
    """As PyTorch reads env://, tcp://10.0.0.1:29500?rank=1&world_size=2 or file:///shared/store."""
    parts = urlparse(url)
    query = dict(parse_qsl(parts.query))
    if rank < 0:
        rank = int(query.get("rank") or os.environ["RANK"])
    if size < 0:
        size = int(query.get("world_size") or os.environ["WORLD_SIZE"])
    place: dict[str, Any] = {"rank": int(rank), "size": int(size)}
    if parts.scheme == "env":
        place.update(host=os.environ["MASTER_ADDR"], port=int(os.environ["MASTER_PORT"]))
    elif parts.scheme == "tcp":
        place.update(host=parts.hostname or "", port=parts.port)
    elif parts.scheme == "file":
        place.update(file=os.path.abspath(parts.path))
    return place


def supply_withheld_rank(reporter: Any) -> None:
    """A script that runs once for its launcher's sake has no RANK on one node, until a step shows that it wants one."""
    if reporter.variables.get("MUSTER_NODE_COUNT") == "1" and "MUSTER_RANK" not in reporter.variables:
        os.environ.setdefault("RANK", "0")
        os.environ.setdefault("WORLD_SIZE", "1")


def await_store() -> None:
    """PyTorch sleeps for most of a second if rank 0 does not listen yet, and standby interpreters all come at once."""
    # A name that is text would first import a codec.
    store: Any = (os.environb[b"MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    deadline = time.monotonic() + SECONDS_FOR_STORE
    while time.monotonic() < deadline:
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection(store, SECONDS_FOR_STORE):
            return
        time.sleep(SECONDS_BETWEEN_KNOCKS)


class TorchWatch:
    """init_process_group calls `rendezvous` before it waits for the others, and `_update_default_pg` afterwards.

    Neither stays on the stack, and nothing is touched that runs during the training.
    """

    def __init__(self, c10d: ModuleType, reporter: Any) -> None:
        self.c10d = c10d
        self.reporter = reporter
        self.counts = hook.load("muster_counts")
        self.counts_served_in = 0  # A pid, since a fork has no thread of its parent's.
        self.has_told = False

    def joining(self, url: str, rank: int = -1, world_size: int = -1, timeout: Any = None, **_: object) -> None:
        if url == "env://" and rank < 0 and world_size < 0:
            supply_withheld_rank(self.reporter)
        used = place_in(url, rank, world_size)
        self.has_told = True
        seconds = int(timeout.total_seconds()) if timeout else 0
        tell_of_join(self.reporter, used, reads_size=url == "env://" and world_size < 0, timeout_seconds=seconds)
        if "muster_standby" in sys.modules and url == "env://" and used["rank"] > 0:
            await_store()

    def updated(self, group: Any) -> None:
        has_told, self.has_told = self.has_told, False
        if group is None:
            self.reporter.tell("leaves")
            return
        if self.counts_served_in != os.getpid():
            self.counts_served_in = os.getpid()
            self.counts.serve(self.reporter.folder, f"counts-{os.getpid()}-{group.rank()}", self.c10d)
        if has_told:
            self.reporter.tell("has_joined")
        else:
            # With MPI or a store of the program's own, there has been no rendezvous.
            tell_of_join(self.reporter, {"rank": group.rank(), "size": group.size()})


def watch_torch(c10d: ModuleType, reporter: Any) -> None:
    watch = TorchWatch(c10d, reporter)
    hook.call_before(c10d, "rendezvous", watch.joining)
    hook.call_before(c10d, "_update_default_pg", watch.updated)
    watch.counts.turn_recorder_on(sys.modules["torch.version"].__version__)
    reporter.tell_of_framework()


def watch_jax(distributed: ModuleType, reporter: Any) -> None:
    def joining(
        coordinator_address: str | None = None,
        num_processes: int | None = None,
        process_id: int | None = None,
        *_: object,
        **__: object,
    ) -> None:
        # What JAX finds by itself is what Muster has set, and that is right.
        if coordinator_address is not None and num_processes is not None and process_id is not None:
            tell_of_join(reporter, place_in(f"tcp://{coordinator_address}", process_id, num_processes))

    hook.call_before(distributed, "initialize", joining)
