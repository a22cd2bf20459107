"""Real MPI and PyTorch programs that know nothing of Muster."""

import json
import os
import re

import pytest
from harness import MPI_WORLD, MPIRUN, MUSTER, ROOT, TORCH_PYTHON, emulate, muster, results, run, succeeded
from variants import variant

MPI = ["run", "--framework", "mpi"]


def assert_world(output, local_sizes):
    size = len(local_sizes)
    ranks = sorted(results(output), key=lambda result: result["rank"])
    want = [
        {"rank": r, "world_size": size, "local_size": n, "sum": sum(range(size))} for r, n in enumerate(local_sizes)
    ]
    assert ranks == want


@pytest.mark.parametrize(
    ("platform", "options"),
    [
        ("vertex", ["--procs-per-node", 2]),
        ("azureml --distribution mpi --replicas-per-node 2", []),
        ("azureml --distribution pytorch --replicas-per-node 2", []),
    ],
)
def test_mpi_spans_nodes(platform, options):
    assert_world(succeeded(emulate(platform, *MPI, *options, "--", MPI_WORLD)), [2, 2, 2, 2])


def test_mpi_under_the_real_mpirun_can_start_twice():
    output = succeeded(run([*MPIRUN, "-np", 2, MUSTER, *MPI, "--stage", MPI_WORLD, "--stage", MPI_WORLD]))
    assert [(result["world_size"], result["local_size"]) for result in results(output)] == [(2, 2)] * 4


def test_the_core_that_mpirun_bound_us_to_is_widened():
    command = [MUSTER, "run", "--", "env", "-u", "OMP_NUM_THREADS", "nproc"]
    output = succeeded(run([*MPIRUN, "--bind-to", "core", "-np", 1, *command]))
    assert int(output) == len(os.sched_getaffinity(0))


def test_the_real_mpirun_does_not_cut_the_report_short():
    done = run([*MPIRUN, "-np", 2, MUSTER, "run", "--", "sh", "-c", "exit $((RANK * 3))"])
    assert done.returncode == 3
    assert done.stderr.count("the job failed with status 3: rank 1") == 2


@pytest.mark.parametrize(
    ("misdeed", "status", "words"),
    [("abort", 7, "rank 1 .* called MPI_Abort"), ("no-finalize", 1, "MPI_Finalize"), ("no-init", 1, "MPI_Init")],
)
@pytest.mark.parametrize("nodes", [1, 2])
def test_a_rank_that_leaves_mpi_ends_the_job(nodes, misdeed, status, words):
    done = emulate("local", *MPI, "--procs-per-node", 2 // nodes, "--", MPI_WORLD, misdeed, nodes=nodes)
    assert done.returncode == status
    assert re.search(f"the job failed.*{words}", done.stderr)


def test_a_program_that_never_joins_the_world_is_pointed_out():
    assert "world of one" in muster(*MPI, "--procs-per-node", 2, "--", "true").stderr


@variant
def test_the_pytorch_baseline_runs_unchanged():
    script = [TORCH_PYTHON, ROOT / "bench/torch_ddp_mlp.py", "--epochs", 1, "--hidden", 32]
    result = json.loads(re.search(r"\{.*\}", succeeded(emulate("vertex", "run", "--", *script)))[0])
    assert result["world_size"] == 2
    assert result["accuracy"] > 0.7


@variant
def test_torchrun_as_the_command_forms_one_world():
    torchrun = [TORCH_PYTHON, "-m", "torch.distributed.run", ROOT / "tests/clients/programs/torch_allreduce.py"]
    [result] = results(succeeded(emulate("vertex", "run", "--procs-per-node", 2, "--", *torchrun)))
    assert result == {"world_size": 4, "sum": 10, "ok": True}


def test_mpi_as_a_user_without_a_home():
    nobody = ["unshare", "--map-user", 54321, "--map-group", 54321, "env", "-u", "HOME"]
    output = succeeded(run([*nobody, MUSTER, "run", "--framework", "mpi", "--procs-per-node", 2, MPI_WORLD]))
    assert [rank["world_size"] for rank in results(output)] == [2, 2]
