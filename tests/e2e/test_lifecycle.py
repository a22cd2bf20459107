"""How a job ends: failures, signals, lost replicas and restarts."""

import contextlib
import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import (
    IDLE,
    MUSTER,
    Cluster,
    Process,
    emulate,
    emulation,
    family,
    live_processes,
    muster,
    run,
    statuses,
    wait_until,
    with_cgroup,
)

TRAPS = [
    "sh",
    "-c",
    "trap 'echo term; sleep 0.3; echo saved; exit 0' TERM; trap 'echo usr' USR1 USR2;"
    "echo up; while :; do sleep 600 & wait; done",
]


def all_up(cluster, pattern="up"):
    return [replica.wait_for(pattern) for replica in cluster.start_all()]


def test_one_failure_ends_every_replica_with_one_report():
    script = 'if [ $RANK = 1 ]; then echo "key $MY_TOKEN"; echo broken >&2; exit 3; fi; exec sleep 600'
    replicas = Cluster(3, "run", "--", "sh", "-c", script, env={"MY_TOKEN": "hunter2-a"}).start_all()
    assert statuses(replicas) == [3, 3, 3]
    [report] = {replica.report() for replica in replicas}
    assert re.fullmatch(r".*rank 1 on node 1 \(.+\) exited with status 3.*\n  \| key <redacted>\n  \| broken\n", report)
    assert live_processes() == []


def test_a_killed_worker_is_not_called_out_of_memory_without_evidence():
    done = muster("run", "--", "sh", "-c", "kill -9 $$")
    assert done.returncode == 137
    assert "was killed by SIGKILL" in done.stderr
    assert "memory" not in done.stderr


def test_out_of_memory_is_named_on_the_cgroups_evidence():
    cgroup = with_cgroup({"memory.max": 2**30, "memory.events": "oom_kill 0"})
    done = run([*cgroup, MUSTER, "run", "sh", "-c", "echo oom_kill 1 > /sys/fs/cgroup/memory.events; kill -9 $$"])
    assert done.returncode == 137
    assert re.search("rank 0 on node 0 .* SIGKILL: out of memory.* 1024 MiB", done.stderr)


def test_a_victim_that_dies_first_does_not_take_the_blame():
    script = """
if [ $RANK = 0 ]; then echo $$ > pid; echo 'Connection reset by peer'; exit 1; fi
until [ -s pid ] && ! kill -0 $(cat pid) 2>/dev/null; do sleep 0.01; done; sleep 0.1; echo ValueError; exit 4"""
    replicas = Cluster(2, "run", "--", "sh", "-c", script).start_all()
    assert statuses(replicas) == [4, 4]
    assert "ValueError" in replicas[0].report()


def test_the_report_reaches_the_failure_file_and_the_log_folder_and_logs_are_json():
    env = {"TERMINATION_LOG": "termination", "AIP_TENSORBOARD_LOG_DIR": "logs"}
    script = r"""printf '"},{\377\n'; exit $((RANK * 3))"""
    replicas = Cluster(2, "run", "--", "sh", "-c", script, vertex=True, env=env).start_all()
    assert statuses(replicas) == [3, 3]
    last = json.loads(replicas[0].output.splitlines()[-1])
    assert (last["severity"], last["message"][-8:]) == ("ERROR", ' | "},{\ufffd')
    assert Path("termination").read_bytes().startswith(b"the job failed with status 3: rank 1")
    saved = json.loads(Path("logs/muster-failure-trainer-0.json").read_text())
    assert (saved["rank"], saved["node"], saved["status"], saved["last_lines"]) == (1, 1, 3, ['"},{\ufffd'])


