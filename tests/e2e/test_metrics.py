"""From MUSTER_METRICS to the platforms' sinks. tests/clients has the real readers."""

import json
import posixpath
import re
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from harness import DEADLINE, MUSTER, Process, emulate, free_port, muster, succeeded, wait_until
from variants import full_size

WORKSPACE = "/subscriptions/s/resourceGroups/g/providers/Microsoft.MachineLearningServices/workspaces/w"


def reporting(lines, *options):
    Path("lines").write_text("\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines))
    return ["run", *options, "--", "sh", "-c", "cat lines >> $MUSTER_METRICS"]


def hypertune_entries(file="report"):
    return [json.loads(line) for line in Path(file).read_text().splitlines()]


GOOGLE = {"AIP_USE_CUSTOM_CONTAINER": "true", "CLOUD_ML_HP_METRIC_FILE": "report", "CLOUD_ML_TRIAL_ID": "3"}


def test_the_hypertune_file_keeps_the_objective():
    lines = [{"step": 40, "accuracy": 0.25}, *({"step": step, "loss": step} for step in range(300))]
    succeeded(muster(*reporting(lines, "--procs-per-node", "2"), env=GOOGLE))
    first, *rest = hypertune_entries()
    assert first == {
        "accuracy": "0.25",
        "checkpoint_path": "",
        "global_step": "40",
        "timestamp": first["timestamp"],
        "trial": "3",
    }
    assert Path("report").read_text().startswith(json.dumps(first, sort_keys=True) + "\n")
    assert [entry["loss"] for entry in rest] == [str(step) for step in range(201, 300)]


def test_bad_lines_are_skipped_with_a_warning():
    done = muster(
        *reporting(["loss=3", "x" * 200_000, {"loss": [1], "a": float("nan")}, {"step": 2.0, "loss": "0.5"}]),
        env=GOOGLE,
    )
    assert done.returncode == 0
    assert done.stderr.count("skipping a line") == done.stderr.count("skipping 'loss'") == 1
    assert [(entry.get("a"), entry.get("loss"), entry["global_step"]) for entry in hypertune_entries()] == [
        ("nan", None, "0"),
        (None, "0.5", "2"),
    ]


def test_metrics_flow_while_the_job_runs():
    job = Process([MUSTER, "run", "sh", "-c", """echo '{"loss": 1}' >> $MUSTER_METRICS; read line; exit 3"""], GOOGLE)
    wait_until(Path("report").exists, "the hypertune file")
    job.popen.stdin.close()
    assert job.wait() == 3


@pytest.mark.parametrize(
    ("platform", "options", "folder"),
    [
        ("vertex --output b", [], "b/logs"),
        ("aiplatform --output b", [], "b/logs"),
        ("azureml", [], "logs"),
        ("local", [], "logs"),
        ("local", ["--log-dir", "x"], "x"),
    ],
)
def test_event_files_go_to_the_log_folder(platform, options, folder):
    succeeded(emulate(platform, *reporting([{"step": 1, "my_loss": 2}], *options)))
    [file] = Path(folder).glob("events.out.tfevents.*")
    assert file.read_bytes().count(b"my_loss") == 1


def test_an_unwritable_sink_does_not_fail_the_job():
    done = muster(*reporting([{"loss": 1}]), env={**GOOGLE, "CLOUD_ML_HP_METRIC_FILE": "/dev/null/report"})
    assert (done.returncode, "did not reach the hypertune file" in done.stderr) == (0, True)


def is_valid_name(name):
    is_shortest_path = posixpath.normpath(name) == name and not name.startswith(("..", "/")) and name != "."
    return re.fullmatch(r"[/\w.\- ]{1,250}", name) and is_shortest_path and name != "forbidden"


class Workspace(BaseHTTPRequestHandler):
    """Azure's MLflow endpoint on a bad day: the token has expired, and every third call fails."""

    def answer(self, status, body=b"{}"):
        self.send_response(status)
        if status == 429 and self.server.retry_after:
            self.send_header("Retry-After", str(self.server.retry_after))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        assert self.path == f"/history/v1.0{WORKSPACE}/experimentids/e/runs/r/token"
        assert self.headers["Authorization"] == "Bearer stale-token"
        self.answer(200, b'{"token": "fresh-token"}')

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        assert re.fullmatch(f"/mlflow/v[12].0{WORKSPACE}/api/2.0/mlflow/runs/log-batch", self.path)
        assert body["run_id"] == "r"
        self.server.awake.wait(DEADLINE)
        self.server.calls += 1
        if self.headers["Authorization"] != "Bearer fresh-token":
            return self.answer(401)
        if self.server.retry_after:
            return self.limit_rate(body)
        if not all(is_valid_name(row["key"]) and row["value"] != "NaN" for row in body["metrics"]):
            return self.answer(400, b'{"message": "a bad name"}')
        if self.server.calls % 3 == 0 and self.server.is_unsteady:
            return self.answer([429, 503][self.server.calls % 2])
        self.server.batches.append(body["metrics"])
        self.answer(200)

    def limit_rate(self, body):
        if self.server.open_at is None:
            self.server.open_at = time.monotonic() + self.server.retry_after
            return self.answer(429)
        self.server.early_calls += time.monotonic() < self.server.open_at
        self.server.batches.append(body["metrics"])
        self.answer(200)

    def log_message(self, *_):
        pass


@pytest.fixture
def workspace():
    with ThreadingHTTPServer(("127.0.0.1", 0), Workspace) as server:
        server.calls, server.batches, server.awake = 0, [], threading.Event()
        server.is_unsteady, server.retry_after, server.open_at, server.early_calls = True, 0, None, 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.awake.set()
        server.shutdown()


def azure(port, version="v1.0"):
    uri = f"http://127.0.0.1:{port}/mlflow/{version}{WORKSPACE}?x=1"
    tracking = {"TRACKING_URI": uri, "RUN_ID": "r", "EXPERIMENT_ID": "e", "TRACKING_TOKEN": "stale-token"}
    return {"AZUREML_RUN_ID": "r", **{f"MLFLOW_{name}": value for name, value in tracking.items()}}


def test_mlflow_gets_every_value_once_within_its_limits(workspace):
    workspace.awake.set()
    lines = [*({"step": step, "loss": step} for step in range(900)), {f"m@{n}": n for n in range(60)}]
    done = muster(*reporting(lines), env=azure(workspace.server_port))
    rows = rows_of(workspace)
    assert [(row["step"], row["value"]) for row in rows if row["key"] == "loss"] == [(n, n) for n in range(900)]
    assert {row["key"] for row in rows} == {"loss", *(f"m_{n}" for n in range(49))}
    assert max(map(len, workspace.batches)) == 200
    assert (done.returncode, "50 names" in done.stderr, "-token" in done.stderr) == (0, True, False)


@pytest.mark.parametrize("trouble", ["silent", "down"])
def test_mlflow_cannot_hold_the_job_or_fail_it(workspace, trouble):
    done = muster(*reporting([{"loss": 1}]), env=azure(workspace.server_port if trouble == "silent" else free_port()))
    assert (done.returncode, "the last metrics did not reach MLflow" in done.stderr) == (0, True)
    assert list(Path("logs").glob("events.*"))


def test_the_objective_survives_a_backlog_and_many_other_metrics():
    script = """echo '{"objective": 0.5, "trial": 1}'; seq 200 | sed 's/.*/{"layer&": 1}/'
seq 300000 | sed 's/.*/{"step": &, "loss": 0.&}/'"""
    done = muster("run", "--", "sh", "-c", f"({script}) >> $MUSTER_METRICS", env=GOOGLE)
    entries = hypertune_entries()
    assert (entries[0]["objective"], len(entries), entries[-1]["global_step"]) == ("0.5", 202, "300000")
    assert "'trial' is not written to the hypertune file" in done.stderr


@pytest.mark.parametrize("torn", ['{"loss": 0.', '{"loss": ', '{"lo', '{"loss": 1}'])
def test_a_line_that_a_dying_worker_left_does_not_take_the_next_along(torn):
    script = """[ $MUSTER_ATTEMPT = 0 ] && { printf %s "$0" >> $MUSTER_METRICS; exit 1; }
echo '{"objective": 0.5, "train": {"objective": 2}}' >> $MUSTER_METRICS
printf '{"train": {"objective": 3}' >> $MUSTER_METRICS"""
    succeeded(muster("run", "--max-restarts", 1, "--", "sh", "-c", script, torn, env=GOOGLE))
    assert hypertune_entries()[-1]["objective"] == "0.5"


@pytest.mark.parametrize("ending", ["> $MUSTER_METRICS", "> new; mv new $MUSTER_METRICS"])
def test_a_file_that_is_written_anew_is_read_anew(ending):
    script = f"""echo '{{"loss": 1}}' >> $MUSTER_METRICS; until [ -e report ]; do sleep 0.01; done
echo '{{"loss": 2}}' {ending}"""
    succeeded(muster("run", "--", "sh", "-c", script, env=GOOGLE))
    assert [entry["loss"] for entry in hypertune_entries()] == ["1", "2"]


def rows_of(workspace):
    return [row for batch in workspace.batches for row in batch]


def test_mlflow_is_left_alone_for_as_long_as_it_asks(workspace):
    workspace.awake.set()
    workspace.retry_after = 2
    done = muster(*reporting([{"loss": 1}]), env=azure(workspace.server_port, version="v2.0"))
    assert ([row["key"] for row in rows_of(workspace)], workspace.early_calls) == (["loss"], 0)
    assert "did not reach" not in done.stderr


def test_mlflow_gets_valid_names_and_none_are_merged(workspace):
    workspace.awake.set()
    workspace.is_unsteady = False
    names = ["acc@1", "acc#1", "acc_1", "/train/loss", "val/", "val//loss", "loss±sd", "../up", "a/./b", "", "损失"]
    names += ["é" * 300, "é" * 301, "forbidden"]
    done = muster(*reporting([dict.fromkeys(names, 1) | {"acc_1": 2}]), env=azure(workspace.server_port))
    values = {row["key"]: row["value"] for row in rows_of(workspace)}
    assert len(values) == len(names) - 1
    assert (values["acc_1"], values["train/loss"], values["损失"]) == (2, 1, 1)
    assert "those of 'forbidden', with HTTP status 400: a bad name" in done.stderr


def test_a_value_that_mlflow_refuses_takes_no_other_along_and_none_arrives_twice(workspace):
    workspace.awake.set()
    lines = [{"step": step, "a": float("nan") if step == 1 else step, "b": step, "c": step} for step in range(3)]
    muster(*reporting(lines), env=azure(workspace.server_port))
    expected = [(name, step) for name in "abc" for step in range(3) if (name, step) != ("a", 1)]
    assert sorted((row["key"], row["value"]) for row in rows_of(workspace)) == expected


def test_a_backlog_is_awaited_for_as_long_as_mlflow_takes_it(workspace):
    workspace.awake.set()
    steps = 20_000  # With a pause after every third batch, they take longer than a sink may stall.
    done = muster(*reporting([{"loss": step} for step in range(steps)]), env=azure(workspace.server_port))
    assert [row["value"] for row in rows_of(workspace)] == list(range(steps))
    assert ("waiting for MLflow" in done.stderr, "did not reach" in done.stderr) == (True, False)


@full_size
def test_after_a_signal_a_slow_mlflow_gets_each_latest_value_and_the_loss_is_told(workspace):
    workspace.awake.set()
    lines = [*({"step": step, "loss": step} for step in range(200_000)), {"objective": 0.5}]
    job = Process([MUSTER, *reporting(lines, "--grace", "3s")], azure(workspace.server_port))
    job.wait_for("waiting for MLflow").signal(signal.SIGTERM)
    job.wait()
    assert [(row["key"], row["value"]) for row in workspace.batches[-1]] == [("loss", 199_999), ("objective", 0.5)]
    assert "some metrics did not reach MLflow in time" in job.output


def test_mlflow_gets_what_only_another_rank_writes(workspace):
    workspace.awake.set()
    script = """[ $RANK = 0 ] || echo "{\\"loss\\": $RANK}" >> $MUSTER_METRICS"""
    succeeded(muster("run", "--procs-per-node", 3, "--", "sh", "-c", script, env=azure(workspace.server_port)))
    assert [(row["key"], row["value"]) for row in rows_of(workspace)] == [("loss", 1)]
