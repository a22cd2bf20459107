"""`muster check` and `muster emulate --job` on scripts for sbatch."""

import json
import re
from pathlib import Path

import pytest
from checking import assert_problems, check
from harness import ROOT, muster, succeeded

START = "#!/bin/bash\n#SBATCH --nodes=2\n"
GPUS = START + "#SBATCH --gres=gpu:4\n"
TRAIN = "srun muster run -- python train.py\n"


@pytest.mark.parametrize(
    "script",
    [
        (ROOT / "examples/slurm/train.sbatch").read_text(),
        GPUS + "##SBATCH --mem=lots\n# SBATCH --time=soon\n\n#SBATCH -t 1-12:00 -J 'two words' # -x\n" + TRAIN,
        GPUS + "#SBATCH --ntasks-per-node=4\nsrun -N1 -n1 python prepare.py\nsrun python train.py\n",
        GPUS + "srun torchrun --nnodes $SLURM_NNODES --nproc_per_node=4 train.py\n",
        "#!/bin/bash\n#SBATCH -t 5\nsrun torchrun --nnodes 4 train.py\n",
        "#!/bin/bash\n#SBATCH --nodes=2-4\nsrun -N4 python train.py\n",
        START + "mpirun ./solver\ncat > next.sh <<END\n#SBATCH --nodes=3\nEND\n",
        "#!/usr/bin/env python3\n#SBATCH -N 2\nprint('srun')\n",
        START + "srun bash -c 'torchrun --nnodes 2 --node_rank $SLURM_PROCID a.py'\n",
        START + 'srun bash -c "torchrun --nnodes 2 --node_rank \\$SLURM_PROCID a.py"\n',
    ],
    ids=range(10),
)
def test_a_good_script_has_no_problem(script):
    done = check(script, name="job.sh")
    assert_problems(done, 0)
    assert "(slurm): 0 errors" in done.stdout


@pytest.mark.parametrize(
    ("script", "status", "line", "pattern"),
    [
        (START + "python train.py\n", 78, 3, "has no srun.*2 nodes"),
        (START + "cd code\nmuster run -- python train.py\n", 78, 4, "put srun before it"),
        (START + "python prepare.py\nbash other.sh\n", 0, 1, "has no srun"),
        (START + "set -e\n#SBATCH --time=10\n" + TRAIN, 78, 4, "after the first command, on line 3"),
        (START + " #SBATCH --time=10\n" + TRAIN, 78, 3, "only a comment"),
        (START + "#SBTACH --time=10\n" + TRAIN, 78, 3, "only a comment"),
        (START + "#SBATCH --ntask-per-node=1\n" + TRAIN, 78, 3, "write --ntasks-per-node"),
        (START + "#SBATCH --container-image=a\n" + TRAIN, 0, 3, "a plugin of the cluster"),
        (START + "#SBATCH --time = 10\n" + TRAIN, 78, 3, "no blanks"),
        (START + "#SBATCH --time=2h\n" + TRAIN, 78, 3, "HH:MM:SS"),
        (START + "#SBATCH --mem=1.5G\n" + TRAIN, 78, 3, "such as 16G"),
        (START + "#SBATCH -c $CORES\n" + TRAIN, 78, 3, "fills in no variables"),
        (START + "#SBATCH -n 9 --ntasks-per-node 4\n" + TRAIN, 78, 3, "more than 2 nodes of 4"),
        (GPUS + "#SBATCH --ntasks-per-node=2\n" + TRAIN, 78, 4, "2 would stay idle"),
        (GPUS + "srun python train.py\n", 0, 4, "3 would stay idle"),
        (GPUS + "#SBATCH --ntasks=8\nsrun muster run -- torchrun train.py\n", 78, 5, "inside each of 4 processes"),
        (GPUS + "RUN='torchrun --nnodes=3'\nsrun \\\n  $RUN train.py\n", 78, 5, "for 3 nodes, but the step has 2"),
        (GPUS + "srun torchrun --nnodes 2 --nproc-per-node 8 a.py\n", 78, 4, "4 GPUs on a node"),
        (START + "srun torchrun train.py\n", 78, 3, "trains alone"),
        (START + "srun nvidia-smi\ntorchrun train.py\n", 78, 4, "put srun before it"),
        (START + "srun torchrun --nnodes 2 --node_rank=$SLURM_PROCID a.py\n", 78, 3, "every node the rank 0"),
        (START + "#SBATCH\N{NO-BREAK SPACE}--time=10\n" + TRAIN, 78, 3, "no-break space"),
        (START + "srun muster run --grce 1s -- a\n", 78, 3, "mistake in `muster run`"),
        (START + "srun muster run --spares 1 -- a\n", 0, 3, "--no-kill"),
        (START + "srun muster run --requeue -- a\n", 0, 3, "--open-mode=append"),
        ((START + TRAIN).replace("\n", "\r\n"), 78, 1, "Windows line ends"),
        ("\ufeff" + START + TRAIN, 78, 1, "byte order mark"),
        ("\n" + START + TRAIN, 78, 1, "does not begin with #!"),
    ],
    ids=range(28),
)
def test_one_problem(script, status, line, pattern):
    assert_problems(check(script, name="job.sbatch"), status, (line, pattern))


def rehearse(script, *options):
    Path("job.sbatch").write_text(script)
    return muster("emulate", "--job", "job.sbatch", *options)


def test_the_script_runs_once_and_each_srun_is_a_step():
    script = f"""{START}#SBATCH --ntasks-per-node=2
set -e
module load cuda
echo once with $1 on $(scontrol show hostnames $SLURM_JOB_NODELIST | wc -l)
mkdir code; cd code
export NOTE="it's $(echo so)"
srun -n1 echo prepared
srun muster run -- sh -c 'echo $RANK/$WORLD_SIZE in ${{PWD##*/}}: $NOTE'
"""
    output = succeeded(rehearse(script, "--", "three"))
    assert (output.count("once with three on 2"), output.count("prepared")) == (1, 1)
    assert sorted(re.findall(r"(\d)/4 in code: it's so", output)) == list("0123")


def test_a_failure_is_the_scripts_and_is_told_once_and_kept():
    done = rehearse(START + "srun muster run -- sh -c '[ $RANK = 0 ] && exec sleep 600; exit 7'\n")
    assert (done.returncode, done.stderr.count("the job failed with status 7")) == (7, 1)
    [report] = Path().glob("muster-*/muster-failure-trainer-1.json")
    assert json.loads(report.read_text())["rank"] == 1


def test_a_fault_is_for_the_steps():
    done = rehearse(
        START + "srun muster run -- sh -c 'echo up; exec sleep 600'\necho after $?\n", "--fault", "kill:1@/1. up/"
    )
    assert "after 69" in succeeded(done)


def test_a_rehearsal_never_reaches_a_real_slurm():
    Path("scontrol").write_text("#!/bin/sh\ntouch reached\n")
    Path("scontrol").chmod(0o755)
    Path("squeue").symlink_to("scontrol")
    Path("job.sbatch").write_text(
        START + "scontrol requeue 1\nsrun muster run --requeue --time-limit 200ms -- sleep 600\n"
    )
    done = muster("emulate", "--job", "job.sbatch", env={"PATH": f"{Path.cwd()}:/usr/bin:/bin"})
    assert (done.returncode, Path("reached").exists()) == (124, False)
