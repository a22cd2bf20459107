"""What the releases stored, and what their docs showed."""

import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from gpu_check.weights import MODEL, largest_difference
from harness import BUILD, JOBS, ROOT, SHOW, muster, results, succeeded

RELEASE = ROOT / "tests/data/released/dde538b"
SECOND_RELEASE = ROOT / "tests/data/released/709143f"
TRIPS = ["--data", RELEASE / "trips.csv", "--label", "mode", "--device", "cpu"]

# What the release's help gave as each default.
TRAINING_DEFAULTS = """--task auto --max-categories 100 --holdout 0.1 --hidden 512,256 --epochs 3 --batch-size 256
    --warmup-steps 0 --schedule constant --seed 0 --precision fp32 --checkpoint-every 1m"""
OPTIMIZER_DEFAULTS = {
    "": "--optimizer adamw --learning-rate 0.001 --weight-decay 0.01",
    "--optimizer sgd": "--learning-rate 0.01 --weight-decay 0 --momentum 0.9",
}

# Between them, a command's lines use every one of its options, in a job that has to succeed.
PLATFORM = "--platform local --nodes 1 --node-rank 0 --leader 127.0.0.1:9 --port 9 --raw-args --plugin-dir plugins"
JOB = f"""{PLATFORM} --procs-per-node 2 --max-restarts 1 --join-timeout 5m --peer-timeout 1m --hang-timeout 5m
    --grace 1s --log-dir logs"""
READING = "--delimiter , --decimal . --skip-rows 0 --no-header=false --missing ?"
COMMAND_LINES = {
    "run": [f"{JOB} --framework torch --stage true", "--dry-run -- false"],
    "train": [
        f"""{JOB} {READING} {TRAINING_DEFAULTS} --data trips.csv --label mode --drop hour --categorical city
            --patience 1 --optimizer sgd {OPTIMIZER_DEFAULTS["--optimizer sgd"]} --device cpu --output out
            --checkpoint-dir saved""",
        "--data trips.csv --label km --validation trips.csv --device cpu --job-dir out",
        "--data absent.csv --dry-run",
    ],
    "predict": [f"{READING} --model classifier --data new.csv --keep city --device cpu"],
    "inspect": [f"{PLATFORM} --json --job-dir out"],
    "emulate": [
        "--platform vertex --nodes 2 --ps 1 --evaluators 1 --output bucket --plugin-dir plugins -- true",
        "--platform azureml --distribution mpi --replicas-per-node 2 -- true",
        "--platform vertex --isolate --fault late:0@1ms -- true",
        "--job tuning.yaml --max-trials 1 -- muster run -- sh report.sh",
    ],
    "check": ['--platform azureml --args ["--epochs",3] --plugin-dir plugins'],
    "doctor": [f"{PLATFORM} --json --python python3"],
    "bench": [f"{JOB} --max-bytes 4 --json --device cpu", "--dry-run"],
    "plugins": ["--plugin-dir plugins", f"verify {BUILD}/lib/muster/plugins/local.so --timeout 1m"],
}


def cells(text):
    return [
        float(cell) if re.fullmatch(r"-?\d.*", cell) else cell for row in csv.reader(text.splitlines()) for cell in row
    ]


def holds(now, then):
    """JSON may gain keys, at any depth."""
    if isinstance(then, dict):
        return isinstance(now, dict) and all(key in now and holds(now[key], value) for key, value in then.items())
    return now == then


@pytest.mark.parametrize(
    ("release", "model", "table"),
    [
        (RELEASE, "classifier", "new.csv"),
        (RELEASE, "regressor", "new.csv"),
        (RELEASE, "classifier", "new-windows-1252.csv"),
        (RELEASE, "classifier", "new-utf-16.csv"),
        (SECOND_RELEASE, "classifier", "new.csv"),
        (SECOND_RELEASE, "regressor", "new.csv"),
    ],
)
def test_its_models_predict_the_same(release, model, table):
    output = succeeded(muster("predict", "--model", release / model, "--data", release / table))
    assert cells(output) == pytest.approx(cells((release / model / "predictions.csv").read_text()), abs=1e-4)


def test_its_checkpoint_resumes():
    shutil.copytree(RELEASE / "interrupted", "interrupted")
    options = ["--hidden", "16,8", "--batch-size", 32, "--seed", 1, "--epochs", 3000, "--learning-rate", 0.0001]
    assert "resuming from step 5355 " in succeeded(muster("train", *TRIPS, *options, "--output", "interrupted"))
    assert largest_difference("interrupted", RELEASE / "finished") < 1e-2
    now, then = (
        json.loads(Path(folder, "metrics.json").read_text()) for folder in ("interrupted", RELEASE / "finished")
    )
    assert now.keys() >= then.keys()


