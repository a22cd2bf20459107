"""SageMaker, Slurm and Kubeflow."""

import json
from pathlib import Path

import pytest
from harness import MPI_WORLD, SHOW, emulate, inspect, muster, results, sagemaker, succeeded

STEP = {
    "SLURM_JOB_ID": "41",
    "SLURM_STEP_ID": "2",
    "SLURM_JOB_NODELIST": "a,gpu-[08-10]",
    "SLURM_JOB_NUM_NODES": "4",
    "SLURM_STEP_NODELIST": "gpu-[08-10]",
    "SLURM_STEP_NUM_TASKS": "9",
    "SLURM_STEP_TASKS_PER_NODE": "4(x2),1",
    "SLURM_PROCID": "8",
    "SLURM_NODEID": "2",
    "SLURM_LOCALID": "0",
}
TRAINER = {"PET_NNODES": "3", "PET_NODE_RANK": "2", "PET_MASTER_ADDR": "j-node-0-0.j", "PET_NPROC_PER_NODE": "auto"}


def place(topology):
    return topology["platform"], topology["replica"]["index"], topology["counts"]["trainer"], topology["leader"]["host"]


@pytest.mark.parametrize(
    "platform",
    ["sagemaker", "slurm", "slurm --replicas-per-node 2", "kubeflow", "kubeflow --distribution pytorchjob"],
)
@pytest.mark.parametrize("isolate", ["", " --isolate"])
def test_an_mpi_world_of_four(platform, isolate):
    workers = [] if "replicas" in platform else ["--procs-per-node", 2]
    output = succeeded(emulate(platform + isolate, "run", "--framework", "mpi", *workers, "--", MPI_WORLD))
    assert [(rank["world_size"], rank["local_size"]) for rank in results(output)] == [(4, 2)] * 4


def test_a_slurm_step_may_be_smaller_than_its_job_and_uneven():
    topology = inspect(STEP)
    assert place(topology) == ("slurm", 8, 9, "gpu-08")
    assert topology["node"] == {"index": 2, "count": 3, "local_index": 0, "local_count": 1}
    assert inspect({**STEP, "SLURM_STEP_ID": "3"})["leader"]["port"] != topology["leader"]["port"]


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (TRAINER, ("kubeflow", 2, 3, "j-node-0-0.j")),
        # RANK counts pods, and WORLD_SIZE processes.
        ({**TRAINER, "RANK": "2", "WORLD_SIZE": "12", "PET_NPROC_PER_NODE": "4"}, ("kubeflow", 2, 3, "j-node-0-0.j")),
        (
            {"PET_NNODES": "2:2", "PET_RDZV_ENDPOINT": "j-worker-0:23456", "HOSTNAME": "j-worker-1"},
            ("kubeflow", 1, 2, "j-worker-0"),
        ),
        ({"JAX_NUM_PROCESSES": "2", "JAX_PROCESS_ID": "1", "JAX_COORDINATOR_ADDRESS": "j:1"}, ("kubeflow", 1, 2, "j")),
        ({"NUM_PROCESSES": "2", "PROCESS_ID": "1", "COORDINATOR_ADDRESS": "j"}, ("kubeflow", 1, 2, "j")),
    ],
)
def test_kubeflow_places_the_replica(env, expected):
    assert place(inspect(env)) == expected


