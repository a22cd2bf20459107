"""--standby with real frameworks, and with every Python that Muster knows."""

import shutil
from pathlib import Path

import pytest
from harness import CACHE, MUSTER, OFFLINE, TORCH_PYTHON, Process, emulation, muster, results

PROGRAMS = Path(__file__).with_name("programs")
ENV = {"NO_GCE_CHECK": "true", "HF_HUB_OFFLINE": "1"}
# The first attempt runs the whole program, and then fails when it is told to.
ENDING = """
import os, time
if os.environ["MUSTER_ATTEMPT"] == "0":
    print("has run")
    while not os.path.exists("crash"):
        time.sleep(0.01)
    os._exit(1)
"""
READY = r"standby: 1 interpreter ready"
VERDICT = READY + "|doing without standby interpreters"


def crash(job):
    Path("crash").touch()
    assert job.wait() == 0, job.output
    assert "without a standby" not in job.output
    assert "without standby" not in job.output
    assert "the standby interpreter has" not in job.output


@pytest.mark.parametrize("minor", range(8, 15))
def test_every_python(minor):
    Path("train.py").write_text(f"import sys\nprint('warm', 'sqlite3' in sys.modules)\nimport sqlite3\n{ENDING}")
    job = Process([MUSTER, "run", "--standby", "--max-restarts", 1, CACHE / f"python-3.{minor}/bin/python", "train.py"])
    crash(job.wait_for(READY))
    assert job.output.index("warm False") < job.output.index("warm True")


@pytest.mark.parametrize("minor", range(8, 15))
def test_every_python_exits_quickly_with_its_output_and_its_status(minor):
    # Under -v, Python tells of each module that it cleans up.
    python = [CACHE / f"python-3.{minor}/bin/python", "-v", "-c", "import json; print('last', end=''); 1 / 0"]
    done = muster("run", "--standby", "--max-restarts", 1, "--", *python)
    assert (done.returncode, done.stdout.count("last"), "removing json" in done.stderr) == (1, 2, False)


@pytest.mark.parametrize("minor", range(8, 15))
def test_every_python_notices_a_patch(minor):
    Path("lib").mkdir()
    Path("lib/heavy.py").touch()
    Path("train.py").write_text(f"import json\njson.loads = print\nimport heavy\n{ENDING}")
    python = CACHE / f"python-3.{minor}/bin/python"
    options = ["--standby", "--standby-import", "heavy", "--max-restarts", 1]
    job = Process([MUSTER, "run", *options, python, "train.py"], {"PYTHONPATH": str(Path("lib").resolve())})
    job.wait_for("doing without standby interpreters, since the program changes json.loads")


@pytest.mark.parametrize(
    ("environment", "imports", "modules"),
    [
        ("torch", "import torch; torch.optim.AdamW(torch.nn.Linear(1, 1).parameters())", ["torch._dynamo"]),
        ("libraries", "import lightning; lightning.seed_everything(0); lightning.Trainer()", ["lightning"]),
        ("libraries", "import accelerate; accelerate.Accelerator()", ["accelerate"]),
        ("libraries", "import torch, datasets; from transformers import Trainer", ["datasets", "transformers.trainer"]),
    ],
)
def test_a_framework_is_imported_ahead_of_time(environment, imports, modules):
    report = f"import sys\nprint('warm', all(name in sys.modules for name in {modules}))\n"
    Path("train.py").write_text(report + imports + ENDING)
    job = Process(
        [MUSTER, "run", "--standby", "--max-restarts", 1, CACHE / environment / "bin/python", "train.py"], ENV
    )
    crash(job.wait_for("has run").wait_for(VERDICT))
    assert "warm True" in job.output


def test_a_variable_that_pytorchs_compiled_code_reads_takes_effect():
    script = "import os\nos.environ['TORCH_DISTRIBUTED_DEBUG'] = 'DETAIL'\nimport torch.distributed as dist\n"
    Path("train.py").write_text(script + "print(dist.get_debug_level())" + ENDING)
    job = Process([MUSTER, "run", "--standby", "--max-restarts", 1, TORCH_PYTHON, "train.py"])
    job.wait_for("has run").wait_for(VERDICT)
    Path("crash").touch()
    assert job.wait() == 0
    assert job.output.count("DebugLevel.DETAIL") == 2


@pytest.mark.parametrize(
    ("framework", "environment", "program"),
    [
        ("torch", "libraries", "hf_trainer"),
        ("tensorflow", "frameworks", "tf_multiworker"),
        ("jax", "frameworks", "jax_psum"),
    ],
)
def test_a_framework_gets_the_new_attempts_world(framework, environment, program):
    source = (PROGRAMS / f"{program}.py").read_text()
    Path("train.py").write_text(source.replace("sys.exit(main())", "assert main() == 0") + ENDING)
    options = ["--framework", framework, "--standby", "--max-restarts", 1]
    job = Process(
        [*OFFLINE, *emulation("vertex", "run", *options, CACHE / environment / "bin/python", "train.py")], ENV
    )
    job.wait_for("has run", 2).wait_for(READY, 2)
    # On several CPU ranks, Transformers can load its own checkpoint only under `accelerate launch --cpu`.
    shutil.rmtree("out", ignore_errors=True)
    crash(job)
    assert [result["world_size"] for result in results(job.output)] == [2, 2]