@pytest.mark.parametrize(("content", "status"), [(None, 127), ("not executable", 126), ("#!/bin/sh\r\n", 126)])
def test_a_command_that_cannot_run(content, status):
    if content:
        Path("program").write_bytes(content.encode())
        Path("program").chmod(0o755 if content.startswith("#!") else 0o644)
    assert statuses(Cluster(2, "run", "--max-restarts", 3, "--", "./program").start_all()) == [status, status]


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("process", ["init", "supervisor"])
def test_a_killed_replica_takes_its_workers_along_and_is_named(victim, process):
    replicas = all_up(Cluster(2, "run", "--", "sh", "-c", "setsid sleep 600 & echo up; wait"))
    os.kill(family(replicas[victim].pid)[process == "supervisor"], signal.SIGKILL)
    assert replicas[1 - victim].wait() == 69
    assert re.search(f"trainer {victim} .* was lost", replicas[1 - victim].report())
    replicas[victim].wait()
    wait_until(lambda: not live_processes(), "the workers' end")


@pytest.mark.parametrize("whole_container", [False, True])
def test_a_killed_replica_is_the_cause_whatever_its_victim_says(whole_container):
    os.mkfifo("wire")
    script = "if [ $RANK = 1 ]; then exec 3>wire; echo up; exec sleep 600; fi; exec <wire; echo up; read x; exit 1"
    replicas = all_up(Cluster(2, "run", "--", "sh", "-c", script))
    for pid in family(replicas[1].pid)[: None if whole_container else 1]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    assert replicas[0].wait() == 69


@pytest.mark.parametrize("victim", [0, 1])
def test_a_frozen_replica_is_noticed(victim):
    replicas = all_up(Cluster(2, "run", "--peer-timeout", "1s", "--", *IDLE))
    replicas[victim].freeze()
    assert replicas[1 - victim].wait() == 69
    assert re.search(f"trainer {victim} .* no heartbeat for 1s", replicas[1 - victim].report())


def test_a_join_that_times_out_names_who_never_came():
    cluster = Cluster(4, "run", "--join-timeout", "3s", "--", "true")
    replicas = [cluster.start(0), cluster.start(2)]
    assert statuses(replicas) == [69, 69]
    assert all("waiting for trainer 1, trainer 3" in replica.output for replica in replicas)
    assert all("trainer 1, trainer 3 never joined within 3s" in replica.report() for replica in replicas)


def test_a_silent_job_ends_with_its_workers_states():
    replicas = Cluster(2, "run", "--hang-timeout", "500ms", "--", *IDLE).start_all()
    assert statuses(replicas) == [124, 124]
    assert re.search(r"rank 1: sleep \(pid \d+\) is sleeping", replicas[1].output)


@pytest.mark.parametrize("sign", ["echo .", "echo {} >> $MUSTER_METRICS"])
def test_one_workers_signs_of_life_are_enough(sign):
    script = f"for i in $(seq 25); do [ $RANK = 0 ] || {sign}; sleep 0.1; done"
    assert statuses(Cluster(2, "run", "--hang-timeout", "1500ms", "--", "sh", "-c", script).start_all()) == [0, 0]


@pytest.mark.parametrize("signalled", [[0], [1], [0, 1]])
def test_sigterm_reaches_every_worker_once(signalled):
    replicas = all_up(Cluster(2, "run", "--grace", "1h", "--", *TRAPS))
    for index in signalled:
        replicas[index].signal(signal.SIGTERM)
    assert statuses(replicas) == [143, 143]
    assert all(re.findall(r"\] (term|saved)", replica.output) == ["term", "saved"] for replica in replicas)
    assert "received SIGTERM" in replicas[0].report()


def test_a_worker_behind_a_shell_has_time_to_save():
    slow = """import signal, time
signal.signal(15, lambda *_: (time.sleep(4), print('saved'), exit()))
print('up')
time.sleep(600)"""
    replica = Process([MUSTER, "run", "--", "sh", "-c", f'{sys.executable} -c "{slow}"; true']).wait_for("up")
    replica.signal(signal.SIGTERM)
    assert (replica.wait(), "saved" in replica.output) == (143, True)


def test_sigkill_follows_the_grace_period():
    replica = Process([MUSTER, "run", "--grace", "100ms", "--", "sh", "-c", "trap '' TERM; echo up; sleep 600"])
    replica.wait_for("up").signal(signal.SIGTERM)
    assert (replica.wait(), live_processes()) == (143, [])


