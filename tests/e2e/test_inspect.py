"""Reading environments and command lines."""

import json

import pytest
from harness import ROOT, inspect, muster, succeeded

CASES = json.loads((ROOT / "tests/data/conformance_cases.json").read_text())
AZURE = {"AZUREML_RUN_ID": "run"}


def cut_to(want, got):
    if isinstance(want, dict) and isinstance(got, dict):
        return {key: cut_to(value, got.get(key)) for key, value in want.items()}
    return got


def cluster(pools, kind, index=0, **more):
    return json.dumps({"cluster": pools, "task": {"type": kind, "index": index}, **more})


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_recorded_environment(case):
    done = muster("inspect", "--json", "--", *case.get("argv", []), env=case["env"])
    assert not any(secret in done.stdout + done.stderr for secret in case.get("never_prints", []))
    if "error" in case:
        assert done.returncode == 78
        assert all(word in done.stderr for word in case["error"])
        return
    topology = json.loads(succeeded(done))
    assert topology["platform"] not in case.get("not_platform", [])
    assert cut_to(case.get("expect", {}), topology) == case.get("expect", {})


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"TF_CONFIG": "[]"}, "TF_CONFIG is not a JSON object"),
        ({"TF_CONFIG": "[" * 100_000}, "TF_CONFIG is not valid JSON: it is nested"),
        ({"CLUSTER_SPEC": '{"cluster":'}, "CLUSTER_SPEC is not valid JSON"),
        ({"TF_CONFIG": cluster({"worker": "a:1"}, "worker")}, "TF_CONFIG: cluster.worker is not a list"),
        ({"TF_CONFIG": cluster({"worker": ["a", "b:1"]}, "worker")}, "cluster.worker[0] is 'a'; expected HOST:PORT"),
        ({"TF_CONFIG": cluster({"worker": ["a:1"]}, "ps")}, "cluster lists no such replica"),
        ({"TF_CONFIG": cluster({"worker": ["a:1"]}, "worker", -1)}, "task.index"),
        ({"TF_CONFIG": json.dumps({"cluster": {"worker": ["a:1", "b:1"]}})}, "task.type is missing"),
        ({"CLUSTER_SPEC": cluster({"workerpool0": ["a:1", "b:1"]}, "workerpool0")}, "2 primary replicas"),
        ({"CLUSTER_SPEC": cluster({"workerpool1": ["a:1"]}, "workerpool1")}, "no workerpool0"),
        ({"CLUSTER_SPEC": cluster({"workerpool0": ["a:1"], "workerpool7": ["b:1"]}, "workerpool0")}, "workerpool7"),
        ({"WORLD_SIZE": "2"}, "RANK is not set"),
        ({"RANK": "0", "WORLD_SIZE": "9" * 30}, "WORLD_SIZE is '999"),
        ({"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "a", "MASTER_PORT": "70000"}, "MASTER_PORT"),
        ({"SLURM_STEP_NUM_TASKS": "4"}, "SLURM_STEP_NUM_TASKS"),
        ({"SLURM_NTASKS": "2", "SLURM_STEP_NODELIST": "n[1-2]", "SLURM_PROCID": "0"}, "SLURM_NTASKS"),
        ({"SM_HOSTS": '["a","b"]'}, "SM_HOSTS"),
        ({"TF_CONFIG": '{"clutser": {"worker": ["a:1"]}, "task": {"type": "worker"}}'}, "expected the key cluster"),
        ({**AZURE, "AZUREML_NODE_COUNT": "2"}, "give it a distribution"),
        ({**AZURE, "AZUREML_NODE_COUNT": "2", "RANK": "0", "WORLD_SIZE": "3"}, "does not divide"),
        ({**AZURE, "AZUREML_NODE_COUNT": "2", "RANK": "1", "WORLD_SIZE": "2", "NODE_RANK": "0"}, "NODE_RANK is 0"),
        (
            {**AZURE, "AZUREML_NODE_COUNT": "2", "RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "localhost"},
            "MASTER_ADDR",
        ),
        ({**AZURE, "AZUREML_CR_DISTRIBUTED_CONFIG": "{"}, "AZUREML_CR_DISTRIBUTED_CONFIG"),
        ({**AZURE, "CLUSTER_SPEC": cluster({"workerpool0": ["a:1"]}, "workerpool0")}, "both azureml and vertex"),
    ],
)
def test_bad_environment_is_refused(env, words):
    done = muster("inspect", env=env)
    assert (done.returncode, done.stdout) == (78, "")
    assert words in done.stderr
    assert len(done.stderr) < 300


@pytest.mark.parametrize(
    ("env", "node"),
    [
        # Open MPI's NODE_RANK is no node index.
        (
            {
                "OMPI_COMM_WORLD_RANK": "2",
                "OMPI_COMM_WORLD_SIZE": "4",
                "OMPI_COMM_WORLD_LOCAL_RANK": "0",
                "OMPI_COMM_WORLD_LOCAL_SIZE": "2",
                "OMPI_COMM_WORLD_NODE_RANK": "0",
                "AZ_BATCH_MASTER_NODE": "192.0.2.4:6000",
            },
            (1, 2, 0, 2),
        ),
        (
            {"RANK": "5", "WORLD_SIZE": "8", "LOCAL_RANK": "1", "NODE_RANK": "1", "MASTER_ADDR": "a.invalid"},
            (1, 2, 1, 4),
        ),
        (
            {"VK_TASK_INDEX": "1", "AZUREML_CR_DISTRIBUTED_CONFIG": '{"rank":"VK_TASK_INDEX","host_list":["a","b"]}'},
            (1, 2, 0, 1),
        ),
        ({"TF_CONFIG": cluster({"worker": ["a:1", "a:2", "b:1", "b:2"]}, "worker", 3)}, (1, 2, 1, 2)),
    ],
)
def test_azure_places_the_replica(env, node):
    assert tuple(inspect({**AZURE, **env})["node"].values()) == node


def test_options_describe_a_cluster_without_a_platform():
    topology = inspect(AZURE, "--nodes", "3", "--node_rank=2.0", "--leader", "[2001:db8::4]:99")
    assert (topology["platform"], topology["replica"]["index"]) == ("local", 2)
    assert topology["leader"] == {"host": "2001:db8::4", "port": 99}


@pytest.mark.parametrize("words", [["inspect"], ["inspect", "--json"], ["run", "--dry-run"]])
def test_secrets_are_never_printed(words):
    env = {**AZURE, "AZUREML_SWEEP_api_token": "hunter2-a", "AZURE_ML_INPUT_x": "https://a.invalid/x?sig=hunter2-b"}
    done = muster(*words, "--", "echo", "hunter2-a", "${{inputs.x}}", env=env)
    assert "<redacted>" in succeeded(done)
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    "command", ["run", "train", "predict", "bench", "emulate", "check", "doctor", "inspect", "plugins"]
)
def test_help_has_an_example(command):
    assert f"\n  muster {command}" in succeeded(muster("--help")).split("Examples:")[1]
    assert f"\n  muster {command}" in succeeded(muster(command, "--help")).split("Examples:")[1]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "no command"),
        ("fly", "unknown command 'fly'"),
        ("run", "no command to run"),
        ("run --proc 2 -- true", "did you mean --procs-per-node"),
        ("run --procs-per-node 0 -- true", "from 1 to 1024"),
        ("run --grace soon -- true", "--grace is 'soon'"),
        ("run --framework keras -- true", "expected one of torch"),
        ("run --platform aws -- true", "expected one of aiplatform"),
        ("run --nodes 2 -- true", "--leader"),
        ("train", "--data is missing"),
        ("train --data x --hidden 5,0", "--hidden"),
        ("train --data x --learning-rate nan", "--learning-rate"),
        ("train --data x --epochs", "--epochs needs a value"),
        ("emulate --platform vertex --distribution mpi", "--distribution"),
        ("emulate --platform vertex --nodes 1000000", "--nodes"),
        ("emulate --platform vertex --nodes 2 --fault kill:2@1s", "NODE of --fault"),
        ("emulate --platform vertex --fault kill:0@/(/", "is no regular expression"),
        ("run -Zdry-run true", "unknown option '-Zdry-run'"),
        ("run --log-level loud true", "--log-level is 'loud'"),
    ],
)
def test_usage_error(line, words):
    done = muster(*line.split())
    assert done.returncode == 2
    assert words in done.stderr


def test_version():
    assert succeeded(muster("--version")).startswith("muster 0.")
