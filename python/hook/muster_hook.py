"""What the start-up hook does once it has noticed a launcher, or the import of PyTorch or `muster`."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import runpy
import socket
import struct
import sys
import time
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, Callable

FOLDER = os.path.dirname(__file__)
MUSTER = os.path.join(FOLDER, "../../../bin/muster")
CLUSTER_VARIABLES = ("PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_NPROC_PER_NODE")
ANSWER_SECONDS = 2
SECONDS_FOR_STORE = 0.5
SECONDS_BETWEEN_KNOCKS = 0.001

# Gives the channel and the rank, which a standby interpreter learns only after its imports. The rank is None under a
# launcher, whose worlds the replica knows already.
Place = Callable[[], "tuple[str, str | None]"]


def handle_launcher() -> None:
    """Hands this process over to `muster launcher`, from which it comes back with MUSTER_LAUNCHER set."""
    state = os.environ.get("MUSTER_LAUNCHER")
    if state is None:
        with open("/proc/self/cmdline", "rb") as file:
            arguments = [os.fsdecode(word) for word in file.read().split(b"\0")[1:-1]]
        os.execv(MUSTER, [MUSTER, "launcher", "--", sys.executable, *arguments])
    elif state == "none":
        # It is some other command of that name, such as `accelerate config`, and may yet start a launcher.
        del os.environ["MUSTER_LAUNCHER"]
    elif state == "settled":
        os.environ["MUSTER_LAUNCHER"] = "running"
    else:
        # It is a side job of another launcher's worker, and must not take that launcher's cluster for its own.
        for name in CLUSTER_VARIABLES:
            os.environ.pop(name, None)


def is_bare_folder(spec: ModuleSpec) -> bool:
    """Python takes any folder for a package, such as a checkout of Muster."""
    folders = spec.submodule_search_locations or []
    return not spec.has_location and not any(name.endswith(".py") for folder in folders for name in os.listdir(folder))


def find_our_package(asker: object) -> ModuleSpec | None:
    """Any package of that name that the program has comes first."""
    finders: list[Any] = list(sys.meta_path)
    for finder in finders[finders.index(asker) + 1 :]:
        spec: ModuleSpec | None = finder.find_spec("muster", None) if hasattr(finder, "find_spec") else None
        if spec is not None and not is_bare_folder(spec):
            return spec
    return PathFinder.find_spec("muster", [os.path.join(os.path.dirname(FOLDER), "packages")])


def with_length(data: bytes) -> bytes:
    return struct.pack("=I", len(data)) + data


def tell_replica(place: Place, kind: str, text: str) -> None:
    """Waits for the answer, so that the replica knows of the world before this process can start a launcher."""
    channel, rank = place()
    if rank is None:
        return
    request = with_length(kind.encode()) + struct.pack("=i", int(rank)) + with_length(text.encode())
    with socket.socket(socket.AF_UNIX) as replica:
        replica.settimeout(ANSWER_SECONDS)
        replica.connect(channel)
        replica.sendall(with_length(request))
        replica.recv(1)


def await_store() -> None:
    """PyTorch sleeps for most of a second if rank 0 does not listen yet, and standby interpreters all come at once."""
    # A name that is text would first import a codec.
    store: Any = (os.environb[b"MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    deadline = time.monotonic() + SECONDS_FOR_STORE
    while time.monotonic() < deadline:
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection(store, SECONDS_FOR_STORE):
            return
        time.sleep(SECONDS_BETWEEN_KNOCKS)


def call_before(module: ModuleType, name: str, report: Callable[..., None]) -> None:
    original = getattr(module, name, None)
    if original is None:
        return

    def reporting(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Exception):
            report(*args)
        return original(*args, **kwargs)

    setattr(module, name, reporting)


def find_and_watch(name: str, place: Place) -> ModuleSpec | None:
    """Finds the module of init_process_group, and has it tell the replica of each world that this process joins.

    That function calls `rendezvous` before it waits for the others, and `_update_default_pg` when they have come.
    Neither stays on the stack, and nothing is touched that runs during the training.
    """
    spec = importlib.util.find_spec(name)
    # Any other kind of loader may be shared with other modules.
    if spec is None or type(spec.loader) is not SourceFileLoader:
        return spec
    execute = spec.loader.exec_module

    def joining(url: str, rank: int = -1, size: int = -1) -> None:
        if size < 0:
            size = int(os.environ.get("WORLD_SIZE", "0"))
        tell_replica(place, "joining", f"{os.getpid()} {size}")
        if rank < 0:
            rank = int(os.environ["RANK"])
        if "muster_standby" in sys.modules and url == "env://" and rank > 0:
            await_store()

    serve_counts = runpy.run_path(os.path.join(FOLDER, "muster_counts.py"))["serve"]
    served_in: set[int] = set()

    def joined(module: ModuleType, group: Any) -> None:
        if group is None:
            return
        if os.getpid() not in served_in:
            served_in.add(os.getpid())
            path = f"{os.path.dirname(place()[0])}/counts-{os.getpid()}-{group.rank()}"
            serve_counts(path, module)
        tell_replica(place, "joined", f"{group.rank()} {group.size()}")

    def execute_and_watch(module: ModuleType) -> None:
        execute(module)
        call_before(module, "rendezvous", joining)
        call_before(module, "_update_default_pg", lambda group: joined(module, group))

    spec.loader.exec_module = execute_and_watch  # type: ignore[method-assign]
    return spec
