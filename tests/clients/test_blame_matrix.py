"""The culprit in more layouts than CI has, and under TensorFlow, JAX and mpi4py."""

from pathlib import Path

import pytest
from blaming import STATUSES, assert_rank_1_is_blamed, failure, marked_line
from harness import CACHE, OFFLINE, emulation, run

LAYOUTS = {
    "three nodes": (3, ["python"]),
    "torchrun on two nodes": (2, ["torchrun"]),
    "three ranks below one torchrun": (1, ["torchrun", "--nproc_per_node", "3"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("mode", STATUSES)
def test_pytorch(mode, layout):
    assert_rank_1_is_blamed(mode, *LAYOUTS[layout])


@pytest.mark.parametrize("nodes", [2, 3])
@pytest.mark.parametrize("framework", ["tensorflow", "jax", "mpi"])
def test_other_frameworks(framework, nodes):
    program = Path(__file__).parent / "programs/one_rank_sticks.py"
    options = ["--framework", framework, "--hang-timeout", "5s" if framework == "mpi" else "25s"]
    words = emulation(
        "azureml", "run", *options, "--", CACHE / "frameworks/bin/python", program, framework, nodes=nodes
    )
    done = run([*OFFLINE, *words])
    assert (done.returncode, failure()["rank"]) == (124, 1), done.stderr
    assert failure()["location"]["line"] == marked_line(program, "sleep")
