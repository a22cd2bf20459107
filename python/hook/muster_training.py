"""Tells the replica, once, if this process trains while it is in no world.

A job of one worker is not watched at all, and the watch for PyTorch is taken away when a world is joined.
"""

from __future__ import annotations

import contextlib
import sys
from types import ModuleType
from typing import Any, Callable

hook: Any = globals()["hook"]  # See load in muster_hook.py.

CURE_FOR_TORCH = "call init_process_group(), and wrap the model in DistributedDataParallel or FSDP"
CURE_FOR_LIGHTNING = "give Lightning's Trainer or Fabric num_nodes and devices, with a strategy such as 'ddp'"
CURE_FOR_HOROVOD = "pass --framework horovod, and use a Horovod that was built with MPI"
CURE_FOR_JAX = "pass --framework jax, and call jax.distributed.initialize() first"
CURE_FOR_KERAS = "pass --framework tensorflow, and build the model in a MultiWorkerMirroredStrategy's scope"
CURE_FOR_MPI = "pass --framework mpi, with an mpi4py that was built for Open MPI or MPICH"


def cure_for_torch() -> str:
    if "horovod" in sys.modules:
        return CURE_FOR_HOROVOD
    has_lightning = "lightning" in sys.modules or "lightning_fabric" in sys.modules
    return CURE_FOR_LIGHTNING if has_lightning else CURE_FOR_TORCH


class Alarm:
    """A callable that takes any arguments, and tells of its first call."""

    def __init__(self, reporter: Any, kind: str, cure: Callable[[], str]) -> None:
        self.reporter = reporter
        self.kind = kind
        self.cure = cure
        self.has_rung = False

    def __call__(self, *_: object, **__: object) -> None:
        if self.has_rung:
            return
        self.has_rung = True
        with contextlib.suppress(Exception):
            self.ring()

    def ring(self) -> None:
        if self.reporter.world_size > 1 or not self.reporter.has_peers():
            return
        # A world of one has sockets, which lead to nobody else.
        sockets = hook.load("muster_processes").tcp_sockets() if self.reporter.world_size == 0 else {}
        self.reporter.tell(self.kind, cure=self.cure(), **sockets)


def watch_optimizers(optimizer: ModuleType, reporter: Any) -> None:
    if not reporter.has_peers():
        return
    torch = sys.modules["torch"]
    alarm = Alarm(reporter, "trains", cure_for_torch)

    def before_step(*_: object) -> None:
        # torch.compile would trace into the alarm.
        if not is_compiling():
            alarm()

    def is_compiling() -> bool:
        return hasattr(getattr(torch, "compiler", None), "is_compiling") and torch.compiler.is_compiling()

    reporter.training_watches.append(optimizer.register_optimizer_step_pre_hook(before_step).remove)


def watch_autograd(autograd: Any, reporter: Any) -> None:
    """`backward` and `grad` both call this helper, which returns at once."""
    if not reporter.has_peers():
        return
    alarm = Alarm(reporter, "computes_gradients", cure_for_torch)
    original = autograd._tensor_or_tensors_to_tuple

    def end_watch() -> None:
        autograd._tensor_or_tensors_to_tuple = original

    def before_gradients(*_: object) -> None:
        end_watch()
        alarm()

    hook.call_before(autograd, "_tensor_or_tensors_to_tuple", before_gradients)
    reporter.training_watches.append(end_watch)


def watch_jax(api: ModuleType, reporter: Any) -> None:
    """JAX has no optimizer of its own, so a gradient stands for a step. `grad` calls this as it traces."""
    if reporter.has_peers():
        hook.call_before(api, "_check_scalar", Alarm(reporter, "trains", lambda: CURE_FOR_JAX))


def watch_keras(optimizers: Any, reporter: Any) -> None:
    """Every step calls this method, and only Keras's own code does, so AutoGraph leaves the wrapper alone."""
    if reporter.has_peers():
        base = getattr(optimizers, "BaseOptimizer", None) or optimizers._BaseOptimizer
        hook.call_before(base, "_clip_gradients", Alarm(reporter, "trains", lambda: CURE_FOR_KERAS))


def look_at_mpi(mpi: Any, reporter: Any) -> None:
    """Libraries import mpi4py merely to see whether there is a world, so only the program's own import counts."""
    frames = hook.load("muster_reporter").stack()
    importer = next(frame["file"] for frame in frames if not is_machinery(frame["file"]))
    is_programs_own = "-packages/" not in importer
    if is_programs_own and reporter.has_peers() and mpi.Is_initialized() and mpi.COMM_WORLD.Get_size() == 1:
        reporter.tell("is_alone_in_mpi", cure=CURE_FOR_MPI)


def is_machinery(file: str) -> bool:
    return file.startswith(("<frozen ", hook.FOLDER))
