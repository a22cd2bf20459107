"""Jobs with a preflight, on emulated nodes whose GPUs are the stand-in's or whose links `tc` shapes."""

import json
from pathlib import Path

from harness import MUSTER, run

# For each fault that the stand-in can plant, its setting and what the preflight must say of that GPU.
FAULTS = {
    "bit": ("STAND_IN_FLIPPING_GPU", "preflight: GPU {} gave a wrong result"),
    "slow": ("STAND_IN_SLOW_GPU", "preflight: GPU {} reached only"),
    "link": ("STAND_IN_SLOW_LINK", "preflight: the link of GPU {} reached only"),
    "hang": ("STAND_IN_HANGING_GPU", "preflight: GPU {} did not finish"),
}


def events(kind):
    lines = map(json.loads, Path("logs/muster-job.jsonl").read_text().splitlines())
    return [line for line in lines if line["event"] == kind]


def on_nodes(nodes, script, *words, muster=MUSTER, emulator=(), env=None):
    """Each node runs the script, with its number in $NODE, and then becomes `muster run --preflight`."""
    replica = ["sh", "-ec", f'NODE=$SLURM_NODEID; {script}; exec "$@"', "sh", muster, "run", "--preflight"]
    emulate = [MUSTER, "emulate", "--platform", "slurm", "--nodes", nodes, *emulator, "--"]
    return run([*emulate, *replica, "--log-dir", "logs", *words], env)


def on_gpus(muster, nodes, *words, fault=None, node=0, gpu=0, seed=0):
    """Each node has two."""
    script = f"export CUDA_VISIBLE_DEVICES=0,1 STAND_IN_GPUS=2 STAND_IN_SEED={seed} NCCL_HOSTID=$NODE"
    if fault:
        script += f"; [ $NODE != {node} ] || export {FAULTS[fault][0]}={gpu}"
    return on_nodes(nodes, script, *words, muster=muster)


def with_shaped_links(rates, *words):
    """Each node sends at its rate in Mbit/s, or with None as fast as it can."""
    shape = "tc qdisc add dev eth0 root tbf burst 256kb latency 50ms rate"
    cases = "".join(f"{node}) {shape} {rate}mbit;; " for node, rate in enumerate(rates) if rate)
    return on_nodes(len(rates), f"case $NODE in {cases}esac", *words, emulator=["--isolate"])
