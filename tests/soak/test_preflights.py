"""Hundreds of preflights with real processes: every planted fault is named, and no healthy node."""

import os
import random

import pytest
from harness import Process, succeeded
from preflights import FAULTS, events, on_gpus, on_nodes, with_shaped_links


@pytest.mark.parametrize("seed", range(100))
def test_a_planted_fault_is_named_by_node_and_gpu(on_stand_in, seed):
    chance = random.Random(seed)
    nodes = chance.randint(4, 8)
    fault, node, gpu = list(FAULTS)[seed % len(FAULTS)], chance.randrange(nodes), chance.randrange(2)
    patience = ["--preflight-timeout", "8s"] if fault == "hang" else []
    succeeded(on_gpus(on_stand_in, nodes, "--spares", 1, *patience, "true", fault=fault, node=node, gpu=gpu, seed=seed))
    [unfit] = events("unfit")
    assert (unfit["replica"], FAULTS[fault][1].format(gpu) in unfit["text"]) == (f"trainer {node}", True)


@pytest.mark.parametrize("seed", range(200))
def test_no_healthy_gpu_is_blamed(on_stand_in, seed):
    succeeded(on_gpus(on_stand_in, 4 + seed % 5, seed=seed))
    assert events("unfit") == []


@pytest.mark.parametrize("rates", [[200, 200, 100, 200], [None, 1000, None], [None, None, None, 50]])
def test_a_slowed_link_is_named(rates):
    slowest = rates.index(min(filter(None, rates)))
    assert with_shaped_links(rates).returncode == 1
    assert [line["replica"] for line in events("unfit")] == [f"trainer {slowest}"]


@pytest.mark.parametrize("node", range(4))
def test_a_node_that_is_short_of_cpu_has_no_slow_link(node):
    # Each loop has a session of its own, since Linux may share a core out by session.
    loops = "for _ in $(seq 20); do setsid sh -c 'while :; do :; done' >/dev/null 2>&1 & done"
    crowd = f"taskset --cpu-list --pid {min(os.sched_getaffinity(0))} $$; {loops}"
    succeeded(on_nodes(4, f"if [ $NODE = {node} ]; then {crowd}; fi", emulator=["--isolate"]))
    assert events("unfit") == []


@pytest.mark.parametrize("turn", range(20))
def test_nobody_is_blamed_on_a_busy_machine(turn):
    busy = [Process(["sh", "-c", "while :; do :; done"]) for _ in range(2)]
    done = with_shaped_links([None] * (4 + turn % 3))
    for process in busy:
        process.popen.kill()
    succeeded(done)
    assert events("unfit") == []