def test_a_tabular_checkpoint_resumes():
    shutil.copytree(SECOND_RELEASE, ".", dirs_exist_ok=True)
    command = """train --data trips.csv --model tabular --hidden 8,8 --batch-size 32 --seed 1 --device cpu --label mode
        --drop fare --epochs 3000 --patience 3000 --learning-rate 0.0001 --output interrupted"""
    output = succeeded(muster(*command.split()))
    assert ("resuming from step 6648 " in output, f"wrote {MODEL}" in output) == (True, True)


def test_its_journal_makes_a_page():
    succeeded(muster("report", SECOND_RELEASE / "journal", "--output", "page.html"))
    page = Path("page.html").read_text()
    assert [words for words in ("2 attempts", "rank 1", "ValueError", "loss", "succeeded") if words not in page] == []


def test_every_option_is_still_known():
    for line in (SECOND_RELEASE / "options.txt").read_text().splitlines():
        command, *options = line.split()
        known = re.findall(r"--[\w-]+", succeeded(muster(command, "--help")))
        assert set(options) - set(known) == set(), command


@pytest.mark.parametrize("command", COMMAND_LINES)
def test_every_option_is_still_taken(command):
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True)
    shutil.copy(JOBS / "aiplatform-tuning.yaml", "tuning.yaml")
    Path("report.sh").write_text("""echo '{"step": 1, "accuracy": 1, "loss": 1}' >> "$MUSTER_METRICS"\n""")
    Path("plugins").mkdir()
    for line in COMMAND_LINES[command]:
        succeeded(muster(command, *line.split()))


@pytest.mark.parametrize("chosen", OPTIMIZER_DEFAULTS)
def test_the_defaults_of_the_mlp_stay(chosen):
    succeeded(muster("train", *TRIPS, "--model", "mlp", *chosen.split()))
    spelt_out = f"--model mlp {chosen} {TRAINING_DEFAULTS} {OPTIMIZER_DEFAULTS[chosen]}".split()
    succeeded(muster("train", *TRIPS, *spelt_out, "--output", "spelt-out"))
    assert Path("outputs", MODEL).read_bytes() == Path("spelt-out", MODEL).read_bytes()


def test_a_plain_run_is_one_pytorch_worker_that_is_not_restarted():
    (worker,) = results(succeeded(muster("run", *SHOW, env={"CUDA_VISIBLE_DEVICES": ""})))
    assert holds(worker, {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "TORCHELASTIC_MAX_RESTARTS": "0"})


def test_options_still_read_their_variables():
    env = {"MUSTER_OPT_PROCS_PER_NODE": "2", "MUSTER_OPT_MAX_RESTARTS": "3", "MUSTER_OPT_FRAMEWORK": "jax"}
    workers = results(succeeded(muster("run", *SHOW, env=env)))
    assert [(worker["TORCHELASTIC_MAX_RESTARTS"], "JAX_COORDINATOR_ADDRESS" in worker) for worker in workers] == [
        ("3", True)
    ] * 2


def test_inspect_says_what_it_said():
    cluster = {"chief": ["a.invalid:2222"], "worker": ["b.invalid:2222"]}
    env = {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": 0}})}
    env |= {"AIP_MODEL_DIR": "/model", "CLOUD_ML_JOB_ID": "7"}
    now = json.loads(succeeded(muster("inspect", "--json", "--", "--epochs", 3, env=env)))
    assert holds(now, json.loads((RELEASE / "json/inspect.json").read_text()))


def test_the_doctors_json_keeps_its_keys():
    done = muster("doctor", "--json", env={"TF_CONFIG": "[]"})
    report = json.loads(done.stdout)
    assert (done.returncode, report["schema"], report["healthy"]) == (78, 1, False)
    assert "python" in report["versions"]
    assert report["facts"].keys() >= {"platform", "driver", "gpus", "train on cpu", "train on cuda", "hosting mpi"}
    assert holds(report["findings"][0], {"severity": "error", "check": "platform"})
    assert report["findings"][0].keys() >= {"problem", "cure"}


def test_the_failure_file_keeps_its_keys():
    assert muster("run", "--log-dir", "logs", "sh", "-c", "echo oops; exit 3").returncode == 3
    report = json.loads(Path("logs/muster-failure-trainer-0.json").read_text())
    assert holds(report, {"schema": 1, "kind": "worker", "status": 3, "signal": None, "replica": "trainer 0"})
    assert holds(report, {"node": 0, "rank": 0, "last_lines": ["oops"], "cause": None, "cure": None})
    assert report.keys() >= {"summary", "host"}
