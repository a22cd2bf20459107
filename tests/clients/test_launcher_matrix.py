"""Real launchers behind real wrappers, on two emulated nodes. Each line is written for one node with two workers."""

import shutil
from pathlib import Path

import pytest
from harness import CACHE, MUSTER, OFFLINE, emulation, live_processes, results, run, succeeded
from launching import ALL_REDUCE, WRAPPERS, assert_one_world, behind, script

PROGRAMS = Path(__file__).with_name("programs")
LIBRARIES = CACHE / "libraries"
TOOLS = CACHE / "wrappers/bin"
ENV = {"PATH": f"{LIBRARIES}/bin:/usr/bin:/bin:/usr/sbin", "DS_ACCELERATOR": "cpu", "HF_HUB_OFFLINE": "1"}
CONFIG = "compute_environment: LOCAL_MACHINE\nnum_machines: 1\nnum_processes: 2\nmixed_precision: bf16\n"

LAUNCHERS = {
    "torchrun": "torchrun --standalone --nproc_per_node 2 train.py",
    "torch.distributed.run": "python -m torch.distributed.run --rdzv_backend c10d --nproc_per_node 2 train.py",
    "torch.distributed.launch": "python -m torch.distributed.launch --nnodes 1 --nproc_per_node 2 train.py",
    "accelerate": "accelerate launch --num_machines 1 --num_processes 2 train.py",
    "accelerate on CPUs": "accelerate launch --config_file cpu.yaml train.py",
    "accelerate with DeepSpeed": "accelerate launch --config_file deepspeed.yaml train.py",
    "deepspeed": "deepspeed --num_gpus 2 train.py",
    "fabric run": "fabric run train.py --accelerator cpu --devices 2",
    "tune run": "tune run --nproc_per_node 2 train.py --config none.yaml",
}


def poetry(line):
    Path("pyproject.toml").write_text("[tool.poetry]\npackage-mode = false\n")
    return behind("env", "POETRY_VIRTUALENVS_CREATE=false", TOOLS / "poetry", "run")(line)


ALL_WRAPPERS = {
    **WRAPPERS,
    "uv run": behind(TOOLS / "uv", "run", "--no-project", "--offline"),
    "poetry run": poetry,
    "conda run": behind(TOOLS / "conda", "run", "--prefix", LIBRARIES),
    "numactl": behind("numactl", "--physcpubind=all"),
}
# A command, a script and Python's subprocess are the three ways in which Muster comes to know of a launcher.
CELLS = {(launcher, wrapper) for launcher in LAUNCHERS for wrapper in ("nothing", "script", "subprocess")}
CELLS |= {("torchrun", wrapper) for wrapper in ALL_WRAPPERS}


@pytest.fixture(autouse=True)
def _users_files():
    shutil.copy(ALL_REDUCE, "train.py")
    Path("cpu.yaml").write_text(CONFIG + "distributed_type: MULTI_CPU\nuse_cpu: true\n")
    Path("deepspeed.yaml").write_text(CONFIG + "distributed_type: DEEPSPEED\ndeepspeed_config: {zero_stage: 1}\n")


def job(*words, nodes=2):
    return run([*OFFLINE, *emulation("azureml", "run", *words, nodes=nodes)], ENV)


@pytest.mark.parametrize(("launcher", "wrapper"), sorted(CELLS))
def test_one_world_of_four(launcher, wrapper):
    assert_one_world(succeeded(job("--", *ALL_WRAPPERS[wrapper](LAUNCHERS[launcher]))), 4)
    assert live_processes() == []


@pytest.mark.parametrize("launcher", ["accelerate on CPUs", "deepspeed"])
@pytest.mark.parametrize("nodes", [1, 3])
def test_any_number_of_nodes_and_workers(launcher, nodes):
    workers = 3 // nodes
    assert_one_world(succeeded(job("--procs-per-node", workers, *LAUNCHERS[launcher].split(), nodes=nodes)), 3)


def test_different_launchers_in_turn():
    output = succeeded(job("--procs-per-node", 1, *script(f"{LAUNCHERS['torchrun']}\n{LAUNCHERS['deepspeed']}")))
    assert [(result["world_size"], result["sum"]) for result in results(output)] == [(2, 3)] * 4


def test_accelerates_file_keeps_its_say_on_the_precision():
    Path("train.py").write_text("from accelerate import Accelerator\nprint('uses', Accelerator().mixed_precision)\n")
    assert succeeded(job("--procs-per-node", 1, *LAUNCHERS["accelerate on CPUs"].split())).count("uses bf16") == 2


def test_hugging_faces_trainer_resumes_after_a_preemption():
    command = script(f"accelerate launch --cpu --num_processes 2 {PROGRAMS / 'hf_trainer.py'}")
    # At 8 rows a step on each of two ranks, this line is that of step 30.
    fault = ["--fault", r"preempt:1@/'epoch': '?0\.117/"]
    emulate = [MUSTER, "emulate", "--platform", "vertex", "--nodes", 2, *fault, "--", "muster", "run", "--"]
    [result] = results(succeeded(run([*OFFLINE, *emulate, *command], ENV)))
    assert (result["world_size"], result["steps"]) == (2, 200)
    assert result["resumed_from"].startswith("out/checkpoint-")
