"""The Job handle, from C++ and from Python."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import BUILD, MUSTER, Process, family, live_processes, run, succeeded, wait_until

HANDLE = BUILD / "tests/job_handle"
SAVES_WHEN_STOPPED = ["sh", "-c", "trap 'sleep 0.3; touch saved; exit' TERM; touch up; while :; do sleep 0.01; done"]
AWAIT_UP = "while not os.path.exists('up'): time.sleep(0.01)"


def python_program(text):
    Path("program.py").write_text(f"import os, signal, sys, threading, time\nimport muster\n{text}\n")
    return ["env", f"PYTHONPATH={BUILD}/lib/muster/packages", sys.executable, "program.py"]


def test_the_example_stops_one_job_and_names_the_others_culprit(build_example):
    done = run([build_example("two_jobs") / "two_jobs"])
    assert succeeded(done).splitlines()[:5] == [
        "the endless job has 2 workers",
        "the endless job ended with status 143",
        "the faulty job ended with status 1",
        "  the culprit is rank 1, at line 4",
        "  error: ModuleNotFoundError: No module named 'no_such_package'",
    ]
    assert re.search(r"cause: \w", done.stdout)
    assert (done.stderr, live_processes()) == ("", [])


def test_the_callback_gets_the_journals_events_without_a_log_folder():
    lines = [line for line in succeeded(run([HANDLE, "events"])).splitlines() if not line.startswith("progress")]
    assert "metrics 00.5" in lines
    assert lines[-2] == "end 1"
    others = [line for line in lines if not line.startswith("metrics")]
    assert others == ["job 0", "join 0", "start 0", "stop 0", "start 1", "finish 1", "end 1", "kind 0, status 0: "]


def test_options_reach_the_job_and_the_handles_own_means_do_not():
    Path("work").mkdir()
    assert succeeded(run([HANDLE, "options"])) == "kind 0, status 0: \n"
    assert "[rank 1] 1 mine unset it's $HOME 0 1 2 3\n" in Path("job.log").read_text()


def test_mistakes_are_outcomes_that_name_them():
    wrong_option, no_program, no_folder = succeeded(run([HANDLE, "mistakes"])).splitlines()
    assert wrong_option.startswith("kind 6, status 2: --procs-per-node is '0'")
    assert re.match("kind 6, status 127: .*no-such-program", no_program)
    assert no_folder == "caught the job's folder absent is no folder"


def test_a_job_outlives_the_thread_that_started_it():
    running, outcome, ended = succeeded(run([HANDLE, "outlives-its-thread"])).splitlines()
    assert (running, ended, Path("saved").exists()) == ("running and on", "ended", True)
    assert re.fullmatch("kind 2, status 143: .* received SIGTERM", outcome)


def test_a_handle_that_is_destroyed_waits_for_the_save():
    succeeded(run(["sh", "-c", f"{HANDLE} destroyed >log 2>&1; test -e saved"]))


@pytest.mark.parametrize("language", ["C++", "Python"])
def test_the_workers_save_when_the_caller_is_killed(language):
    text = f"job = muster.Job({SAVES_WHEN_STOPPED})\n{AWAIT_UP}\nos.kill(os.getpid(), signal.SIGKILL)"
    run([HANDLE, "killed"] if language == "C++" else python_program(text))
    wait_until(lambda: not live_processes(), "the job to end")
    assert Path("saved").exists()


@pytest.mark.parametrize("as_pid_1", [False, True])
@pytest.mark.parametrize("language", ["C++", "Python"])
def test_an_entrypoint_dies_of_sigterm_only_when_the_workers_have_saved(language, as_pid_1):
    text = f"muster.Job({SAVES_WHEN_STOPPED}).wait()\nprint('went on')"
    program = [HANDLE, "entrypoint"] if language == "C++" else python_program(text)
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"] if as_pid_1 else []
    shell = Process(["sh", "-c", '"$@" >log 2>&1; echo $?; ls saved', "sh", *container, *program])
    wait_until(Path("up").exists, "the worker")
    os.kill(family(shell.pid)[2 if as_pid_1 else 1], signal.SIGTERM)
    assert (shell.wait(), shell.output.split()[-2:]) == (0, ["143", "saved"])
    assert not re.search("went on|kind", Path("log").read_text())


def test_an_early_stop_is_heeded_though_the_caller_ignores_sigterm():
    text = "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
    text += "with muster.Job(['sleep', 600]) as job: pass\nprint(job.wait()[:2])"
    assert succeeded(run(python_program(text))) == "('signal', 143)\n"


def test_a_callback_that_throws_stops_the_job():
    assert run([HANDLE, "callback-throws"]).stdout == "caught mine\n"
    text = "with muster.Job(['sleep', 600], on_event=lambda event: 1 / 0) as job:\n"
    text += "    while job.status().phase != 'ended': pass"
    assert "ZeroDivisionError" in run(python_program(text)).stderr


def test_a_callback_can_stop_the_job_and_the_caller_can_kill_it():
    stopped, killed = succeeded(run([HANDLE, "stops-early"])).splitlines()
    assert stopped.startswith("kind 2, status 143: ")
    assert killed == "kind 3, status 137: muster was killed by SIGKILL"
    text = """
