"""breakpoint() on any rank, and `muster attach`."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import MUSTER, TORCH_PYTHON, Cluster, Process, emulation, muster, run, statuses, succeeded
from terminal import Terminal

SCRIPT = """
import os
answer = 6 * 7
if os.environ["RANK"] == os.environ.get("STOPS", "1"):
    breakpoint()
print("rank", os.environ["RANK"], "has", answer)
"""
WAITS = r"rank 1 on \S+ has stopped at the breakpoint at train.py:5, and waits 10m for `muster attach 1`"
TWO_WORKERS = [MUSTER, "run", "--procs-per-node", 2, "--", "python3", "train.py"]


@pytest.fixture(autouse=True)
def script():
    Path("train.py").write_text(SCRIPT)


def attach(job, *words, **options):
    """Other tests' jobs run on this machine too, so the job has to be named."""
    return muster("attach", "--pid", job.pid, *words, **options)


def attach_on_terminal(job, *words):
    return Terminal([MUSTER, "attach", "--pid", job.pid, *words])


@pytest.mark.parametrize(
    "command",
    [
        emulation("vertex", "run", "--", "python3", "train.py"),
        [MUSTER, "run", "--", TORCH_PYTHON, "-m", "torch.distributed.run", "--nproc-per-node", 2, "train.py"],
    ],
    ids=["emulated", "torchrun"],
)
def test_a_person_reads_a_variable_on_rank_1_and_goes_on(command):
    job = Terminal(command).wait_for(WAITS)
    prompt = attach_on_terminal(job, 1).wait_for(r"\(Pdb\) $")
    prompt.type("p answer + 1\n").wait_for(r"43\s+\(Pdb\) $").type("answer = 5\n").wait_for(r"\(Pdb\) ", 3)
    assert prompt.type("continue\n").wait() == 0
    assert (job.wait(), "rank 1 has 5" in job.screen) == (0, True)


def test_rank_0_has_the_jobs_own_terminal():
    job = Terminal(TWO_WORKERS, {"STOPS": "0"}).wait_for(r"\[rank 0\] \(Pdb\) ")
    assert "on the job's own terminal" in attach(job, 0).stderr
    assert job.type("p answer + 1\n").wait_for("43").type("c\n").wait() == 0


def test_a_rank_at_a_breakpoint_is_not_hung_and_waits_for_the_next_visitor():
    job = Process([*TWO_WORKERS[:2], "--hang-timeout", "1s", *TWO_WORKERS[2:]]).wait_for(WAITS)
    assert "rank 0 does not wait at a breakpoint" in attach(job, 0).stderr
    slow = attach_on_terminal(job).type("import time; time.sleep(2.5); print('slept' * 2)\n").wait_for("sleptslept")
    assert "in use by another" in attach(job).stderr
    assert slow.type("\x04").wait() == 0
    assert "42" in succeeded(attach(job, input="p answer\nc\n"))
    assert job.wait() == 0


def test_a_job_that_waits_at_a_breakpoint_can_be_stopped():
    job = Process(TWO_WORKERS).wait_for(WAITS)
    prompt = attach_on_terminal(job).wait_for(r"\(Pdb\)")
    job.signal(signal.SIGTERM)
    assert (job.wait(), prompt.wait()) == (143, 0)


def test_the_users_own_debugger_is_kept():
    Path("mine.py").write_text("def stop(): print('my own debugger')")
    assert "[rank 1] my own debugger" in succeeded(run(TWO_WORKERS, {"PYTHONBREAKPOINT": "mine.stop"}))
    assert "rank 1 has 42" in succeeded(run(TWO_WORKERS, {"PYTHONBREAKPOINT": "0"}))


@pytest.mark.parametrize("token", ["", "a shared secret"])
def test_a_prompt_crosses_the_network_only_between_proved_replicas(token):
    """Each replica has a temporary folder of its own, as it would on a machine of its own."""
    cluster = Cluster(2, "run", "--", "python3", "train.py", env={"MUSTER_TOKEN": token} if token else {})
    folders = [{"TMPDIR": f"{os.environ['TMPDIR']}/{node}"} for node in range(2)]
    for folder in folders:
        Path(folder["TMPDIR"]).mkdir()
    replicas = [cluster.start(node, folders[node]) for node in range(2)]
    replicas[0].wait_for(WAITS)
    commands = "p answer + 1\nc\n"
    from_afar = attach(replicas[0], 1, env=folders[0], input=commands)
    if token:
        assert "43" in succeeded(from_afar)
    else:
        assert (from_afar.returncode, "so attach there" in from_afar.stderr, from_afar.stdout) == (69, True, "")
        assert "43" in succeeded(attach(replicas[1], 1, env=folders[1], input=commands))
    assert statuses(replicas) == [0, 0]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two users")
def test_another_user_cannot_attach():
    shared = Path(os.environ["TMPDIR"])
    shared.chmod(0o777)
    shutil.copy(MUSTER, shared)
    job = Process(TWO_WORKERS).wait_for(WAITS)
    stranger = {"user": 65534, "group": 65534, "cwd": "/", "input": "c\n"}
    for words in ([], ["--pid", job.pid]):
        done = run([shared / "muster", "attach", *words], **stranger)
        assert (done.returncode, done.stdout) == (69, "")
    succeeded(attach(job, input="c\n"))
    assert job.wait() == 0


def test_stepping_over_the_next_breakpoint_keeps_the_prompt():
    Path("train.py").write_text("import os\nfor turn in range(2 * int(os.environ['RANK'])):\n  breakpoint()\n  pass")
    job = Process(TWO_WORKERS).wait_for("waits 10m")
    assert "101" in succeeded(attach(job, input="n\nn\nn\np turn + 100\nc\n"))
    assert (job.wait(), job.output.count("waits 10m")) == (0, 1)


def test_a_rank_that_runs_towards_a_further_breakpoint_is_announced_there_and_can_hang():
    waiting = "import time\nwhile not os.path.exists('go'): time.sleep(0.05)\npass\ntime.sleep(600)\n"
    Path("train.py").write_text(SCRIPT + waiting)
    job = Process([*TWO_WORKERS[:2], "--hang-timeout", "5s", *TWO_WORKERS[2:]]).wait_for(WAITS)
    assert attach_on_terminal(job).type("b 9\nc\n").wait_for(r"Breakpoint 1(?s:.*)Pdb").type("\x04").wait() == 0
    Path("go").touch()
    job.wait_for("rank 1 on .* has stopped at a breakpoint")
    attach_on_terminal(job).wait_for(r"\(Pdb\)").type("c\n")
    assert job.wait() == 124


def test_ctrl_c_at_the_jobs_own_prompt_only_clears_the_line():
    job = Terminal([MUSTER, "run", "--", "python3", "train.py"], {"STOPS": "0"}).wait_for(r"\(Pdb\) ")
    assert job.type("typo\x03").wait_for(r"\(Pdb\) ", 2).type("c\n").wait() == 0


def test_a_child_of_rank_0_has_no_terminal_and_waits_for_attach():
    script = "import multiprocessing as mp\ndef work(): breakpoint()\nchild = mp.Process(target=work)\nchild.start()"
    job = Terminal([MUSTER, "run", "--", "python3", "-c", script]).wait_for("muster attach 0")
    assert "slow" * 2 in succeeded(attach(job, input="import time; time.sleep(1.5); print('slow' * 2)\nc\n"))
    assert (job.wait(), "BdbQuit" in job.screen) == (0, False)
