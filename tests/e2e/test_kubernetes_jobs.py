"""Indexed Jobs and JobSets: their pods' variables, and their files."""

import json
import re
import signal
from pathlib import Path

import pytest
from checking import assert_problems, check
from harness import JOBS, MUSTER, ROOT, Process, emulate, free_port, inspect, muster, succeeded, wait_until

JOB = (ROOT / "examples/kubernetes/job.yaml").read_text()
JOB_SET = (ROOT / "examples/kubernetes/jobset.yaml").read_text()
SHOW_PLACE = "sh, -c, 'echo place $RANK/$WORLD_SIZE'"


def pod(index, name, **more):
    return {"JOB_COMPLETION_INDEX": str(index), "HOSTNAME": name, **more}


@pytest.mark.parametrize(
    ("env", "index", "leader"),
    [
        (pod(3, "heron-3.pods.invalid"), 3, "heron-0.pods.invalid"),
        (pod(3, "run-3-3.invalid"), 3, "run-3-0.invalid"),
        (pod(1, "set-a-1-1.invalid", MUSTER_JOB_INDEX="1", MUSTER_JOB_COUNT="2"), 3, "set-a-0-0.invalid"),
        (pod(2, "a-node", MASTER_ADDR="first.invalid"), 2, "first.invalid"),
        (pod(2, "a-node", MUSTER_OPT_LEADER="first.invalid:7", MUSTER_OPT_NODE_RANK="1"), 1, "first.invalid"),
    ],
)
def test_the_count_is_enough(env, index, leader):
    found = inspect(env, "--nodes", "4")
    assert (found["platform"], found["replica"]["index"], found["leader"]["host"]) == ("kubernetes", index, leader)


@pytest.mark.parametrize(
    ("env", "options", "cure"),
    [
        (pod(0, "heron-0.invalid"), [], "pass --nodes"),
        (pod(2, "heron-2.invalid"), ["--nodes", "2"], "more pods than --nodes 2"),
        (pod(1, "heron-1"), ["--nodes", "2"], "no subdomain"),
        (pod(1, "a-node.invalid"), ["--nodes", "2"], "pass --leader"),
    ],
)
def test_a_pod_that_cannot_tell_its_place_is_refused(env, options, cure):
    done = muster("run", *options, "--", "true", env=env)
    assert (done.returncode, cure in done.stderr) == (78, True)
    assert muster("run", "--final-status", "42", *options, "--", "true", env=env).returncode == 42


@pytest.mark.parametrize("option", ["--independent", "--nodes=1"])
def test_pods_may_work_apart(option):
    assert succeeded(muster("run", option, "--", "printenv", "WORLD_SIZE", env=pod(5, "heron-5"))) == "1\n"


@pytest.mark.parametrize(("worker", "status"), [("import absent", 42), ("exit(3)", 3)])
def test_the_final_status_is_only_for_what_would_fail_again(worker, status):
    done = emulate("kubernetes", "run", "--final-status", "42", "--", "python3", "-c", worker)
    assert (done.returncode, done.stderr.count(f"the job failed with status {status}")) == (status, 2)


@pytest.mark.parametrize("platform", ["kubernetes", "kubeflow"])
def test_the_others_wait_for_a_pod(platform):
    worker = "echo up $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 1 ] || exec sleep 600"
    assert "up 1" in succeeded(emulate(f"{platform} --fault kill:1@/1..up.0/", "run", "--", "sh", "-c", worker))


def start_pods(*options):
    """Each worker saves until the file `go-RANK` is there."""
    save = "echo saving; until [ -e go-$RANK ]; do sleep 0.05; done; exit"
    saver = f"trap '{save}' TERM; echo up; while :; do sleep 0.05; done"
    command = [MUSTER, "run", "--nodes", 2, "--leader", f"127.0.0.1:{free_port()}", "--log-dir", "logs", *options]
    return [Process([*command, "--", "sh", "-c", saver], pod(index, "a")) for index in range(2)]


