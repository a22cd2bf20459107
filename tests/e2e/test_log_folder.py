"""Jobs that share a log folder, and folders that cannot be written."""

import json
import re
import signal
from pathlib import Path

import pytest
from harness import BUILD, MUSTER, Cluster, Process, muster, run, statuses, succeeded, wait_until

LOGS = ["--log-dir", "logs", "--rank-logs"]
# Its arguments are its name and its status. It ends when a file has its name.
WORKER = ["sh", "-c", 'echo $0; echo "{\\"$0\\": 1}" >> $MUSTER_METRICS; until [ -e $0 ]; do sleep 0.01; done; exit $1']


def start(name, status, nodes=1, has_id=False):
    env = {"CLOUD_ML_JOB_ID": name} if has_id else {}
    replicas = Cluster(nodes, "run", *LOGS, "--", *WORKER, name, status, vertex=has_id, env=env).start_all()
    wait_until(lambda: texts("*rank-*.log").count(f"{name}\n") == nodes, "the ranks' logs")
    return replicas


def finish(name, replicas):
    Path(name).touch()
    return statuses(replicas)


def texts(pattern):
    return sorted(file.read_text() for file in Path("logs").glob(pattern))


def reported_statuses(pattern="muster-failure-*"):
    return sorted(json.loads(text)["status"] for text in texts(pattern))


def page(*options):
    return Path(succeeded(muster("report", "logs", *options)).strip()).read_text()


@pytest.mark.parametrize(("nodes", "has_id"), [(1, False), (2, False), (2, True)])
def test_a_success_leaves_the_job_beside_it_its_report_and_its_verdict(nodes, has_id):
    first = start("alpha", 0, nodes, has_id)
    second = start("omega", 3, nodes, has_id)
    assert finish("omega", second) == [3] * nodes
    assert finish("alpha", first) == [0] * nodes
    assert reported_statuses() == [3] * nodes
    assert Path("logs/rank-0.log").read_text() == "alpha\n"
    assert texts("*rank-*.log") == ["alpha\n"] * nodes + ["omega\n"] * nodes
    assert "another job is using the log folder" in second[0].output

    journals = [{json.loads(line)["run"] for line in text.splitlines()} for text in texts("muster-job*.jsonl")]
    assert [len(runs) for runs in journals] == [1, 1]
    last = page()
    assert ("<h1>The job failed with status 3" in last, "omega: 1" in last, "alpha: 1" in last) == (True, True, False)
    choice = "alpha" if has_id else re.search(r"chooses: (\w+)", last)[1]
    other = page("--job", choice)
    assert ("<h1>The job succeeded" in other, "omega: 1" in other, "alpha: 1" in other) == (True, False, True)
    assert muster("report", "logs", "--job", "neither").returncode == 78
    assert list(Path("logs").glob(".*")) == []


def test_two_failures_side_by_side_keep_both_reports():
    first, second = start("alpha", 3), start("omega", 4)
    assert (finish("alpha", first), finish("omega", second)) == ([3], [4])
    assert (reported_statuses(), reported_statuses("muster-failure-trainer-0.json")) == ([3, 4], [3])
    assert "the failure report is in" in second[0].output


@pytest.mark.parametrize("env", [{}, {"LD_PRELOAD": str(BUILD / "tests/libbucket_mount.so")}], ids=["disk", "bucket"])
def test_a_rerun_has_the_usual_names_and_keeps_what_was_there(env):
    assert finish("alpha", start("alpha", 3, nodes=2)) == [3, 3]
    Path("omega").touch()
    assert muster("run", *LOGS, "--", *WORKER, "omega", 4, env=env).returncode == 4
    assert (reported_statuses(), reported_statuses("earlier-*.json")) == ([4], [3, 3])
    succeeded(muster("run", *LOGS, "--", "echo", "well", env=env))
    assert (reported_statuses(), reported_statuses("earlier-*.json")) == ([], [3, 3, 4])
    assert (texts("rank-0.log"), texts("earlier-*-rank-0.log")) == (["well\n"], ["alpha\n", "omega\n"])
    assert "<h1>The job succeeded" in page()


def test_a_job_that_was_killed_does_not_hold_the_names():
    [killed] = start("alpha", 0)
    killed.signal(signal.SIGKILL)
    killed.wait()
    assert finish("omega", start("omega", 0)) == [0]
    assert (texts("rank-0.log"), len(texts("muster-job*.jsonl"))) == (["omega\n"], 1)


