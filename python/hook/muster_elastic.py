"""Gives the job's cluster to torchrun's code where another program calls it, as elastic_launch does.

The agent's settings are spelt as torchrun's flags, so that `muster launcher` can treat it like any other launcher.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import json
import os
import subprocess
from typing import Any, Iterator, Mapping

hook: Any = globals()["hook"]  # See load in muster_hook.py.


def as_flags(config: Any) -> list[str]:
    flags = {
        "nnodes": config.max_nodes,
        "nproc_per_node": config.nproc_per_node,
        "max_restarts": config.max_restarts,
        "rdzv_backend": config.rdzv_backend,
        "rdzv_endpoint": config.rdzv_endpoint or "localhost:0",
    }
    if config.rdzv_backend == "static" and config.max_nodes > 1:
        flags["node_rank"] = config.rdzv_configs.get("rank", 0)
    return [word for name, value in flags.items() for word in (f"--{name}", str(value))]


def as_program(entrypoint: object, args: list[object]) -> list[str]:
    """A command is such as `python -u train.py --lr 1`. A function's arguments are not text, and are left out."""
    if not isinstance(entrypoint, str):
        return [getattr(entrypoint, "__name__", "function")]
    words = [str(word) for word in args]
    while words and words[0] in ("-u", "-m"):
        words.pop(0)
    return words if "python" in os.path.basename(entrypoint) and words else [entrypoint, *words]


def take_flags(config: Any, words: list[str]) -> None:
    """What has no flag is in a variable, as for torchrun itself."""
    flags = {name[2:]: value for name, value in zip(words[::2], words[1::2])}
    config.min_nodes = config.max_nodes = int(flags["nnodes"])
    config.nproc_per_node = int(flags["nproc_per_node"])
    config.run_id = "muster"
    config.rdzv_backend = flags.get("rdzv_backend", "static")
    if config.rdzv_backend == "static":
        address = os.environ["PET_MASTER_ADDR"]
        host = f"[{address}]" if ":" in address else address
        config.rdzv_endpoint = f"{host}:{os.environ['PET_MASTER_PORT']}"
        config.rdzv_configs["rank"] = int(os.environ["PET_NODE_RANK"])
    else:
        config.rdzv_endpoint = flags["rdzv_endpoint"]
        config.local_addr = flags["local_addr"]
        config.rdzv_configs.update([flags["rdzv_conf"].split("=")])


def set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextlib.contextmanager
def settled(config: Any, program: list[str]) -> Iterator[None]:
    flags = as_flags(config)
    asked = subprocess.run([hook.MUSTER, "launcher", "--json", "torchrun", *flags, *program], stdout=subprocess.PIPE)
    if asked.returncode != 0:
        raise SystemExit(asked.returncode)  # The job is ending, and the replica says why.
    answer = json.loads(asked.stdout)
    changes = answer["changed_variables"]
    changes["MUSTER_LAUNCHER"] = hook.RUNNING_STATES[changes["MUSTER_LAUNCHER"]]
    before = {name: os.environ.get(name) for name in changes}
    set_variables(changes)
    try:
        settled_flags = answer["arguments"][1 : -len(program)]
        if settled_flags != flags:
            take_flags(config, settled_flags)
        yield
    finally:
        set_variables(before)


def watch_agent(api: Any, _: Any) -> None:
    launch = api.launch_agent

    @functools.wraps(launch)
    def launch_settled(config: Any, entrypoint: object, args: list[object], *more: Any, **named: Any) -> Any:
        # A launcher that is known by its name has been settled already.
        is_new = "MUSTER_LAUNCHER" not in os.environ and "MUSTER_CHANNEL" in os.environ
        with contextlib.ExitStack() as variables:
            # The program must run whatever goes wrong here. Its workers' joins are still judged.
            if is_new:
                config = copy.copy(config)  # The program may use its own again.
                config.rdzv_configs = dict(config.rdzv_configs)
                with contextlib.suppress(Exception):
                    variables.enter_context(settled(config, as_program(entrypoint, args)))
            return launch(config, entrypoint, args, *more, **named)

    api.launch_agent = launch_settled