print(muster.Job(["sleep", 600], on_event=lambda event: event.kind == "start" and event.stop_job()).wait().status)
job = muster.Job(["sleep", 600])
job.kill()
print(job.wait().status)
"""
    assert succeeded(run(python_program(text))) == "143\n137\n"


def test_the_outcome_is_right_in_a_caller_that_ignores_sigchld_has_no_input_and_forks():
    assert succeeded(run([HANDLE, "odd-caller"])).startswith("kind 1, status 3: ")
    text = """
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
os.close(0)
with muster.Job(["sh", "-c", "until [ -e forked ]; do sleep 0.01; done; exit 3"]) as job:
    read_end, write_end = os.pipe()
    if os.fork() == 0:
        sys.exit()
    os.close(write_end)
    os.read(read_end, 1)
    open("forked", "w").close()
    print(job.wait()[:2])
"""
    assert succeeded(run(python_program(text))) == "('worker', 3)\n"


def test_pythons_exit_waits_for_the_save():
    program = python_program(f"muster.Job({SAVES_WHEN_STOPPED})\n{AWAIT_UP}")
    succeeded(run(["sh", "-c", '"$@" >log 2>&1; test -e saved', "sh", *program]))


def test_a_secret_in_the_jobs_id_reaches_no_callback():
    env = {"HF_TOKEN": "hf_0123456789", "AZUREML_RUN_ID": "run-hf_0123456789"}
    output = succeeded(run(python_program("muster.Job(['true'], on_event=print).wait()"), env))
    assert ("'job_id': 'run-" in output, "hf_0123456789" in output) == (True, False)


def test_python_has_the_same_handle():
    Path("faulty.py").write_text("import os\nif os.environ['RANK'] == '1':\n    import no_such_package\n")
    text = f"""
events = []
started = []
thread = threading.Thread(target=lambda: started.append(muster.Job({SAVES_WHEN_STOPPED}, output="log")))
thread.start()
thread.join()
with started[0] as endless:
    faulty = muster.Job([sys.executable, "faulty.py"], procs_per_node=2, grace=0.5, on_event=events.append).wait(100)
    {AWAIT_UP}
    print(endless.wait(0.1), endless.status().phase, [worker.rank for worker in endless.status().workers])
print(endless.wait().kind, endless.wait().status, endless.status().phase, os.path.exists("saved"))
print(faulty.kind, faulty.culprit.rank, faulty.culprit.line, faulty.culprit.error, bool(faulty.cause))
print(events[0].kind, events[-1].kind, muster.Job(["true"], spares=-1).wait().summary)
"""
    assert succeeded(run(python_program(text))).splitlines() == [
        "None running [0]",
        "signal 143 ended True",
        "worker 1 3 ModuleNotFoundError: No module named 'no_such_package' True",
        "job end --spares is '-1'; expected a whole number from 0 to 65536",
    ]


def test_each_replicas_handle_gets_the_outcome_and_the_emulator_still_follows_the_leader():
    text = """
outcome = muster.Job(["sh", "-c", sys.argv[1]], min_nodes=2, run_options=["--last-call", "0s"]).wait()
print("outcome", outcome.kind, outcome.culprit and outcome.culprit.rank)
"""
    emulator = [MUSTER, "emulate", "--platform", "local", "--nodes", 3, "--fault", "absent:2", "--"]
    output = succeeded(run([*emulator, *python_program(text), "exit $RANK"]))
    assert output.count("outcome worker 1") == 2
