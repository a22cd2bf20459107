"""What Muster makes of the worlds that real libraries join or fail to join, and what it keeps working for them."""

import re
import signal
from pathlib import Path

import pytest
from harness import CACHE, MUSTER, OFFLINE, Process, emulation, results, run, succeeded, with_cgroup
from launching import ALL_REDUCE, assert_one_world, makefile, python_wrapper


def inside(environment):
    return {"PATH": f"{CACHE / environment}/bin:/usr/bin:/bin:/usr/sbin", "DS_ACCELERATOR": "cpu"}


def on_two_nodes(environment, *words, platform="azureml --isolate"):
    return run([*OFFLINE, *emulation(platform, "run", *words)], inside(environment))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("rank=int(e['SLURM_PROCID']), world_size=int(e['SLURM_NTASKS'])", "is the value of .*SLURM_PROCID"),
        ("rank=int(e['RANK']), world_size=8", "it waits for 8 ranks, and the job has 4"),
        ("rank=int(e['RANK']), world_size=2", "a world of 2 has no rank [23]"),
        ("rank=0, world_size=1", "joins as the same rank"),
        (
            "init_method=f'tcp://{e[\"MASTER_ADDR\"]}:{os.getpid() + 2000}', rank=int(e['RANK']), world_size=4",
            "one address",
        ),
    ],
)
def test_a_join_that_cannot_make_the_world_is_named(arguments, cause):
    script = f"import os, time, torch.distributed as d; e = os.environ\nd.init_process_group('gloo', {arguments})"
    done = on_two_nodes("torch", "--procs-per-node", 2, "python", "-c", script + "\ntime.sleep(600)", platform="slurm")
    assert done.returncode == 78
    assert re.search(rf"\(<string>:2 in <module>\)\n.*cause: .*{cause}", done.stderr)


OWN_WORLD = """
import os, time, torch.distributed as dist, torch.multiprocessing as mp
def work(rank):
    dist.init_process_group("gloo", "tcp://127.0.0.1:12400", rank=rank, world_size=2)
    time.sleep(600)
mp.start_processes(work, nprocs=2, start_method="fork")
"""


def test_worlds_of_their_own_are_found_without_the_hook():
    done = on_two_nodes("torch", "--no-python-hook", "python", "-c", OWN_WORLD)
    assert (done.returncode, "they would train apart" in done.stderr) == (78, True)


def test_copies_that_each_spawn_workers_are_told_of_per_node():
    done = on_two_nodes("torch", "--procs-per-node", 2, "python", "-c", OWN_WORLD)
    assert (done.returncode, "--per-node" in done.stderr) == (78, True)


def test_a_script_may_start_its_ranks_from_the_shell():
    line = f"for i in 0 1; do RANK=$((2 * NODE_RANK + i)) WORLD_SIZE=4 python {ALL_REDUCE} & done; wait"
    assert_one_world(succeeded(on_two_nodes("torch", "--per-node", "bash", "-c", line)), 4)


def test_a_hidden_launcher_forms_one_world_with_its_cure():
    command = ["--procs-per-node", 2, "--", *python_wrapper(f"torchrun --standalone {ALL_REDUCE}")]
    assert on_two_nodes("torch", *command).returncode == 78
    assert_one_world(succeeded(on_two_nodes("torch", "--per-node", *command)), 4)


@pytest.mark.parametrize(("before", "cure"), [("", "--per-node=false"), ("torchrun --no-python true; ", "--stage")])
def test_a_recipe_that_is_a_worker_is_told_its_cure(before, cure):
    done = on_two_nodes("torch", "--procs-per-node", 2, *makefile(f"{before}python {ALL_REDUCE}"))
    assert (done.returncode, cure in done.stderr) == (78, True)


def test_a_step_after_a_launcher_on_one_node_can_still_join_a_world():
    done = run(
        [*OFFLINE, MUSTER, "run", "sh", "-c", f"torchrun --no-python true; python {ALL_REDUCE}"], inside("torch")
    )
    assert_one_world(succeeded(done), 1)


