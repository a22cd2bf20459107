"""Real readers of what Muster writes, and the platforms' own SDKs. Each runs in a network that has only loopback."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import CACHE, JOBS, MUSTER, OFFLINE, ROOT, muster, results, run, succeeded

PEERS = CACHE / "peers/bin"
ENV = {"NO_GCE_CHECK": "true", "MLFLOW_DISABLE_TELEMETRY": "true", "PATH": f"{PEERS}:/usr/bin:/bin:/usr/sbin"}
LINES = [*({"step": step, "loss": step / 4} for step in range(450)), {"step": 2**40, "odd name@1": float("nan")}]


def offline(*command):
    return succeeded(run([*OFFLINE, *command], ENV))


def report_lines():
    Path("lines").write_text("".join(json.dumps(line) + "\n" for line in LINES))
    return ["muster", "run", "--", "sh", "-c", "cat lines >> $MUSTER_METRICS"]


def test_tensorboard_reads_the_event_file():
    succeeded(muster(*report_lines()[1:]))
    script = """
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
import json
events = EventAccumulator("logs").Reload()
values = {tag: [[e.step, str(e.value)] for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
print("RESULT", json.dumps(values))"""
    assert results(offline("python", "-c", script)) == [
        {"loss": [[n, str(n / 4)] for n in range(450)], "odd name@1": [[2**40, "nan"]]}
    ]


def test_an_mlflow_server_takes_the_metrics():
    [result] = results(
        offline(
            "python",
            Path(__file__).with_name("programs") / "with_mlflow.py",
            MUSTER,
            "emulate",
            "--platform",
            "azureml",
            "--nodes",
            2,
            "--",
            *report_lines(),
        )
    )
    assert result == {"loss": [[n, str(n / 4)] for n in range(450)], "odd name_1": [[2**40, "nan"]]}


@pytest.mark.parametrize(
    ("job", "report"),
    [
        ("vertex", "import hypertune; hypertune.HyperTune().report_hyperparameter_tuning_metric('loss', 2 * x, 1)"),
        ("azureml", "import mlflow; mlflow.log_metric('loss', 9); mlflow.log_metric('loss', 2 * x); mlflow.end_run()"),
    ],
)
def test_a_trial_reports_by_the_platforms_own_library(job, report):
    for file in (ROOT / "examples/tuning").glob("*.yaml"):
        shutil.copy(file, ".")
    Path("objective.py").write_text(f"import sys; x = float(sys.argv[-1].split('=')[-1]); {report}")
    rows = [
        line.split()
        for line in offline(MUSTER, "emulate", "--job", f"{job}.yaml", "--max-trials", 3)
        .split("RANK")[1]
        .splitlines()[1:]
    ]
    assert [float(row[2]) for row in rows] == pytest.approx(sorted(2 * float(row[3]) for row in rows), rel=1e-5)
    assert len(rows) == 3


def test_the_examples_load_in_the_platforms_own_types():
    examples = [file for file in ROOT.glob("examples/*/*.yaml") if file.parent.name != "kubernetes"]
    files = [*examples, JOBS / "vertex-three-replicas.yaml", JOBS / "azureml-mpi.yaml"]
    script = """
import json, sys, yaml
from azure.ai.ml import load_job
from google.cloud.aiplatform_v1 import types
for file in sys.argv[1:]:
    spec = yaml.safe_load(open(file))
    if "azureml" in file:
        load_job(file)
    else:
        (types.HyperparameterTuningJob if "studySpec" in spec else types.CustomJobSpec).from_json(json.dumps(spec))
    print("loaded")"""
    assert offline("python", "-c", script, *files).count("loaded") == len(files) > 9


def test_check_knows_every_key_that_the_sdks_do():
    script = """
import json
from azure.ai.ml._schema._sweep.sweep_job import SweepJobSchema
from azure.ai.ml._schema.job.command_job import CommandJobSchema
from azure.ai.ml._schema.job_resource_configuration import JobResourceConfigurationSchema
from google.cloud.aiplatform_v1 import types as t
google = lambda kind, **more: {**dict.fromkeys(kind.meta.fields), **more}
azure = lambda kind, **more: {**dict.fromkeys(set(kind._declared_fields) - {"schema_ignored"}), **more}
pool = google(t.WorkerPoolSpec, machine_spec=google(t.MachineSpec), disk_spec=google(t.DiskSpec),
    container_spec=google(t.ContainerSpec), python_package_spec=google(t.PythonPackageSpec))
spec = google(t.CustomJobSpec, worker_pool_specs=[pool], scheduling=google(t.Scheduling))
for job in (google(t.CustomJob, job_spec=spec), google(t.HyperparameterTuningJob, study_spec=google(t.StudySpec)),
        azure(CommandJobSchema, type="command", resources=azure(JobResourceConfigurationSchema)),
        azure(SweepJobSchema, type="sweep")):
    print("RESULT", json.dumps({**job, "invented": 1}))"""
    for job in results(offline("python", "-c", script)):
        Path("job.json").write_text(json.dumps(job))
        assert re.findall(r"(\S+) is not a key", muster("check", "job.json").stdout) == ["invented"]


@pytest.mark.parametrize("environment", ["torch", "libraries", "frameworks", "horovod"])
def test_the_doctor_raises_no_false_alarm(environment):
    report = json.loads(succeeded(muster("doctor", "--json", "--python", CACHE / environment / "bin/python")))
    assert report["findings"] == []
    assert {"torch", "tensorflow"} & set(report["versions"])


def test_a_horovod_built_for_another_pytorch():
    python = CACHE / "broken-horovod/bin/python"
    done = muster("doctor", "--python", python)
    assert done.returncode == 78
    assert re.search(r"error: Horovod was built for torch 2\.1\S*, but 2\.[2-9]\S* is installed", done.stdout)
    done = muster("run", "--framework", "horovod", python, "-c", "import horovod.torch as hvd; hvd.init()")
    assert (done.returncode, "cause: Horovod was built for another version" in done.stderr) == (1, True)