def test_user_signals_stop_nothing():
    replica = Process([MUSTER, "run", "--", *TRAPS]).wait_for("up")
    for count, number in enumerate([signal.SIGUSR1, signal.SIGUSR2], 1):
        replica.signal(number)
        replica.wait_for("usr", count)
    assert replica.popen.poll() is None


def test_as_pid_1_it_reaps_and_obeys_sigterm():
    script = """orphan=$(sh -c 'true & echo $!'); while [ -e /proc/$orphan ]; do sleep 0.01; done
echo reaped; kill 1; sleep 600"""
    done = run(["unshare", "-rpf", "--mount-proc", MUSTER, "run", "--", "sh", "-c", script])
    assert (done.returncode, done.stdout) == (143, "reaped\n")


@pytest.mark.parametrize("others", ["exec sleep 600", "exit 1"])
def test_a_restart_has_one_attempt_number_and_fresh_ports(others):
    script = f"""echo $MASTER_PORT > port-$MUSTER_ATTEMPT-$RANK; [ $MUSTER_ATTEMPT = 2 ] && exit
until [ -s port-$MUSTER_ATTEMPT-$((1 - RANK)) ]; do sleep 0.01; done; [ $RANK = 1 ] && exit 1; {others}"""
    assert statuses(Cluster(2, "run", "--max-restarts", 2, "--", "sh", "-c", script).start_all()) == [0, 0]
    ports = [{Path(f"port-{attempt}-{rank}").read_text() for rank in (0, 1)} for attempt in range(3)]
    assert [len(same) for same in ports] == [1, 1, 1]
    assert ports[0] != ports[1] != ports[2]


def test_restarts_run_out():
    done = muster("run", "--max-restarts", 2, "--", "sh", "-c", "echo $MUSTER_ATTEMPT; exit 5")
    assert (done.returncode, done.stdout) == (5, "0\n1\n2\n")


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_replica_that_the_platform_brings_back_rejoins(victim, number):
    script = "echo up $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 1 ] || exec sleep 600"
    cluster = Cluster(3, "run", "--", "sh", "-c", script, vertex=True)
    replicas = all_up(cluster)
    replicas[victim].signal(number)
    assert replicas[victim].wait() == (-9 if number == signal.SIGKILL else 143)
    replicas[victim] = cluster.start(victim)
    assert statuses(replicas) == [0, 0, 0]
    assert all("up 1" in replica.output for replica in replicas)


@pytest.mark.parametrize(("server", "status"), [("exec sleep 600", 0), ("exit 6", 6), ("exit 0", 1)])
def test_a_parameter_server_is_stopped_but_must_not_die(server, status):
    script = f"[ $MUSTER_ROLE = ps ] && {server}; sleep {600 if status else 0}"
    done = emulate("vertex --ps 1", "run", "--framework", "tensorflow", "--", "sh", "-c", script)
    assert (done.returncode, live_processes()) == (status, [])


@pytest.mark.parametrize("error", ["ConnectionResetError: the upload failed", "ValueError: no such shard"])
def test_a_trainer_that_fails_under_parameter_servers_fails_the_job(error):
    script = f"""[ $MUSTER_ROLE = ps ] && exec sleep 600
[ $MUSTER_RANK = 1 ] && {{ echo {error}; exit 3; }}; until [ -e go ]; do sleep 0.01; done"""
    job = Process(
        emulation("vertex --ps 1", "run", "--framework", "tensorflow", "--log-level", "debug", "sh", "-c", script)
    )
    job.wait_for("leader: Result")
    Path("go").touch()
    assert job.wait() == 3


def test_a_killed_supervisor_leaves_a_report():
    done = muster("run", "--log-dir", "logs", "--", "sh", "-c", "kill -KILL $PPID; sleep 600")
    assert (done.returncode, live_processes()) == (137, [])
    assert done.stderr.endswith("supervisor, which was killed by SIGKILL\n")
    assert json.loads(Path("logs/muster-failure-trainer-0.json").read_text())["signal"] == 9


