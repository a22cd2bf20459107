"""Muster's start-up hook. Python imports it before any script, since Muster puts its folder first on PYTHONPATH.

It runs in every Python that a job starts, and often has to be compiled afresh, since an image is read-only. So it only
notices a launcher, the import of a framework or `muster`, --standby or breakpoint(), and leaves the rest to the
other modules here.
"""

import os
import sys

FOLDER = os.path.dirname(__file__)
# The scripts and modules that may be launchers. frameworks/launchers/programs.cpp decides whether they are.
LAUNCHERS = """accelerate accelerate-launch accelerate.commands.accelerate_cli accelerate.commands.launch
    deepspeed deepspeed.launcher.runner ds fabric torchrun torch.distributed.launch torch.distributed.run
    tune torchtune._cli.tune"""
FRAMEWORKS = "accelerate jax keras lightning lightning_fabric mpi4py pytorch_lightning tf_keras torch"


def call(function: str, *args: object) -> object:
    """The program must run whatever goes wrong here. The replica still finds a launcher that was missed."""
    try:
        import runpy

        return runpy.run_path(FOLDER + "/muster_hook.py")[function](*args)
    except Exception:
        return None


class Finder:
    """An import finder. It keeps its own copy of the variables, which the program may change."""

    def __init__(self) -> None:
        self.frameworks = FRAMEWORKS.split()
        self.watcher = None
        self.read_variables()

    def read_variables(self) -> None:
        # A launcher's worker notes its place, since its own children may be given other ranks.
        if os.environ.get("MUSTER_LAUNCHER") == "running" and "LOCAL_RANK" in os.environ:
            place = (os.environ.get(name, "") for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"))
            os.environ["MUSTER_LAUNCHER"] = " ".join(("worker", *place))
        self.variables = os.environ.copy()

    def find_spec(self, name: str, *_: object) -> object:
        if name == "muster":
            return call("find_our_package", self)
        if name.partition(".")[0] not in self.frameworks:
            return None
        self.watcher = self.watcher or call("ImportWatcher", self)  # type: ignore[assignment]
        return self.watcher and self.watcher.find(name)


def stop_at_breakpoint(*args: object, **kwargs: object) -> None:
    """A debugger that the user has chosen is kept, and so is Python's own wherever the replica cannot be asked."""
    channel = finder.variables.get("MUSTER_CHANNEL")
    is_ours = channel and not os.environ.get("PYTHONBREAKPOINT")
    if not is_ours or not call("stop_at_breakpoint", sys._getframe(1), channel, kwargs.get("header")):
        sys.__breakpointhook__(*args, **kwargs)


def program_name() -> str:
    if sys.argv[0] != "-m":
        return os.path.basename(sys.argv[0])
    # sys.argv does not have the module's name yet. It may share a word with options, as in -umNAME.
    with open("/proc/self/cmdline", "rb") as file:
        word = os.fsdecode(file.read().split(b"\0")[-len(sys.argv) - 1])
    return word.partition("m")[2] if word.startswith("-") else word


# The processes that the program starts must not inherit this.
standby_socket = os.environ.pop("MUSTER_STANDBY", None)
finder = Finder()
quick_exit = None
is_launcher = False
try:
    is_launcher = "MUSTER_CHANNEL" in os.environ and program_name() in LAUNCHERS.split()
    if is_launcher:
        call("handle_launcher", finder)
    elif "MUSTER_CHANNEL" in os.environ or standby_socket:
        sys.meta_path.insert(0, finder)  # type: ignore[arg-type]
        if not os.environ.get("PYTHONBREAKPOINT"):
            sys.breakpointhook = stop_at_breakpoint
    if "MUSTER_IMPORTS" in os.environ or standby_socket:
        import muster_imports
        import muster_quick_exit

        quick_exit = muster_quick_exit.QuickExit()
    if standby_socket:
        import muster_standby

        standby = muster_standby.Standby(int(standby_socket), os.environ.pop("MUSTER_STANDBY_IMPORTS", ""))
except Exception:
    if standby_socket:
        os._exit(1)

# Python runs only the first sitecustomize on its path, so we run the next. Its errors are Python's to report.
sys.path[:] = [entry for entry in sys.path if entry != FOLDER]
ours = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as error:
    if error.name != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, ours)
    if standby_socket:
        standby.wait_for_release()
        finder.read_variables()
    if not is_launcher and ("MUSTER_IGNORES_USER_SIGNALS" in os.environ or "MUSTER_STOP_SIGNAL" in os.environ):
        call("take_over_shield")
    if quick_exit and "MUSTER_IMPORTS" in os.environ:
        record = muster_imports.record()
        if record:
            quick_exit.allow(record)
    if standby_socket:
        standby.guard.watch_program()
