"""The real torchrun, on two emulated nodes. `./dev clients` has the other launchers and wrappers."""

import signal
from pathlib import Path

import pytest
from blaming import WITH_TORCH
from harness import MUSTER, OFFLINE, Process, emulation, results, run, succeeded
from launching import ALL_REDUCE, WRAPPERS, assert_one_world, script
from variants import as_variants, variant

FOR_ONE_NODE = f"torchrun --standalone --nnodes=1 --nproc_per_node=1 {ALL_REDUCE}"


def on_two_nodes(*words):
    return run([*OFFLINE, *emulation("azureml", "run", *words)], WITH_TORCH)


@pytest.mark.parametrize("wrapper", ["nothing", *as_variants("script")])
def test_a_line_for_one_node_spans_both(wrapper):
    done = on_two_nodes("--", *WRAPPERS[wrapper](FOR_ONE_NODE))
    assert_one_world(succeeded(done), 2)
    assert done.stderr.count("--standalone was removed; --nnodes=1 became 2") == 2


@variant
def test_a_script_that_reads_the_variables_needs_no_hook():
    flags = "--nnodes $WORLD_SIZE --node_rank $RANK --master_addr $MASTER_ADDR --master_port $MASTER_PORT"
    command = script(f"export PYTHONPATH=.\ntorchrun {flags} --nproc_per_node $NPROC_PER_NODE {ALL_REDUCE}")
    assert_one_world(succeeded(on_two_nodes("--", *command)), 2)


@pytest.mark.parametrize(
    "line", [f"PYTHONPATH=. {FOR_ONE_NODE}", f"python -I -m torch.distributed.run --standalone {ALL_REDUCE}"]
)
def test_a_wrong_launcher_that_evades_the_hook_is_refused(line):
    done = on_two_nodes("--", *script(line))
    assert done.returncode == 78
    assert "PYTHONPATH" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("options", [[], *as_variants(["--no-python-hook"])])
def test_a_workers_side_job_is_left_alone(options):
    Path("train.py").write_text(
        "import subprocess, torch.distributed as dist\n"
        "dist.init_process_group('gloo')\n"
        f"subprocess.run({FOR_ONE_NODE.split()!r}, check=True)\n"
        "dist.barrier()\n"
    )
    done = on_two_nodes(*options, "--", "python", "train.py")
    assert [result["world_size"] for result in results(succeeded(done))] == [1, 1]
    assert "muster: warning" not in done.stderr


def test_a_step_that_would_lack_its_other_ranks_is_refused():
    Path("worker.py").write_text(Path(ALL_REDUCE).read_text())
    done = on_two_nodes("--procs-per-node", 2, "--", *script("python -c 'import worker'\ntorchrun --no-python true"))
    assert done.returncode == 78
    assert "give each step a --stage of its own" in done.stderr.splitlines()[-1]


SAVES_WITH_A_LOADER = """
import signal, sys, torch
batches = iter(torch.utils.data.DataLoader(range(10**9), num_workers=1))
asked = []
signal.signal(signal.Signals[sys.argv[1]], lambda *_: asked.append(True))
next(batches)
print("ready")
while not asked:
    next(batches)
for _ in range(200):
    next(batches)
print("saved")
"""


@pytest.mark.parametrize(
    ("name", "line", "status"),
    [
        ("SIGTERM", "exec python save.py SIGTERM", 143),
        *as_variants(("SIGUSR1", "exec python save.py SIGUSR1", 0), ("SIGTERM", "torchrun save.py SIGTERM", 143)),
        ("SIGUSR1", "torchrun save.py SIGUSR1", 0),
    ],
)
def test_a_signal_spares_the_data_loader(name, line, status):
    Path("save.py").write_text(SAVES_WITH_A_LOADER)
    job = Process([*OFFLINE, MUSTER, "run", "--", *script(line)], WITH_TORCH).wait_for("ready")
    job.signal(signal.Signals[name])
    assert job.wait() == status, job.output
    assert "saved" in job.output.split()