def test_a_job_that_has_recovered_leaves_no_failure_file():
    script = "echo up $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 1 ] || exec sleep 600"
    cluster = Cluster(2, "run", "--log-dir", "logs", "sh", "-c", script, vertex=True, env={"TERMINATION_LOG": "why"})
    replicas = all_up(cluster)
    replicas[1].signal(signal.SIGTERM)
    assert replicas[1].wait() == 143
    assert list(Path("logs").glob("muster-failure-*")) and Path("why").read_text()
    assert statuses([replicas[0], cluster.start(1)]) == [0, 0]
    assert (list(Path("logs").glob("muster-failure-*")), Path("why").read_text()) == ([], "")


def test_the_summary_is_within_what_kubernetes_keeps():
    script = "import sys; open('why', 'w').write('first ' + 'é' * 5000 + ' last'); sys.exit('ValueError: ' + 'x' * 300)"
    cluster = Cluster(1, "run", sys.executable, "-c", script, vertex=True, env={"TERMINATION_LOG": "why"})
    assert cluster.start(0).wait() == 1
    kept = Path("why").read_bytes()[-4096:].decode()
    assert re.match(r"the job failed with status 1: .*\nfirst é+ \[\.\.\.\] é+ last\n  \| ValueError", kept)


def test_an_evaluators_failure_lets_the_trainers_finish_and_then_fails_the_job():
    script = "[ $MUSTER_ROLE = evaluator ] && exit 9; until [ -e go ]; do sleep 0.01; done; touch done-$RANK"
    job = Process(emulation("vertex --evaluators 1", "run", "--", "sh", "-c", script))
    job.wait_for("evaluator 0 .* exited with status 9; the job goes on")
    Path("go").touch()
    assert (job.wait(), len(list(Path().glob("done-*")))) == (9, 2)


@pytest.mark.parametrize(
    ("platform", "status", "words"),
    [
        ("vertex --fault kill:1@/up.0/", 0, "up 1"),
        ("vertex --fault preempt:0@/up.0/ --fault late:1@100ms", 0, "up 1"),
        ("azureml --fault kill:1@/up.0/", 69, "was lost"),
        ("azureml --fault preempt:1@/up.0/", 143, "received SIGTERM"),
        ("local --fault freeze:0@/up.0/", 69, "no heartbeat"),
        ("vertex --fault absent:1", 69, "trainer 1 never joined"),
        ("vertex --fault late:1@/no.such.line/", 69, "no line matched 'no.such.line' of --fault"),
    ],
)
def test_emulated_faults(platform, status, words):
    script = "echo up $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 1 ] || exec sleep 600"
    one_never_starts = "absent" in platform or "no.such.line" in platform
    options = ["--peer-timeout", "2s", "--join-timeout", "3s" if one_never_starts else "1m"]
    done = emulate(platform, "run", *options, "--", "sh", "-c", script)
    assert (done.returncode, live_processes()) == (status, [])
    assert words in done.stdout + done.stderr


def test_a_late_node_can_wait_for_a_line():
    done = emulate("vertex --fault late:1@/waiting.for.trainer.1/", "run", "true")
    assert (done.returncode, "waiting for trainer 1" in done.stderr) == (0, True)


def test_an_ambiguous_pattern_does_not_hold_the_emulator():
    done = muster("emulate", "--platform", "local", "--fault", "kill:0@/(.|a)*x/", "--", "echo", "a" * 5000)
    assert (done.returncode, "no line matched" in done.stderr) == (0, True)


def test_a_fault_can_come_at_a_time():
    done = muster("emulate", "--platform", "local", "--fault", "kill:0@10ms", "--", "sleep", 600)
    assert (done.returncode, "fault: killing" in done.stderr) == (137, True)


@pytest.mark.parametrize(("platform", "output"), [("vertex", ""), ("local", "[trainer-1] done\n")])
def test_the_emulator_ends_the_job_by_the_platforms_rule(platform, output):
    done = muster(
        "emulate", "--platform", platform, "--nodes", 2, "--", "sh", "-c", "[ $RANK = 0 ] || { sleep 4; echo done; }"
    )
    assert (done.returncode, done.stdout) == (0, output)
