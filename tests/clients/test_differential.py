"""Ordinary commands do the same under `muster run` as alone. On two nodes they train together, or are refused."""

import dataclasses
import shlex
import shutil
import signal
from pathlib import Path

import pytest
from harness import CACHE, MUSTER, OFFLINE, Process, emulation, results

PROGRAMS = Path(__file__).with_name("commands")
FILES = {
    "pipeline.sh": "set -e\necho rows >>data\ntorchrun --nproc_per_node 2 ddp.py\npython plain.py --infer\n",
    "evaluate.sh": "set -e\ntorchrun --nproc_per_node 1 ddp.py\n[ ${NODE_RANK:-0} != 0 ] || python plain.py\n",
    "resume.sh": "set -e\nfor run in 1 2; do torchrun --nproc_per_node 2 fsdp2.py; done\n",
    "logged.sh": "set -o pipefail\ntorchrun --nproc_per_node 1 ddp.py 2>&1 | tee >(wc -l >/dev/null)\n",
    "trainer.sh": "set -e\npython trainer.py 2\npython trainer.py 4\n",
    "entrypoint.sh": 'mkdir -p out\nexec "$@"\n',
    "Makefile": "train: data\n\ttorchrun --nproc_per_node 2 ddp.py\ndata:\n\techo rows >>data\n",
}


@dataclasses.dataclass
class Command:
    line: str
    world: int  # On two nodes, after any cure.
    refusal: str = ""  # What the report says there.
    cure: str = ""  # What then follows `muster run`.
    status: int = 0
    signal: int = 0  # It is sent once the program is ready.


TORCHRUN = "torchrun --standalone --nproc_per_node 2"
PYTORCH = [
    Command("python ddp.py", 2),
    Command("python ddp.py --until-signal", 2, signal=signal.SIGUSR1),
    Command("python ddp.py --fail", 0, status=3),
    Command(f"{TORCHRUN} ddp.py", 4),
    Command(f"{TORCHRUN} --max-restarts 1 ddp.py", 4),
    Command("python -m torch.distributed.launch --nproc_per_node 1 ddp.py", 2),
    Command("torchrun ddp.py --local-rank-as-rank", 2, "0 is the value of LOCAL_RANK", "-- torchrun ddp.py"),
    Command("python ddp.py --localhost", 2, "looks for the leader on localhost", "-- python ddp.py"),
    Command("python plain.py", 1, "pass --independent", "--independent -- python plain.py"),
    Command("python plain.py --infer", 2),
    Command("python spawn.py", 4, "with --per-node, count", "--per-node -- python spawn.py --nodes"),
    Command("python elastic.py", 4),
    Command("torchrun rpc.py", 2),
    Command(f"{TORCHRUN} fsdp2.py", 4),
    Command("bash resume.sh", 4),
    Command("bash pipeline.sh", 4),
    Command("bash evaluate.sh", 2),
    Command("bash logged.sh", 2),
    Command("sh entrypoint.sh torchrun ddp.py", 2),
    Command("make train", 4),
]
HYDRA = "python hydra_train.py hydra.run.dir=run hydra.sweep.dir=sweep hydra.job.chdir=true hydra.output_subdir=null"
LIBRARIES = [
    Command("python lightning_fit.py 1 1", 2, "give Lightning's Trainer", "-- python lightning_fit.py 1 2"),
    Command("python lightning_fit.py 2 1", 2),
    Command("python lightning_fit.py 3 1", 2, "set num_nodes to the job's nodes", "-- python lightning_fit.py 1 2"),
    Command("fabric run fabric_loop.py --accelerator cpu --devices 2", 4),
    Command("python fabric_loop.py 1 1", 2, "give Lightning's Trainer", "-- python fabric_loop.py 1 2"),
    Command("bash trainer.sh", 2),
    Command("python accelerate_loop.py", 2),
    Command("accelerate launch --cpu accelerate_loop.py", 2),
    Command("deepspeed --num_gpus 1 deepspeed_train.py", 2),
    Command(f"{HYDRA} +scale=1", 2, "call init_process_group()", f"-- {HYDRA} +scale=1 +distributed=true"),
    Command(f"{HYDRA} +scale=1,2 -m", 1, "pass --independent", f"--independent -- {HYDRA} +scale=1,2 -m"),
    Command("python jax_train.py", 2, "pass --framework jax", "--framework jax -- python jax_train.py --distributed"),
]
CASES = [("newest", command) for command in PYTORCH + LIBRARIES] + [("torch-2.8", command) for command in PYTORCH]
each_case = pytest.mark.parametrize(("environment", "command"), CASES, ids=[f"{e}: {c.line[-50:]}" for e, c in CASES])


def run_in(folder, words, environment, command):
    """Returns the finished process."""
    shutil.copytree(PROGRAMS, folder)
    for name, text in FILES.items():
        Path(folder, name).write_text(text)
    env = {
        "PATH": f"{CACHE / environment}/bin:/usr/bin:/bin:/usr/sbin",
        "PYTHONDONTWRITEBYTECODE": "1",
        "DS_ACCELERATOR": "cpu",
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
    }
    job = Process([*OFFLINE, *words], env, cwd=folder)
    if command.signal:
        job.wait_for("ready").signal(command.signal)
    job.wait()
    return job


def effects_of(job, folder):
    """The programs write their results, and the signals that they have received, into JSON files beside them."""
    files = sorted(path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    texts = {
        file: Path(folder, file).read_text() for file in files if file.match("*-[0-9].json") or file.name == "data"
    }
    return job.wait(), files, texts


@each_case
def test_on_one_node_it_does_what_it_does_without_muster(environment, command):
    words = shlex.split(command.line)
    alone = run_in("alone", words, environment, command)
    assert (alone.wait(), bool(results(alone.output))) == (command.status, command.status == 0)
    under_muster = run_in("under", [MUSTER, "run", "--", *words], environment, command)
    assert effects_of(under_muster, "under") == effects_of(alone, "alone")
    assert "muster: warning" not in under_muster.output


@each_case
def test_on_two_nodes_it_has_the_right_world_or_a_cure_that_gives_it(environment, command):
    def on_two_nodes(folder, line):
        words = emulation("azureml --isolate", "run", *shlex.split(line))
        return run_in(folder, words, environment, dataclasses.replace(command, signal=0))

    job = on_two_nodes("first", "-- " + command.line.replace(" --until-signal", ""))
    if command.refusal:
        assert (job.wait() != 0, command.refusal in job.report()) == (True, True)
        job = on_two_nodes("cured", command.cure)
    assert job.wait() == command.status
    assert "muster: warning" not in job.output
    ranks = {result["rank"] for result in results(job.output) if result["world_size"] == command.world}
    assert ranks == set(range(command.world))
