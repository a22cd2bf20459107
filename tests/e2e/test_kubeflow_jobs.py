"""Kubeflow's TrainJob and PyTorchJob."""

import re
from pathlib import Path

import pytest
from checking import assert_problems, check
from harness import JOBS, emulate, inspect, muster, succeeded

TRAIN_JOB = "apiVersion: trainer.kubeflow.org/v1alpha1\nkind: TrainJob\nmetadata: {name: heron}\nspec:\n"
TORCH = TRAIN_JOB + "  runtimeRef: {name: torch-distributed}\n  trainer: "
PYTORCH_JOB = "apiVersion: kubeflow.org/v1\nkind: PyTorchJob\nmetadata: {name: egret}\nspec:\n"
COMMAND = "command: [muster, run, --, sh, -c, 'echo place $RANK/$WORLD_SIZE']"
POD = f"template: {{spec: {{containers: [{{name: pytorch, image: i, {COMMAND}}}]}}}}"
WORKERS = f"  pytorchReplicaSpecs:\n    Worker: {{replicas: 2, {POD}}}\n"
MASTER = f"    Master: {{{POD}}}\n"


def places(text, *options):
    Path("job.yaml").write_text(text)
    return sorted(re.findall(r"place (\S+)", succeeded(muster("emulate", "--job", "job.yaml", *options))))


def world(size):
    return [f"{rank}/{size}" for rank in range(size)]


def test_a_train_job_takes_the_rest_from_its_runtime():
    output = succeeded(muster("emulate", "--job", JOBS / "kubeflow-train-job.yaml"))
    assert sorted(re.findall(r"(\d) of 4: grey heron on 2 pods", output)) == list("0123")


@pytest.mark.parametrize(
    ("text", "size"),
    [
        (TORCH + f"{{numNodes: 2, {COMMAND}}}", 2),
        (TORCH.replace("torch-", "jax-") + f"{{numNodes: 2, {COMMAND}}}", 2),
        (TORCH + f"{{{COMMAND}, resourcesPerNode: {{requests: {{cpu: 2500m}}}}}}", 3),
        (
            PYTORCH_JOB
            + WORKERS.replace("run,", "run, --last-call=0s,")
            + "  elasticPolicy: {minReplicas: 2, maxReplicas: 3}",
            2,
        ),
        (PYTORCH_JOB + WORKERS + MASTER, 3),
        (PYTORCH_JOB + WORKERS + MASTER + "  nprocPerNode: '2'", 6),
        (PYTORCH_JOB + WORKERS + "  elasticPolicy: {rdzvBackend: c10d}", 2),
        (PYTORCH_JOB + WORKERS + MASTER + "  elasticPolicy: {rdzvBackend: c10d}", 3),
    ],
    ids=["torch", "jax", "cores", "range", "master", "processes", "elastic", "elastic-with-master"],
)
def test_each_kind_forms_its_world(text, size):
    assert places(text) == world(size)


def test_the_jobs_of_one_file_are_its_steps():
    text = f"apiVersion: v1\nkind: ConfigMap\n---\n{TORCH}{{{COMMAND}}}\n---\n{PYTORCH_JOB}{WORKERS}{MASTER}"
    assert places(text) == sorted(world(1) + world(3))
    assert places(text, "--step", "heron") == world(1)
    assert_problems(check(text.replace("replicas:", "replics:")), 78, (16, "write replicas"))


@pytest.mark.parametrize(
    ("text", "status", "line", "pattern"),
    [
        (TORCH + "{numNode: 2}", 78, 6, "write numNodes"),
        (TORCH + "{numNodes: '2'}", 78, 6, "take the quotes away"),
        (TORCH + "{numProcPerNode: all}", 78, 6, "auto, cpu, gpu"),
        (TORCH + "{command: [a], args: [--epochs, 3]}", 78, 6, "is the number 3"),
        (TORCH + "{env: [{name: PET_NNODES, value: '2'}]}", 78, 6, "which the runtime sets"),
        (TORCH + "{command: [muster, run, --grce, 1s, --, a]}", 78, 6, "mistake in `muster run`"),
        (TORCH + "{command: [muster, run, --, a, '&&', b]}", 0, 6, "no shell reads it"),
        (TORCH.replace("heron", "Grey_Heron") + "{}", 78, 3, "lower-case"),
        (TRAIN_JOB + "  trainer: {}", 78, 4, "runtimeRef.name is missing"),
        (PYTORCH_JOB + WORKERS, 0, 5, "has no Master"),
        (PYTORCH_JOB + WORKERS + MASTER.replace("{", "{replicas: 2, ", 1), 78, 7, "exactly one master"),
        (PYTORCH_JOB + WORKERS + MASTER.replace("name: pytorch", "name: main"), 78, 7, "no container called pytorch"),
        (PYTORCH_JOB + WORKERS + "  elasticPolicy: {minReplicas: 3, maxReplicas: 4}", 78, 7, "but there are 2"),
        (PYTORCH_JOB + WORKERS + MASTER + "  runPolicy: {backofLimit: 3}", 78, 8, "write backoffLimit"),
        (PYTORCH_JOB + WORKERS + MASTER.replace("{containers", "{toleration: [], containers"), 78, 7, "tolerations"),
        (TORCH + "{resourcesPerNode: {limits: {nvidia.com/gpus: 4}}}", 78, 6, "write nvidia.com/gpu"),
        (TORCH + "{numProcPerNode: auto}", 0, 6, "from release 2.2"),
    ],
    ids=range(17),
)
def test_one_problem(text, status, line, pattern):
    assert_problems(check(text), status, (line, pattern))


def test_a_runtime_that_is_not_imitated_is_checked_but_not_rehearsed():
    assert_problems(check(TORCH.replace("torch-", "deepspeed-") + "{command: [a]}"), 0)
    done = muster("emulate", "--job", "job.yaml")
    assert (done.returncode, "the mpi runtime is not imitated" in done.stderr) == (2, True)


@pytest.mark.parametrize(("processes", "world_size"), [("auto", 3), ("3", 3), ("4", 12)])
def test_an_elastic_job_counts_its_master(processes, world_size):
    pod = {"PET_NNODES": "2:2", "PET_NODE_RANK": "2", "RANK": "2", "PET_MASTER_ADDR": "heron-master-0.invalid"}
    found = inspect(pod | {"WORLD_SIZE": str(world_size), "PET_NPROC_PER_NODE": processes})
    assert (found["counts"]["trainer"], found["replica"]["index"]) == (3, 2)


def test_a_lost_pod_of_a_pytorch_job_returns():
    worker = "echo up $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 1 ] || exec sleep 600"
    platform = "kubeflow --distribution pytorchjob --fault kill:1@/worker-0.*up.0/"
    assert "up 1" in succeeded(emulate(platform, "run", "--", "sh", "-c", worker))


@pytest.mark.parametrize(("kind", "meant"), [("PytorchJob", "PyTorchJob"), ("Trainjob", "TrainJob")])
def test_a_misspelt_kind_is_an_error(kind, meant):
    assert_problems(check(f"apiVersion: kubeflow.org/v1\nkind: {kind}"), 78, (2, f"write {meant}"))
