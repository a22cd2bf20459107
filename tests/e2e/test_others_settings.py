"""What users, launchers and platforms have set already, and what Muster must not undo."""

import json
from pathlib import Path

import pytest
from harness import (
    MPI_WORLD,
    MUSTER,
    OFFLINE,
    SHOW,
    emulate,
    emulation,
    inspect,
    muster,
    results,
    run,
    sagemaker,
    succeeded,
)

ONE_TASK = {
    "SLURM_JOB_ID": "71",
    "SLURM_STEP_ID": "0",
    "SLURM_STEP_NODELIST": "localhost",
    "SLURM_STEP_NUM_TASKS": "1",
    "SLURM_PROCID": "0",
    "SLURM_LOCALID": "0",
}
TWO_NODES = {**ONE_TASK, "SLURM_STEP_NODELIST": "gpu-[2-3]", "SLURM_STEP_NUM_TASKS": "2"}


def write_mpi_parameters(text):
    Path(".openmpi").mkdir()
    Path(".openmpi/mca-params.conf").write_bytes(text.encode())
    return {"HOME": str(Path.cwd())}


@pytest.mark.parametrize(
    "text",
    [
        "btl_tcp_if_exclude = docker0\n",
        "# No bridge\n\tbtl_tcp_if_exclude=docker0\n",
        "--mca btl_tcp_if_exclude docker0",
    ],
)
def test_open_mpis_parameter_file_may_exclude_interfaces(text):
    env = write_mpi_parameters(text)
    ranks = results(succeeded(run([*OFFLINE, *emulation("local", "run", "--framework", "mpi", MPI_WORLD)], env)))
    assert [rank["world_size"] for rank in ranks] == [2, 2]


def test_open_mpis_parameter_file_chooses_the_transports():
    env = write_mpi_parameters("btl = self,tcp\n# btl_tcp_if_exclude = lo\n")
    [worker] = results(succeeded(muster("run", "--framework", "mpi", "--", *SHOW, env=env)))
    assert ("OMPI_MCA_btl" in worker, worker["OMPI_MCA_btl_tcp_if_include"]) == (False, "lo")
    assert worker["MPIR_CVAR_PMI_VERSION"] == "1"


def test_the_users_settings_for_mpi_stay_and_each_rank_has_an_error_file():
    env = {"PMIX_MCA_psec": "native", "OMPI_MCA_orte_tmpdir_base": "/scratch", "PMIX_RANK": "7"}
    workers = results(succeeded(muster("run", "--procs-per-node", 2, "--", *SHOW, env=env)))
    assert [workers[0].get(name) for name in env] == ["native", "/scratch", None]
    assert len({worker["TORCHELASTIC_ERROR_FILE"] for worker in workers}) == 2


def on_a_slurm_node(exports):
    command = ["sh", "-c", f'{exports} exec muster run -- "$@"', "sh", *SHOW]
    done = run([MUSTER, "emulate", "--platform", "slurm", "--nodes", 1, "--replicas-per-node", 2, "--", *command])
    return sorted(results(succeeded(done)), key=lambda worker: worker["RANK"]), done.stderr


def test_a_tasks_own_cores_are_not_divided_again():
    cores = int(results(succeeded(muster("run", "--", *SHOW)))[0]["OMP_NUM_THREADS"])
    workers, _ = on_a_slurm_node(f"SLURM_CPUS_PER_TASK={cores}")
    assert [int(worker["OMP_NUM_THREADS"]) for worker in workers] == [cores, cores]


def test_local_rank_names_the_gpu_that_a_task_was_given():
    workers, log = on_a_slurm_node("CUDA_VISIBLE_DEVICES=0 SLURM_GPUS_PER_TASK=1")
    assert [(worker["LOCAL_RANK"], worker["MUSTER_LOCAL_RANK"]) for worker in workers] == [("0", "0"), ("0", "1")]
    assert "share a GPU" not in log


@pytest.mark.parametrize("stale", [{}, {"RANK": "0", "LOCAL_RANK": "0"}])
def test_slurm_wins_over_a_world_size_that_was_exported_for_torchrun(stale):
    env = {**ONE_TASK, "CUDA_VISIBLE_DEVICES": "0,1,2,3", "WORLD_SIZE": "4", "MASTER_ADDR": "localhost", **stale}
    assert sorted(worker["RANK"] for worker in results(succeeded(muster("run", "--", *SHOW, env=env)))) == list("0123")


