"""Tells the replica, when it asks, how far this rank has come in its collectives.

The thread that answers sleeps in the kernel until then. The replica often asks for the pulse, which is only a sum. It
asks for what PyTorch's flight recorder knows only after a long silence or a failure.
"""

from __future__ import annotations

import _thread
import atexit
import contextlib
import json
import os
import socket
import struct
import sys
import threading
import time
import traceback
from types import ModuleType
from typing import Any

# Gloo, NCCL, and the NCCL backend that is the default from PyTorch 2.15 each have a recorder of their own.
DUMPS: list[tuple[str, dict[str, str]]] = [
    ("_dump_fr_trace_json", {}),
    ("_dump_nccl_trace_json", {}),
    ("_dump_fr_trace_json", {"backend": "nccl2"}),
]
RECORDER_SIZE = "2000"
PULSE = b"p"
SAME_SIZES_EVERYWHERE = ("all-reduce", "broadcast")


def turn_recorder_on(version: str) -> None:
    """It is off before PyTorch 2.11. Releases that know the newer variable warn of the older one."""
    release = tuple(map(int, version.split(".")[:2]))
    names = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")
    if release < (2, 11) and not any(name in os.environ for name in names):
        os.environ[names[release < (2, 8)]] = RECORDER_SIZE


def operation_of(entry: dict[str, Any]) -> str:
    """Makes "all-reduce" of "gloo:all_reduce"."""
    return entry["profiling_name"].partition(":")[2].strip("_").replace("_", "-")


def progress_of(name: str, entries: list[dict[str, Any]], sequence_number: int) -> dict[str, Any] | None:
    """The recorder keeps only its latest entries, so a group without any may be further than 0."""
    if not entries:
        return {"group": name, "entered": 0} if sequence_number == 0 else None
    progress = {"group": name, "entered": max(entry["collective_seq_id"] for entry in entries)}
    open_entries = [entry for entry in entries if not entry["retired"] and entry["state"] != "completed"]
    if not open_entries:
        return progress
    first = open_entries[0]
    operation = operation_of(first)
    earlier = entries[: entries.index(first)]
    return {
        **progress,
        "waits_in": first["collective_seq_id"],
        "operation": operation,
        "sizes": str(first["input_sizes"][0]) if operation in SAME_SIZES_EVERYWHERE else "",
        "precedent": any(
            operation_of(entry) == operation and entry["input_sizes"] == first["input_sizes"] for entry in earlier
        ),
        "ms": (time.time_ns() - first["time_created_ns"]) // 1_000_000,
        "timeout_ms": first.get("timeout_ms", 0),
    }


def sequence_number_of(group: Any) -> int:
    try:
        return group._get_sequence_number_for_group()
    except (AttributeError, RuntimeError):
        return -1


def read_counts(c10d: ModuleType) -> list[dict[str, Any]]:
    native = sys.modules["torch"]._C._distributed_c10d
    by_group: dict[str, list[dict[str, Any]]] = {}
    for dump, arguments in DUMPS:
        try:
            entries = json.loads(getattr(native, dump)(**arguments)).get("entries", [])
        except (AttributeError, TypeError, RuntimeError, ValueError):
            continue  # This release has no such recorder.
        for entry in entries:
            if not entry["is_p2p"]:
                by_group.setdefault(entry["process_group"][0], []).append(entry)
    groups = list(c10d._world.pg_names.items())
    counts = [progress_of(name, by_group.get(name, []), sequence_number_of(group)) for group, name in groups]
    return [progress for progress in counts if progress is not None]


def handled_exception() -> str:
    """The one for which the main thread is in an `except` or a `finally`. Python tells that from 3.10."""
    by_thread: Any = getattr(sys, "_current_exceptions", dict)()
    handled = by_thread.get(threading.main_thread().ident)
    error = handled[1] if isinstance(handled, tuple) else handled
    return "" if error is None else traceback.format_exception_only(type(error), error)[0].strip()


def answer_to(question: bytes, c10d: ModuleType) -> bytes:
    if question == PULSE:
        return struct.pack("=q", sum(max(sequence_number_of(group), 0) for group in list(c10d._world.pg_names)))
    return json.dumps({"groups": read_counts(c10d), "exception": handled_exception()}).encode()


def serve(folder: str, name: str, c10d: ModuleType) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.settimeout(None)
    # /proc/net/unix shows every user the path that is bound, and the folder's name may be a secret.
    descriptor = os.open(folder, os.O_PATH)
    try:
        listener.bind(f"/proc/self/fd/{descriptor}/{name}")
    finally:
        os.close(descriptor)
    listener.listen()
    # A thread that is inside PyTorch when Python shuts down would abort the process.
    may_read = _thread.allocate_lock()
    atexit.register(may_read.acquire, timeout=1)

    def answer_for_ever() -> None:
        with contextlib.suppress(OSError):
            while True:
                asker, _ = listener.accept()
                with asker, contextlib.suppress(Exception):
                    question = asker.recv(1)
                    with may_read:
                        asker.sendall(answer_to(question, c10d), socket.MSG_NOSIGNAL)

    # The program does not see such a thread in threading.enumerate(), and does not wait for it.
    _thread.start_new_thread(answer_for_ever, ())
