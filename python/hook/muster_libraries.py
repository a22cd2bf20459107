"""Keeps libraries doing under Muster what they do without it."""

from __future__ import annotations

import os
import sys
from types import ModuleType
from typing import Any, Mapping

hook: Any = globals()["hook"]  # See load in muster_hook.py.

SLURMS_NAMES = {"RANK": "SLURM_PROCID", "WORLD_SIZE": "SLURM_NTASKS", "LOCAL_RANK": "SLURM_LOCALID"}
AFTER_TORCHS_OWN = 1000  # The priority of a deserializer.


def has_slurms_ranks(given: Mapping[str, str]) -> bool:
    """Whether Lightning would accept Slurm's variables, and find the same ranks in them."""
    are_same = all(name in given and given[name] == given.get(slurms) for name, slurms in SLURMS_NAMES.items())
    is_accepted = given.get("SLURM_NTASKS") == "1" or "SLURM_NTASKS_PER_NODE" in given
    return are_same and is_accepted and given.get("SLURM_JOB_NAME") not in ("bash", "interactive")


def watch_lightning(connectors: Any, reporter: Any) -> None:
    """Lightning takes TORCHELASTIC_RUN_ID to mean that torchrun has started it, and then does two things no longer.

    It saves and requeues on Slurm's SIGUSR1, and it starts a process for each device. So where it should do either,
    the variables go just before it looks at them.
    """

    def before_choice(connector: Any) -> None:
        given = reporter.variables
        if "MUSTER_LAUNCHER" in given or "TORCHELASTIC_RUN_ID" not in os.environ:
            return
        if given.get("MUSTER_WORLD_SIZE") == "1" and len(connector._parallel_devices) > 1:
            for name in ("TORCHELASTIC_RUN_ID", "RANK", "LOCAL_RANK", "WORLD_SIZE"):
                os.environ.pop(name, None)
        elif has_slurms_ranks(given):
            del os.environ["TORCHELASTIC_RUN_ID"]

    connector_class = getattr(connectors, "_AcceleratorConnector", None) or connectors._Connector
    hook.call_before(connector_class, "_choose_and_init_cluster_environment", before_choice)


def load_onto_numbered_cpu(_: ModuleType, __: Any) -> None:
    """With several processes accelerate calls the CPU "cpu:0", onto which torch.load cannot restore a checkpoint."""

    def restore(storage: object, location: str) -> object:
        return storage if location.startswith("cpu:") else None

    sys.modules["torch.serialization"].register_package(AFTER_TORCHS_OWN, lambda _: None, restore)