def test_the_report_is_written_before_the_save_and_the_leader_stays_for_the_others():
    leader, other = (one.wait_for("up") for one in start_pods("--log-level", "debug"))
    Path("go-0").touch()
    leader.signal(signal.SIGTERM)
    report = Path("logs/muster-failure-trainer-0.json")
    other.wait_for("saving")
    wait_until(lambda: report.exists() and report.read_text().endswith("}\n"), "the report")
    assert "trainer 0" in json.loads(report.read_text())["summary"]
    leader.wait_for("rank 0 exited")
    assert "Release" not in leader.output
    Path("go-1").touch()
    assert leader.wait() == 143


def test_an_explicit_grace_is_the_limit():
    leader, _ = (one.wait_for("up") for one in start_pods("--grace", "300ms"))
    leader.signal(signal.SIGTERM)
    assert (leader.wait(), "within 300ms (--grace)" in leader.output) == (143, True)


@pytest.mark.parametrize(
    ("text", "size"),
    [(JOB, 2), (JOB_SET, 4), (JOB.replace('--nodes, "2"', "--independent"), 1)],
    ids=["Job", "JobSet", "apart"],
)
def test_the_files_are_rehearsed(text, size):
    Path("job.yaml").write_text(text.replace("python, train.py", SHOW_PLACE))
    places = re.findall(r"place (\S+)", succeeded(muster("emulate", "--job", "job.yaml")))
    assert set(places) == {f"{rank}/{size}" for rank in range(size)}


def test_a_job_with_most_of_what_a_pod_can_have_is_good():
    assert_problems(muster("check", JOBS / "kubernetes-full.json"), 0)


def with_container(line):
    return JOB.replace("          args:", f"          {line}\n          args:")


@pytest.mark.parametrize(
    ("text", "line", "pattern"),
    [
        (with_container("resources: {limits: {nvidia.com/gpus: 4}}"), 30, "no node offers.*write nvidia.com/gpu"),
        (with_container("resources: {limits: {gpu: 4}}"), 30, "write nvidia.com/gpu"),
        (with_container("resources: {limits: {memory: 16GB}}"), 30, "16Gi"),
        (with_container("resources: {limits: {cpu: 1}, requests: {cpu: 1500m}}"), 30, "above its limit"),
        (with_container("working_dir: /app"), 30, "write workingDir"),
        (with_container("env: [{name: DEBUG, value: yes}]"), 30, "put it in quotes"),
        (with_container("imagePullPolicy: always"), 30, "write Always"),
        (JOB.replace("[{name: shm, mountPath", "[{name: smh, mountPath"), 31, "no such volume"),
        (JOB.replace("      restartPolicy: Never\n", ""), 22, "write Never or OnFailure"),
        (JOB.replace("Never", "OnFailure"), 24, "cannot go with a podFailurePolicy"),
        (JOB.replace("kind: Job", "kind: job"), 11, "write Job"),
        (JOB.replace("parallelism: 2", "parallelism: '2'"), 16, "take the quotes away"),
        (JOB.replace("parallelism: 2", "parallelism: 1"), 16, "would wait for the others"),
        (JOB.replace('--nodes, "2", ', ""), 29, "pass --nodes 2"),
        (JOB.replace('"2"', '"3"'), 29, "the job has 2 pods"),
        (JOB.replace("      subdomain: heron\n", ""), 22, "headless Service"),
        (JOB.replace("job-name: heron", "job-name: egret"), 8, "does not select"),
        (JOB.replace("  clusterIP: None\n", ""), 5, "clusterIP: None"),
        (JOB_SET.replace("MUSTER_JOB_COUNT", "COUNT"), 18, "counts its pods from 0"),
        (JOB_SET.replace("  replicatedJobs", "  netwrok: {}\n  replicatedJobs"), 6, "write network"),
    ],
    ids=range(20),
)
def test_one_problem(text, line, pattern):
    assert_problems(check(text), 78, (line, pattern))