def test_a_small_fit_on_one_rank_before_the_world_is_no_training_apart():
    fit = "w = torch.ones(1, requires_grad=True); w.sum().backward(); torch.optim.SGD([w], lr=1).step()"
    script = f"import os, torch\nif os.environ['RANK'] == '0': {fit}\n{Path(ALL_REDUCE).read_text()}\n{fit}"
    done = on_two_nodes("torch", "python", "-c", script)
    assert_one_world(succeeded(done), 2)
    assert "muster: warning" not in done.stderr


def test_a_compiled_optimizer_is_not_broken_by_the_watch():
    script = """import torch
optimizer = torch.optim.SGD([w := torch.ones(1, requires_grad=True)], lr=1)
w.sum().backward()
torch.compile(optimizer.step, backend="eager")()
print("weight", w.item())"""
    assert succeeded(on_two_nodes("torch", "--independent", "python", "-c", script)).count("weight 0.0") == 2


@pytest.mark.parametrize("order", [1, -1], ids=["after the world", "before it"])
def test_a_pipe_does_not_hide_a_ranks_failure(order):
    fails = "import os, torch\nif os.environ['RANK'] == '1': raise KeyError('label')\n"
    Path("train.py").write_text("".join([Path(ALL_REDUCE).read_text(), fails][::order]))
    done = on_two_nodes("torch", "sh", "-c", "python train.py 2>&1 | tee -a log")
    assert done.returncode == 1
    assert re.search(r"status 1: rank 1 .*a pipe hid that[\s\S]*KeyError: 'label'", done.stderr)


@pytest.mark.parametrize("line", ["python train.py 2>&1 | tee -a log", "exec > >(cat); python train.py; true"])
def test_a_rank_that_fails_before_its_first_import_is_not_awaited(line):
    fails = "import os\nif os.environ['RANK'] == '1': raise KeyError('label')\n"
    Path("train.py").write_text(fails + Path(ALL_REDUCE).read_text())
    done = on_two_nodes("torch", "bash", "-c", line)
    assert done.returncode == 1
    assert re.search(r"status 1: rank 1 .*without having joined the world", done.stderr)


TALKS_TO_ITS_OWN_SERVICE = """
import os, socket, time, torch
listener = socket.create_server(("127.0.0.1", 0))
address = listener.getsockname()
if os.fork() == 0:
    client = listener.accept()[0]
    client.send(b"!")
    time.sleep(600)
listener.close()
service = socket.create_connection(address)
service.recv(1)
torch.optim.SGD([torch.ones(1)], lr=1).step()
time.sleep(600)
"""


def test_a_loggers_service_is_no_way_to_meet():
    done = run(
        [*OFFLINE, MUSTER, "run", "--procs-per-node", 2, "python", "-c", TALKS_TO_ITS_OWN_SERVICE], inside("torch")
    )
    assert (done.returncode, "they would train apart" in done.stderr) == (78, True)


@pytest.mark.parametrize(
    ("script", "cure"),
    [
        (
            "import keras, numpy as n; m = keras.Sequential([keras.layers.Dense(1)]); m.compile('sgd', 'mse');"
            "m.fit(n.ones((4, 2)), n.ones(4), epochs=10**6, verbose=0)",
            "MultiWorkerMirroredStrategy",
        ),
        ("from mpi4py import MPI; MPI.COMM_WORLD.allreduce(1)", "--framework mpi"),
    ],
    ids=["keras", "mpi4py"],
)
def test_other_frameworks_that_work_apart_are_refused(script, cure):
    done = on_two_nodes("frameworks", "python", "-c", script)
    assert (done.returncode, cure in done.stderr) == (78, True)


def test_jax_with_a_wrong_rank_is_named():
    script = "import jax, os; jax.distributed.initialize(os.environ['JAX_COORDINATOR_ADDRESS'], 2, 0)"
    done = on_two_nodes("frameworks", "--framework", "jax", "python", "-c", script)
    assert (done.returncode, "joins as the same rank" in done.stderr) == (78, True)


