"""A real slurmctld and three slurmd, in a network that has only loopback."""

import json
from collections import Counter
from pathlib import Path

import pytest
from harness import FASHION_MNIST, MPI_WORLD, MUSTER, SHOW, results, run, succeeded

# srun tears lines of over 1,024 bytes.
SHOW_PLACE = [
    "sh",
    "-c",
    'exec env -i $(env | grep -E "^(RANK|LOCAL_|MASTER_|SLURMD_NODENAME|PATH)") "$@"',
    "sh",
    *SHOW,
]
NAMESPACES = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def in_slurm(*command, env=None):
    return run([*NAMESPACES, Path(__file__).with_name("programs") / "with_slurm.sh", *command], env)


@pytest.mark.parametrize(
    ("srun", "workers", "sizes"),
    [
        ("srun -N3", 2, [2, 2, 2]),
        ("srun -N2 --ntasks-per-node 2", 1, [2, 2]),
        ("srun -N3 -n5", 1, [2, 2, 1]),
        ("srun -N3 -n5 --distribution cyclic", 1, [2, 2, 1]),
        ("srun -n3 --overcommit --distribution arbitrary -w n10,n08,n10", 1, [2, 1]),
        ("salloc -N3 srun -N2 -n2 -w n09,n10", 1, [1, 1]),
        ("srun -N1 -n3 --overcommit", 1, [3]),
    ],
)
def test_every_layout_gives_one_world(srun, workers, sizes):
    words = [*srun.split(), MUSTER, "run", *(["--procs-per-node", workers] if workers > 1 else [])]
    found = results(succeeded(in_slurm(*words, "--", *SHOW_PLACE)))
    assert sorted(int(worker["RANK"]) for worker in found) == list(range(sum(sizes)))
    assert len({(worker["MASTER_ADDR"], worker["MASTER_PORT"]) for worker in found}) == 1
    assert len({(worker["SLURMD_NODENAME"], worker["LOCAL_RANK"]) for worker in found}) == sum(sizes)
    on_node = Counter(worker["SLURMD_NODENAME"] for worker in found)
    assert sorted(on_node.values(), reverse=True) == sizes
    assert all(int(worker["LOCAL_WORLD_SIZE"]) == on_node[worker["SLURMD_NODENAME"]] for worker in found)

    ranks = results(succeeded(in_slurm(*words, "--framework", "mpi", "--", MPI_WORLD)))
    assert {rank["world_size"] for rank in ranks} == {sum(sizes)}
    assert sorted(rank["local_size"] for rank in ranks) == sorted(size for size in sizes for _ in range(size))


def test_the_main_job_from_a_batch_script():
    train = f"{MUSTER} train --data {FASHION_MNIST} --hidden 512,256 --epochs 3 --output out"
    succeeded(in_slurm("sbatch", "--wait", "-N2", "--wrap", f"OMP_NUM_THREADS=1 srun {train}"))
    metrics = json.loads(Path("out/metrics.json").read_text())
    assert (metrics["world_size"], metrics["accuracy"] >= 0.85) == (2, True)


def test_a_batch_script_without_srun_is_refused():
    done = in_slurm("sbatch", "--wait", "-N2", "--output", "log", "--wrap", f"{MUSTER} run -- true")
    assert done.returncode == 78
    assert "start it with srun" in Path("log").read_text()


def test_one_failure_ends_the_step_though_slurm_would_not():
    done = in_slurm("srun", "-N3", MUSTER, "run", "--", "sh", "-c", "[ $RANK = 1 ] && exit 7; exec sleep 600")
    assert done.returncode == 7
    assert done.stderr.count("the job failed with status 7") == 1