@pytest.mark.parametrize("preempted", [0, 1])
def test_a_job_without_an_id_knows_its_own_files_after_a_preemption(preempted):
    script = "echo up $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 1 ] || exec sleep 600"
    cluster = Cluster(2, "run", *LOGS, "sh", "-c", script, vertex=True)
    replicas = [replica.wait_for("up 0") for replica in cluster.start_all()]
    replicas[preempted].signal(signal.SIGTERM)
    assert (replicas[preempted].wait(), reported_statuses()) == (143, [143])
    assert statuses([replicas[1 - preempted], cluster.start(preempted)]) == [0, 0]
    assert (texts("*failure*"), texts("*rank-*.log")) == ([], ["up 0\nup 1\n"] * 2)
    assert "earlier job" not in page()


def test_an_earlier_releases_failure_file_is_kept_and_does_not_fail_a_rerun():
    Path("logs").mkdir()
    Path("logs/muster-failure-trainer-5.json").write_text('{"schema": 1, "status": 3}')
    succeeded(muster("run", *LOGS, "true"))
    assert (reported_statuses(), reported_statuses("earlier-*.json")) == ([], [3])


VERTEX = {"AIP_USE_CUSTOM_CONTAINER": "true"}
METRIC = ["sh", "-c", """echo '{"loss": 1}' >> $MUSTER_METRICS"""]


@pytest.mark.parametrize(
    ("variable", "command", "warning"),
    [
        ("AIP_TENSORBOARD_LOG_DIR", ["true"], "the log folder, s3://b/x, is not mounted here"),
        ("MUSTER_OPT_LOG_DIR", ["true"], "the log folder, s3://b/x, is not mounted here"),
        ("AIP_MODEL_DIR", METRIC, "no event files are written to s3://b/x/logs"),
        ("AIP_MODEL_DIR", ["true"], ""),
        ("AIP_CHECKPOINT_DIR", METRIC, ""),
    ],
)
def test_an_unmounted_uri_is_named_if_muster_would_write_there(variable, command, warning):
    done = muster("run", "--", *command, env={**VERTEX, variable: "s3://b/x", "CLOUD_ML_HP_METRIC_FILE": "report"})
    assert (done.returncode, warning in done.stderr, bool(done.stderr)) == (0, True, bool(warning))


@pytest.mark.parametrize("variable", ["AIP_MODEL_DIR", "AIP_CHECKPOINT_DIR", "AIP_TENSORBOARD_LOG_DIR"])
@pytest.mark.parametrize("folder", ["read-only/x", "dangling/x", "/proc/x"])
def test_a_folder_that_cannot_be_written_is_named(variable, folder):
    Path("read-only").mkdir()
    Path("dangling").symlink_to("nowhere")
    mounted = ["unshare", "-rm", "sh", "-ec", 'mount -t tmpfs -o ro none read-only; exec "$@"', "sh"]
    done = run([*mounted, MUSTER, "run", "true"], {**VERTEX, variable: folder})
    assert (done.returncode, f"{folder}, cannot be written to" in done.stderr) == (0, True)


# It stands in for the module that `ray start` runs, and fails at once.
RAY = """import os, pathlib, sys
def main():
    scratch = next(word for word in sys.argv if word.startswith("--temp-dir=")).partition("=")[2]
    logs = pathlib.Path(scratch, f"session_2026_{os.getpid()}", "logs")
    logs.mkdir(parents=True)
    (logs / "raylet.out").write_text("attempt " + os.environ["MUSTER_ATTEMPT"])
    sys.exit(f"mode {os.environ.get('RAY_AUTH_MODE')}, refused {os.environ['RAY_AUTH_TOKEN']}")"""


def failing_ray(*options, env=None):
    Path("ray/scripts").mkdir(parents=True)
    Path("ray/scripts/scripts.py").write_text(RAY)
    Path("ray/_raylet.py").write_text("import signal; signal.pause()")
    words = ["run", "--framework", "ray", "--max-restarts", 1, *options, "--", "python3", "-c", ""]
    job = Process([MUSTER, *words], {"PYTHONPATH": str(Path.cwd()), **(env or {})})
    assert job.wait() == 1
    return job


@pytest.mark.parametrize("options", [["--log-dir", "logs"], [], ["--log-dir", "/dev/null/logs"]])
def test_a_services_logs_survive_each_failed_attempt(options):
    places = re.findall(r"the ray logs of attempt \d on trainer 0 are in (\S+)", failing_ray(*options).output)
    assert sorted(Path(place, "raylet.out").read_text() for place in places) == ["attempt 0", "attempt 1"]
    assert {Path(place).parent == Path("logs").resolve() for place in places} == {"logs" in options}


@pytest.mark.parametrize(("env", "mode"), [({}, "token"), ({"RAY_AUTH_MODE": "disabled"}, "disabled")])
def test_rays_token_is_asked_for_and_is_in_no_report(env, mode):
    assert f"mode {mode}, refused <redacted>" in failing_ray(env=env).report()