def test_torchruns_code_keeps_its_restarts_and_leaves_its_callers_settings():
    script = f"""from torch.distributed.launcher.api import LaunchConfig, elastic_launch
import sys
config = LaunchConfig(1, 1, 1, rdzv_backend="c10d", rdzv_endpoint="localhost:0", max_restarts=1)
elastic_launch(config, sys.executable)({ALL_REDUCE!r})
assert config.max_nodes == 1"""
    done = on_two_nodes("torch", "python", "-c", script)
    assert_one_world(succeeded(done), 2)
    assert "is_host=true" in done.stderr


def test_torchruns_own_restart_reaches_both_nodes():
    Path("worker.sh").write_text(
        "[ -e began-$RANK ] && { echo resumed; exit; }\ntouch began-$RANK\n"
        "until [ -e began-0 ] && [ -e began-1 ]; do sleep 0.1; done\n[ $RANK = 1 ] && exit 1\nexec sleep 600\n"
    )
    done = on_two_nodes("newest", "--", "torchrun", "--max-restarts", 1, "--no-python", "sh", "worker.sh")
    assert succeeded(done).count("resumed") == 2


def test_deepspeed_keeps_its_variables_and_its_launchers_arguments():
    Path(".deepspeed_env").write_text("NCCL_IB_HCA=mlx5_1\n")
    Path("train.py").write_text(
        "import os, sys; print('RESULT {\"got\": \"%s %s\"}' % (os.environ['NCCL_IB_HCA'], sys.argv[1:]))"
    )
    done = on_two_nodes("newest", "--", "sh", "-c", "deepspeed --launcher openmpi train.py")
    assert results(succeeded(done)) == [{"got": "mlx5_1 []"}] * 2


def test_a_kill_for_memory_shows_through_deepspeed():
    Path("train.py").write_text(
        "import os\n"
        "print('oom_kill 1', file=open('/sys/fs/cgroup/memory.events', 'w'), flush=True)\nos.kill(os.getpid(), 9)"
    )
    cgroup = with_cgroup({"cgroup.controllers": "memory", "memory.events": "oom_kill 0"})
    done = run([*OFFLINE, *cgroup, MUSTER, "run", "--", "deepspeed", "--num_gpus", 1, "train.py"], inside("newest"))
    assert (done.returncode, "out of memory" in done.stderr) == (137, True)


def test_accelerates_cpu_workers_are_not_pinned_to_one_core():
    Path("train.py").write_text(
        "import os, torch; torch.ones(500, 500).sum(); print('cores', len(os.sched_getaffinity(0)))"
    )
    command = [MUSTER, "run", "--procs-per-node", 2, "--", "accelerate", "launch", "--cpu", "train.py"]
    cores = re.findall(
        r"cores (\d+)", succeeded(run([*OFFLINE, *command], inside("torch-2.8") | {"OMP_NUM_THREADS": "2"}))
    )
    assert [int(count) > 1 for count in cores] == [True, True]


REQUEUES = """
import lightning, time, torch
class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
    def training_step(self, batch, _):
        print("a step")
        time.sleep(0.1)
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)
trainer = lightning.Trainer(accelerator="cpu", max_epochs=-1, logger=False)
trainer.fit(Module(), torch.utils.data.DataLoader(torch.ones(9, 2)))
"""


def test_lightning_saves_and_requeues_under_slurm():
    Path("scontrol").write_text('#!/bin/sh\necho "scontrol $1"\n')
    Path("scontrol").chmod(0o755)
    command = ["sh", "-c", 'echo pid $$; PATH=$PWD:$PATH exec muster run -- python -c "$0"', REQUEUES]
    job = Process([*OFFLINE, MUSTER, "emulate", "--platform", "slurm", "--nodes", 1, "--", *command], inside("newest"))
    run(["kill", f"-{signal.SIGUSR1}", re.search(r"pid (\d+)", job.wait_for("a step").output)[1]])
    job.wait_for("scontrol requeue")
    assert Path("hpc_ckpt_1.ckpt").exists()