def test_a_cluster_set_by_hand_within_one_slurm_task_counts():
    ranks = {"RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "a.invalid"}
    assert place(inspect({"SLURM_JOB_ID": "41", **ranks})) == ("local", 1, 2, "a.invalid")
    assert place(inspect({**STEP, **ranks})) == ("slurm", 8, 9, "a.invalid")


def test_slurm_finds_the_node_without_its_id():
    step = {**STEP, "SLURM_STEP_TASKS_PER_NODE": "1,4(x2)"}
    del step["SLURM_NODEID"]
    assert inspect({**step, "SLURM_LOCALID": "3"})["node"]["index"] == 2


def test_kubeflow_sets_the_number_of_workers():
    env = {**TRAINER, "PET_NNODES": "1", "PET_NODE_RANK": "0", "PET_NPROC_PER_NODE": "3"}
    assert [worker["WORLD_SIZE"] for worker in results(succeeded(muster("run", "--", *SHOW, env=env)))] == ["3"] * 3


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"SLURM_JOB_ID": "41", "SLURM_JOB_NUM_NODES": "2", "SLURM_PROCID": "0"}, "start it with srun"),
        ({**STEP, "SLURM_STEP_NODELIST": "n[3-1]"}, "SLURM_STEP_NODELIST"),
        ({**STEP, "SLURM_STEP_NODELIST": "n[0-60000]x[0-60000]"}, "SLURM_STEP_NODELIST"),
        ({**STEP, "SLURM_STEP_TASKS_PER_NODE": "4(x3)"}, "SLURM_STEP_TASKS_PER_NODE"),
        ({**STEP, "SLURM_LOCALID": "1"}, "SLURM_LOCALID"),
        ({**STEP, "SLURM_HET_SIZE": "2"}, "heterogeneous"),
        ({**TRAINER, "PET_NNODES": "4:3"}, "the start of PET_NNODES"),
        ({**TRAINER, "PET_NODE_RANK": "3"}, "PET_NODE_RANK"),
        ({"TRAINING_JOB_ARN": "arn", "SAGEMAKER_BASE_DIR": "nowhere"}, "resourceconfig.json"),
    ],
)
def test_bad_environment_is_refused(env, words):
    done = muster("inspect", env=env)
    assert done.returncode == 78
    assert words in done.stderr


def test_sagemaker_takes_no_rank_from_a_name():
    hosts = sorted(f"algo-{number}" for number in range(1, 12))
    assert place(inspect(sagemaker({"hosts": hosts, "current_host": "algo-2"}))) == ("sagemaker", 3, 11, "algo-1")


def test_sagemaker_leads_from_the_training_group():
    groups = [{"instance_group_name": "cpu", "hosts": ["algo-1"]}, {"instance_group_name": "gpu", "hosts": ["algo-2"]}]
    resources = {"hosts": ["algo-1", "algo-2"], "current_host": "algo-1", "instance_groups": groups}
    topology = inspect(sagemaker(resources, {"sagemaker_distribution_instance_groups": '["gpu"]'}))
    assert (topology["replica"]["role"], topology["leader"]["host"]) == ("evaluator", "algo-2")


@pytest.mark.parametrize(
    ("booleans", "expected"),
    [("value", ["--amp", "True", "--ema", "False"]), ("flag", ["--amp"]), ("negated", ["--amp", "--no-ema"])],
)
def test_sagemaker_hyperparameters_become_arguments(booleans, expected):
    given = {"name": '"a $b; c"', "ema": "False", "amp": "true", "k": "3", "low": "-1e-05", "sagemaker_region": "x"}
    env = {**sagemaker(hyperparameters=given), "MUSTER_SAGEMAKER_BOOLEANS": booleans}
    (worker,) = results(succeeded(muster("run", "--", *SHOW, "train", env=env)))
    assert worker["args"] == [*expected, "-k", "3", "--low=-1e-05", "--name", "a $b; c"]
    assert (worker["SM_HP_NAME"], json.loads(worker["SM_HOSTS"])) == ("a $b; c", ["algo-1"])


def test_sagemaker_drives_the_trainer(small_data):
    env = sagemaker(hyperparameters={"hidden": "[8, 4]", "epochs": "1"}, channels={"training": {}})
    small_data.rename("ml/input/data/training")
    succeeded(muster("train", "--data", "training", "train", env=env))
    assert b"[64,8,4,4]" in Path("ml/model/model.safetensors").read_bytes()


def test_sagemaker_failure_file_begins_with_the_cause_and_keeps_the_scripts_own():
    env = sagemaker()
    assert muster("run", "--", "sh", "-c", "seq 1000; exit 3", env=env).returncode == 3
    assert "status 3" in Path("ml/output/failure").read_text()[:1024]
    assert muster("run", "--", "sh", "-c", "seq 1000; echo mine > ml/output/failure; exit 4", env=env).returncode == 4
    assert Path("ml/output/failure").read_text().splitlines()[1] == "mine"
