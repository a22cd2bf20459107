"""What the start-up hook does once it has noticed a launcher, or the import of a framework or `muster`.

The hook's files are run and not imported, so that the program finds no trace of them in sys.modules.

MUSTER_LAUNCHER tells a process where it stands:

    (not set)                    No launcher is above it.
    none                         It has a launcher's name, and `muster launcher` has found that it is none.
    settled, set aside           It is the job's launcher, or a side job's, and is about to start.
    running, aside               It is that launcher, or is below it.
    worker RANK SIZE HOST PORT   It is one of the workers of the job's launcher, or is below one.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import runpy
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any, Callable

FOLDER = os.path.dirname(__file__)
MUSTER = os.path.join(FOLDER, "../../../bin/muster")
CLUSTER_VARIABLES = ("PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_NPROC_PER_NODE")
# What MUSTER_LAUNCHER becomes when the launcher that `muster launcher` has settled starts.
RUNNING_STATES = {"settled": "running", "set aside": "aside"}

# By a module of one of sitecustomize.py's FRAMEWORKS: the file and the function that get it once it has been imported.
HANDLERS = {
    "accelerate.state": ("muster_libraries", "load_onto_numbered_cpu"),
    "jax._src.api": ("muster_training", "watch_jax"),
    "jax._src.distributed": ("muster_worlds", "watch_jax"),
    "keras.src.optimizers.base_optimizer": ("muster_training", "watch_keras"),
    "lightning.fabric.connector": ("muster_libraries", "watch_lightning"),
    "lightning.pytorch.trainer.connectors.accelerator_connector": ("muster_libraries", "watch_lightning"),
    "lightning_fabric.connector": ("muster_libraries", "watch_lightning"),
    "mpi4py.MPI": ("muster_training", "look_at_mpi"),
    "pytorch_lightning.trainer.connectors.accelerator_connector": ("muster_libraries", "watch_lightning"),
    "tf_keras.src.optimizers.optimizer": ("muster_training", "watch_keras"),
    "torch.autograd": ("muster_training", "watch_autograd"),
    "torch.distributed.distributed_c10d": ("muster_worlds", "watch_torch"),
    "torch.distributed.launcher.api": ("muster_elastic", "watch_agent"),
    "torch.optim.optimizer": ("muster_training", "watch_optimizers"),
}


@functools.lru_cache(maxsize=None)
def load(file: str) -> Any:
    """In the file, `hook` stands for this one."""
    shared = {"hook": SimpleNamespace(**globals())}
    return SimpleNamespace(**runpy.run_path(os.path.join(FOLDER, f"{file}.py"), shared))


def handle_launcher(finder: Any) -> None:
    """Hands this process over to `muster launcher`, from which it comes back with MUSTER_LAUNCHER set."""
    state = os.environ.get("MUSTER_LAUNCHER")
    if state is None:
        with open("/proc/self/cmdline", "rb") as file:
            arguments = [os.fsdecode(word) for word in file.read().split(b"\0")[1:-1]]
        os.execv(MUSTER, [MUSTER, "launcher", "--", sys.executable, *arguments])
    elif state == "none":
        # It is some other command of that name, such as `accelerate config` or the user's own `tune`.
        del os.environ["MUSTER_LAUNCHER"]
        finder.read_variables()
        sys.meta_path.insert(0, finder)
    elif state in RUNNING_STATES:
        os.environ["MUSTER_LAUNCHER"] = RUNNING_STATES[state]
        if state == "settled":
            load("muster_reporter").Reporter(finder).tell_of_launcher()
    else:
        handle_inner_launcher(state)


def handle_inner_launcher(outer_state: str) -> None:
    """It must not take the outer launcher's cluster for its own."""
    for name in CLUSTER_VARIABLES:
        os.environ.pop(name, None)
    if outer_state != "running":
        os.environ["MUSTER_LAUNCHER"] = "aside"
    elif os.environ.get("ACCELERATE_USE_CPU") == "True":
        # This torchrun stands in for mpirun, which would have given each rank cores of its own. Without that,
        # accelerate's setting pins every rank to the first core.
        os.environ.pop("KMP_AFFINITY", None)


def take_over_shield() -> None:
    load("muster_shield").take_over()


def stop_at_breakpoint(frame: FrameType, channel: str, header: object) -> bool:
    load("muster_debugger").stop_at(frame, channel, header)
    return True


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


def call_before(owner: object, name: str, report: Callable[..., object]) -> None:
    """Has `report` get the arguments of each call of that function, if this release of the library has it."""
    original = getattr(owner, name, None)
    if original is None:
        return

    @functools.wraps(original)
    def reporting(*args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Exception):
            report(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, reporting)


class ImportWatcher:
    def __init__(self, finder: Any) -> None:
        self.reporter = load("muster_reporter").Reporter(finder)
        self.is_finding = False

    def find(self, name: str) -> ModuleSpec | None:
        """Has the other finders find the module, and arranges for its handler to get it."""
        if name not in HANDLERS or self.is_finding or name in sys.modules:
            return None
        self.is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        except (ImportError, ValueError):
            return None
        finally:
            self.is_finding = False
        # Any other kind of loader may be shared with other modules.
        if spec is None or type(spec.loader) not in (SourceFileLoader, ExtensionFileLoader):
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_watch(module: ModuleType) -> None:
            execute(module)
            file, function = HANDLERS[name]
            with contextlib.suppress(Exception):
                getattr(load(file), function)(module, self.reporter)

        loader.exec_module = execute_and_watch
        return spec