@pytest.mark.parametrize(
    "env",
    [
        {"MASTER_ADDR": "login-a.invalid"},
        {"MASTER_ADDR": "head.invalid", "SLURM_SUBMIT_HOST": "head"},
        {"MASTER_ADDR": "gpu-1", "SLURM_JOB_NODELIST": "gpu-[1-3]"},
    ],
)
def test_the_steps_first_node_leads_if_master_addr_names_another_machine(env):
    assert inspect({**TWO_NODES, **env})["leader"]["host"] == "gpu-2"


def test_the_steps_first_node_leads_if_nothing_answers_at_master_addr():
    # There is no route to this address in the test's own network.
    command = ["sh", "-c", "MASTER_ADDR=192.0.2.1 exec muster run -- true"]
    done = run([*OFFLINE, MUSTER, "emulate", "--platform", "slurm", "--nodes", 2, "--", *command])
    succeeded(done)
    assert "warning: cannot reach the leader at 192.0.2.1" in done.stderr


def test_nobody_is_awaited_in_the_shell_of_a_step():
    step = {**ONE_TASK, "SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "40001", "SLURM_JOB_NAME": "bash"}
    assert inspect(step)["counts"]["trainer"] == 1
    in_a_terminal = ["script", "-qec", f"bash -c 'SLURM_TASK_PID=$$ {MUSTER} inspect --json >place; true'", "/dev/null"]
    succeeded(run(in_a_terminal, step))
    assert json.loads(Path("place").read_text())["counts"]["trainer"] == 1
    # A step that is started from that shell inherits its variables, but its tasks have no terminal.
    nested = run(["setsid", "-w", "bash", "-c", f"SLURM_TASK_PID=$$ {MUSTER} inspect --json; true"], step)
    assert json.loads(succeeded(nested))["counts"]["trainer"] == 4


@pytest.mark.parametrize("step", ["-6", "4294967290"])
def test_sallocs_shell_is_no_step_however_its_id_is_printed(step):
    done = muster("inspect", env={**ONE_TASK, "SLURM_STEP_ID": step, "SLURM_JOB_NUM_NODES": "4"})
    assert (done.returncode, "start it with srun" in done.stderr) == (78, True)


@pytest.mark.parametrize(
    ("tf_cluster", "world_size", "servers"),
    [({"chief": ["a:1"]}, "", 0), ({}, "1", 1), ({"chief": ["a:1"], "ps": ["b:1"]}, "2", 1), ({}, "", 1)],
)
def test_reduction_servers_are_no_parameter_servers(tf_cluster, world_size, servers):
    """WORLD_SIZE proves nothing, since it may count the trainers alone."""
    pools = {"workerpool0": ["a.invalid:2222"], "workerpool2": ["b.invalid:2222"]}
    env = {"CLUSTER_SPEC": json.dumps({"cluster": pools, "task": {"type": "workerpool0", "index": 0}})}
    env |= {"TF_CONFIG": json.dumps({"cluster": tf_cluster}), "WORLD_SIZE": world_size}
    assert inspect(env)["counts"]["ps"] == servers


def test_sagemakers_fabric_is_turned_on_unless_the_user_has_chosen():
    env = sagemaker({"hosts": ["algo-1"], "current_host": "algo-1", "current_instance_type": "ml.p4d.24xlarge"})
    [worker] = results(succeeded(muster("run", "--", *SHOW, env={**env, "FI_EFA_USE_DEVICE_RDMA": "0"})))
    assert [worker[name] for name in ("FI_PROVIDER", "FI_EFA_USE_DEVICE_RDMA", "RDMAV_FORK_SAFE")] == ["efa", "0", "1"]


def test_xgboost_gets_kubeflows_variables():
    workers = results(succeeded(emulate("vertex", "run", "--framework", "xgboost", "--", *SHOW)))
    assert sorted((worker["DMLC_TASK_ID"], worker["DMLC_NUM_WORKER"]) for worker in workers) == [("0", "2"), ("1", "2")]
    assert len({(worker["DMLC_TRACKER_URI"], worker["DMLC_TRACKER_PORT"]) for worker in workers}) == 1
