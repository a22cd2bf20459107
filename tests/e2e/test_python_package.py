"""The package `muster`, as an installed tree holds it."""

import json
import random
import signal
import sys
from pathlib import Path

import pytest
from harness import (
    JOBS,
    OFFLINE,
    SHOW,
    TORCH_PYTHON,
    Cluster,
    Process,
    emulate,
    inspect,
    live_processes,
    muster,
    results,
    run,
    succeeded,
    wait_until,
)

JOB = {
    "$schema": "https://azuremlschemas.azureedge.net/latest/commandJob.schema.json",
    "code": "src",
    "command": "muster run -- sh train.sh",
    "environment": "azureml:torch:1",
    "compute": "azureml:cluster",
    "resources": {"instance_count": 2},
    "distribution": {"type": "pytorch"},
}


@pytest.fixture
def python(installed):
    """Returns the value of an expression, or the error that it raises. No `muster` is on the PATH."""

    def evaluate(expression, env=None):
        script = f"""
import json, pathlib, muster
try:
    value = {expression}
except Exception as error:
    value = f"{{type(error).__name__}}: {{error}}"
print(json.dumps(value))"""
        variables = {"PYTHONPATH": str(installed / "lib/muster/packages"), **(env or {})}
        return json.loads(succeeded(run([*OFFLINE, sys.executable, "-c", script], variables)))

    return evaluate


@pytest.fixture
def job():
    Path("src").mkdir()
    Path("src/train.sh").write_text("echo rank $RANK of $WORLD_SIZE; exit ${STATUS:-0}")
    return JOB


def test_importing_it_imports_nothing_else(installed):
    script = "import sys; before = set(sys.modules); import muster; print(*set(sys.modules) - before)"
    done = run([sys.executable, "-S", "-c", script], {"PYTHONPATH": str(installed / "lib/muster/packages")})
    assert succeeded(done).split() == ["muster"]


def test_every_public_name_is_there_and_no_other(python):
    assert python("[getattr(muster, name).__name__ for name in dir(muster)]") == python("muster.__all__")
    assert python("muster.chek").startswith("AttributeError")


def test_check_finds_what_the_command_prints(python):
    file = JOBS / "azureml-mistakes.yaml"
    findings = python(f"muster.check(pathlib.Path({str(file)!r}))")
    told = [f"{where}: {severity}: {message}" for severity, where, message in findings]
    assert told == muster("check", file).stdout.replace("\n  cure:", "; cure:").splitlines()[:-1]
    assert len(told) > 1


def test_check_of_a_dict_names_the_keys(python, job):
    assert python(f"muster.check({job})") == []
    [(severity, where, _)] = python(f"muster.check({job | {'resources': {'instance_count': 'two'}}})")
    assert (severity, where) == ("error", "resources.instance_count")


def test_check_takes_a_file_named_like_an_option(python, job):
    Path("-").write_text(json.dumps(job))
    assert python("muster.check('-')") == []


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("check('absent.yaml')", "Error: cannot read absent.yaml: No such file"),
        ("check({'a': 1})", "Error: stdin:1: this is not a job file"),
        ("check({'command': 'x' * 2**20})", "Error: stdin is larger than the limit"),
        ("check(7)", "TypeError: expected a job file's path"),
        ("pack_args('--epochs 3')", "TypeError: pack_args takes a list"),
        ("pack_args({'--epochs': 3})", "TypeError: pack_args takes a list"),
        ("log_metrics({'loss': 1})", "TypeError: log_metrics takes its metrics by name"),
        ("emulate(platform='local', command=['echo', [1]])", "TypeError: a command holds text"),
        ("emulate(platform='local', faults=['boom'])", "Error: --fault"),
        ("pack_args([object()])", "TypeError: Muster takes text"),
        ("emulate(platform='local', command='echo hello')", "TypeError: command and faults are lists"),
    ],
)
def test_bad_input_raises_its_cause(python, expression, error):
    assert python(f"muster.{expression}").startswith(error)


def test_a_secret_is_not_in_the_findings(python, job):
    secret = "hunter2-hunter2"
    findings = python(f"muster.check({job | {'resources': {'instance_count': secret}}})", {"MY_TOKEN": secret})
    assert findings[0][0] == "error"
    assert "hunter2" not in str(findings)


@pytest.mark.parametrize("status", [0, 7])
def test_emulate_runs_a_dict_from_the_working_folder(python, job, status):
    result = python(f"muster.emulate({job | {'environment_variables': {'STATUS': str(status)}}})._asdict()")
    assert result["status"] == status
    assert " of 2" in result["output"]


def test_a_dicts_text_arrives_as_it_was(python, job):
    text = "a \u2028 b\x85c\x7f é🦊"
    Path("src/train.sh").write_text(f'printf %s "$TEXT" >{Path("text").resolve()}')
    assert python(f"muster.emulate({job | {'environment_variables': {'TEXT': text}}}).status") == 0
    assert Path("text").read_text() == text


