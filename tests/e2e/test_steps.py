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
