"""--before and --after, which run once for the whole job."""

from pathlib import Path

import pytest
from harness import emulate, muster, succeeded


def note(words):
    return f"sh -c 'echo {words} >> order'"


def order():
    return Path("order").read_text().splitlines()


@pytest.mark.parametrize("platform", ["vertex", "azureml --distribution mpi --replicas-per-node 2", "slurm"])
def test_steps_run_once_in_order_and_as_no_rank(platform):
    steps = ["--before", note("a$RANK$WORLD_SIZE"), "--before", note("b"), "--after", note("z$RANK")]
    succeeded(emulate(platform, "run", "--setup", note("setup"), *steps, "--", "sh", "-c", "echo work >> order"))
    workers = 4 if "mpi" in platform else 2
    assert order() == ["setup", "setup", "a", "b", *["work"] * workers, "z"]


def test_waiting_for_a_silent_step_is_no_hang():
    succeeded(emulate("vertex", "run", "--hang-timeout", "500ms", "--before", "sleep 2", "--", "true"))


def test_a_failed_step_is_reported_and_ends_the_job():
    failing = "python3 -c 'import absent'"
    done = emulate("vertex", "run", "--before", failing, "--after", note("after"), "--", "touch", "order")
    assert (done.returncode, Path("order").exists()) == (1, False)
    assert done.stderr.count("the job failed with status 1: --before on node 0") == 2
    assert "No module named 'absent'" in done.stderr


def test_after_does_not_follow_a_failure():
    assert (muster("run", "--after", note("after"), "false").returncode, Path("order").exists()) == (1, False)


@pytest.mark.parametrize(
    ("failing", "expected"),
    [
        ("before", ["first", "before", "before", "work", "after"]),
        ("work", ["first", "before", "work", "work", "after"]),
        ("after", ["first", "before", "work", "after", "after"]),
    ],
)
def test_a_restart_repeats_only_what_has_failed(failing, expected):
    Path("step.sh").write_text(f'echo $1 >> order; [ $1 != {failing} ] || [ "$(grep -c $1 order)" = 2 ]')
    steps = ["--before", note("first"), "--before", "sh step.sh before", "--after", "sh step.sh after"]
    succeeded(muster("run", "--max-restarts", 1, *steps, "--", "sh", "step.sh", "work"))
    assert order() == expected


def test_a_step_may_write_the_script_and_gets_none_of_its_arguments():
    write = "sh -c 'echo \"echo got \\$1\" > made.sh; echo step got $# words' sh"
    output = succeeded(muster("run", "--before", write, "--", "sh", "made.sh", "one"))
    assert ("[before] step got 0 words" in output, "got one" in output) == (True, True)


@pytest.mark.parametrize(("role", "serve"), [("--ps 1", "sleep 600"), ("--evaluators 1", "true")])
def test_a_short_step_does_not_cut_short_the_setup_of_another_role(role, serve):
    setup = "sh -c '[ $MUSTER_ROLE = trainer ] || { sleep 1; touch ready; }'"
    work = (
        f"if [ $MUSTER_ROLE = trainer ]; then until [ -e used ]; do sleep 0.05; done; else mv ready used && {serve}; fi"
    )
    words = ["--framework", "tensorflow", "--setup", setup, "--before", "true"]
    succeeded(emulate(f"vertex {role}", "run", *words, "sh", "-c", work))


@pytest.mark.parametrize("platform", ["slurm --fault gone:1@/exporting/", "vertex --fault kill:1@/exporting/"])
def test_a_step_outlives_a_node_that_only_waits_for_it(platform):
    export = (
        "sh -c 'echo exporting; until grep -qs departure logs/muster-job.jsonl; do sleep 0.05; done; echo z >> order'"
    )
    succeeded(emulate(platform, "run", "--log-dir", "logs", "--after", export, "true"))
    assert order() == ["z"]


def test_a_job_that_slurm_has_queued_again_does_not_repeat_a_step():
    slurm = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "1", "SLURM_JOB_NODELIST": "localhost", "SLURM_NODEID": "0"}
    slurm |= {
        "SLURM_STEP_ID": "0",
        "SLURM_PROCID": "0",
        "SLURM_LOCALID": "0",
        "SLURM_NTASKS": "1",
        "SLURM_STEP_NODELIST": "localhost",
    }
    words = ["run", "--log-dir", "logs", "--before", note("before"), "--", "sh", "-c", "echo work >> order; false"]
    for restarts in ("0", "1", "0"):
        assert muster(*words, env={**slurm, "SLURM_RESTART_COUNT": restarts}).returncode == 1
    assert order() == ["before", "work", "work", "before", "work"]


def test_a_step_leaves_piped_input_to_the_worker():
    assert "data" in succeeded(muster("run", "--before", "sh -c 'cat > /dev/null'", "--", "cat", input="data"))
