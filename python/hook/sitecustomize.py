"""Muster's start-up hook. Python imports it before any script, since Muster puts its folder first on PYTHONPATH.

It hands a launcher over to `muster launcher`, and tells the replica when this process joins a world. It runs in every
Python that a job starts, so it imports only what Python has loaded already. Annotations are quoted for that reason.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

FOLDER = os.path.dirname(__file__)
# The scripts and modules that may be launchers. frameworks/launchers/programs.cpp decides whether they are.
LAUNCHERS = (
    "accelerate accelerate-launch accelerate.commands.accelerate_cli accelerate.commands.launch "
    "deepspeed deepspeed.launcher.runner ds "
    "torchrun torch.distributed.launch torch.distributed.run "
    "tune torchtune._cli.tune"
)
WORLD_MODULE = "torch.distributed.distributed_c10d"


def command_line() -> "list[str]":
    with open("/proc/self/cmdline", "rb") as file:
        return [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]


def program_name() -> str:
    """The script's file name or the module's name. For -m, sys.argv does not have that yet."""
    if sys.argv[0] != "-m":
        return os.path.basename(sys.argv[0])
    word = command_line()[-len(sys.argv)]
    return word.partition("m")[2] if word.startswith("-") else word


def handle_launcher() -> None:
    state = os.environ.get("MUSTER_LAUNCHER")
    if state is None:
        # This process comes back here, with one of the next two states.
        muster = os.path.join(FOLDER, "../../../bin/muster")
        os.execv(muster, [muster, "launcher", "--", sys.executable, *command_line()[1:]])
    elif state == "none":
        # It is some other command of that name, such as `accelerate config`, and may yet start a launcher.
        del os.environ["MUSTER_LAUNCHER"]
    elif state == "settled":
        os.environ["MUSTER_LAUNCHER"] = "running"
    else:
        # It is a side job of another launcher's worker, and must not take that launcher's cluster for its own.
        for name in ("PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_NPROC_PER_NODE"):
            os.environ.pop(name, None)


class WorldReporter:
    """An import finder that waits for PyTorch, and has it tell the replica of each world that this process joins."""

    def __init__(self) -> None:
        # The program may change its variables later.
        self.channel = os.environ["MUSTER_CHANNEL"]
        self.rank = int(os.environ.get("MUSTER_RANK", "-1"))
        self.has_found = False

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name != WORLD_MODULE or self.has_found:
            return None
        self.has_found = True
        from importlib.machinery import SourceFileLoader
        from importlib.util import find_spec

        spec = find_spec(name)
        # Any other loader may be shared with other modules.
        if spec is not None and type(spec.loader) is SourceFileLoader:
            execute = spec.loader.exec_module

            def execute_and_watch(module: "ModuleType") -> None:
                execute(module)
                self.watch(module, "rendezvous", lambda *_: "")
                self.watch(module, "_update_default_pg", lambda group: f"{group.rank()} {group.size()}")

            spec.loader.exec_module = execute_and_watch  # type: ignore[method-assign]
        return spec

    def watch(self, module: "ModuleType", name: str, describe: "Any") -> None:
        """init_process_group calls the first of the two functions before it waits for the others, and the second after."""
        original = getattr(module, name, None)
        if original is None:
            return

        def reporting(*args: "Any", **kwargs: "Any") -> "Any":
            # It fails, among other things, for the None with which a world is destroyed.
            try:  # noqa: SIM105
                self.report(f"{os.getpid()} {describe(*args)}")
            except Exception:
                pass
            return original(*args, **kwargs)

        setattr(module, name, reporting)

    def report(self, text: str) -> None:
        """Sends a channel::Request of the kind `world`, and waits for the answer so that it is in before any launcher."""
        import socket
        import struct

        world = 4
        request = struct.pack("=BiI", world, self.rank, len(text)) + text.encode()
        with socket.socket(socket.AF_UNIX) as channel:
            channel.settimeout(2)
            channel.connect(self.channel)
            channel.sendall(struct.pack("=I", len(request)) + request)
            channel.recv(1)


def install() -> None:
    if "MUSTER_CHANNEL" not in os.environ:
        return
    if program_name() in LAUNCHERS.split():
        handle_launcher()
    elif "MUSTER_LAUNCHER" not in os.environ:
        sys.meta_path.insert(0, WorldReporter())


def run_displaced_hook() -> None:
    """Python runs only the first sitecustomize on its path. The next one's errors are Python's to report."""
    sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
    ours = sys.modules.pop(__name__)
    try:
        import sitecustomize  # noqa: F401
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


# The program must run whatever goes wrong here. The replica still finds a launcher that was missed.
try:  # noqa: SIM105
    install()
except Exception:
    pass
run_displaced_hook()