def test_a_rehearsal_ends_with_its_python(installed):
    script = "import muster; muster.emulate(command=['sh', '-c', 'touch up; sleep 600'], platform='local')"
    caller = Process([sys.executable, "-c", script], {"PYTHONPATH": str(installed / "lib/muster/packages")})
    wait_until(Path("up").exists, "the job's start")
    caller.signal(signal.SIGKILL)
    wait_until(lambda: not live_processes(), "every process's end")


def test_emulate_takes_a_platform_and_faults(python):
    command = ["muster", "run", "--", "sh", "-c", "echo up; sleep 600"]
    status, output = python(f"muster.emulate(command={command}, platform='local', nodes=2, faults=['gone:1@/up/'])")
    assert (status, "was lost" in output) == (69, True)


def test_emulate_stops_a_job_that_overruns(python):
    error = python("muster.emulate(command=['sleep', 600], platform='local', timeout=0.5)")
    assert error.startswith("Error: `muster emulate` was stopped after 0.5 s")


def test_packed_arguments_arrive_as_they_were(python):
    chance = random.Random(1)
    words = ["".join(chance.choices("a \"'$\\=-[],\n{}é🦊", k=chance.randrange(8))) for _ in range(200)]
    packed = python(f"muster.pack_args([{words}, pathlib.Path('a/b'), 0.5, [128, [64]], {{'a': 1}}])")
    [worker] = results(succeeded(muster("run", "--", *SHOW, packed)))
    assert worker["args"] == [*words, "a/b", "0.5", "128", "64", '{"a":1}']


def test_topology_is_what_inspect_says(python):
    env = {"MUSTER_OPT_NODES": "3", "MUSTER_OPT_NODE_RANK": "2", "MUSTER_OPT_LEADER": "127.0.0.1:1"}
    assert python("muster.topology()", env) == inspect(env)
    assert python("list(muster.Topology.__annotations__)") == list(inspect(env))


def test_a_worker_imports_it_and_learns_its_replicas_topology():
    script = "import json, muster; print('RESULT', json.dumps(muster.topology()))"
    workers = results(succeeded(emulate("local", "run", "--procs-per-node", 2, "--", sys.executable, "-c", script)))
    assert sorted((worker["replica"]["index"], worker["counts"]["trainer"]) for worker in workers) == [
        *[(0, 2)] * 2,
        *[(1, 2)] * 2,
    ]


def test_topology_masks_secrets_but_not_the_paths_to_save_in():
    script = "import json, muster; json.dump(muster.topology(), open('told', 'w'))"
    words = ["--checkpoint-dir", "/data/checkpoints", sys.executable, "-c", script, "--token", "checkpoints"]
    succeeded(muster("run", *words))
    told = json.loads(Path("told").read_text())
    assert (told["dirs"]["checkpoint"], told["args"][-1]) == ("/data/checkpoints", "<redacted>")


@pytest.mark.parametrize(
    ("file", "has_ours"), [("muster.py", False), ("muster/data.py", False), ("muster/notes.txt", True)]
)
def test_only_a_module_of_the_users_comes_before_it(file, has_ours):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).touch()
    done = muster("run", sys.executable, "-c", "import muster; print(hasattr(muster, 'check'))")
    assert succeeded(done).strip() == str(has_ours)


def test_logged_metrics_reach_the_platform():
    script = "import fractions, muster; muster.log_metrics(step=3, loss=fractions.Fraction(1, 4), gap=None, bad=[1])"
    env = {"CLOUD_ML_HP_METRIC_FILE": str(Path("metrics").resolve())}
    assert Cluster(1, "run", sys.executable, "-c", script, vertex=True).start(0, env).wait() == 0
    record = json.loads(Path("metrics").read_text())
    assert (record["global_step"], float(record["loss"])) == ("3", 0.25)


def test_only_the_first_of_a_launchers_ranks_is_reported():
    Path("train.py").write_text("import muster, os; muster.log_metrics(step=1, loss=100 + int(os.environ['RANK']))")
    command = [TORCH_PYTHON, "-m", "torch.distributed.run", "--nproc-per-node", 2, "train.py"]
    env = {"CLOUD_ML_HP_METRIC_FILE": str(Path("metrics").resolve())}
    assert Cluster(1, "run", "--", *command, vertex=True).start(0, env).wait() == 0
    assert [float(json.loads(line)["loss"]) for line in Path("metrics").read_text().splitlines()] == [100]


@pytest.mark.parametrize("env", [{}, {"MUSTER_METRICS": "/dev/full"}])
def test_logging_metrics_never_fails_the_training(python, env):
    assert python("muster.log_metrics(step=3, loss=0.2)", env) is None
