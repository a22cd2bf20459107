"""What workers are given: ranks, variables and arguments."""

import base64
import json
import re

import pytest
from harness import (
    MUSTER,
    SHOW,
    Cluster,
    Process,
    emulate,
    emulation,
    muster,
    results,
    run,
    statuses,
    succeeded,
    with_cgroup,
)


def column(workers, name):
    return [worker[name] for worker in sorted(workers, key=lambda worker: int(worker["MUSTER_RANK"]))]


@pytest.mark.parametrize(
    "platform",
    [
        "vertex",
        "aiplatform",
        "local",
        "azureml --distribution tensorflow",
        "azureml --distribution mpi --replicas-per-node 2",
        "azureml --distribution pytorch --replicas-per-node 2",
        "local --distribution mpi --replicas-per-node 2",
    ],
)
def test_ranks_are_the_same_everywhere(platform):
    workers = results(succeeded(emulate(platform, "run", "--procs-per-node", 2, "--", *SHOW)))
    for names, want in [
        (("MUSTER_RANK", "RANK"), "0123"),
        (("MUSTER_WORLD_SIZE", "WORLD_SIZE"), "4444"),
        (("MUSTER_LOCAL_RANK", "LOCAL_RANK"), "0101"),
        (("MUSTER_LOCAL_SIZE", "LOCAL_WORLD_SIZE", "LOCAL_SIZE"), "2222"),
        (("MUSTER_NODE_RANK", "GROUP_RANK", "NODE_RANK", "CROSS_RANK"), "0011"),
        (("MUSTER_NODE_COUNT", "GROUP_WORLD_SIZE"), "2222"),
        (("MUSTER_ATTEMPT", "TORCHELASTIC_RESTART_COUNT"), "0000"),
    ]:
        assert [column(workers, name) for name in names] == [list(want)] * len(names)
    assert len({(worker["MASTER_ADDR"], worker["MASTER_PORT"]) for worker in workers}) == 1


def test_a_worker_for_each_gpu_on_uneven_nodes_started_in_any_order():
    cluster = Cluster(2, "run", "--", *SHOW, vertex=True, env={"WORLD_SIZE": "2"})
    second = cluster.start(1, {"RANK": "1", "CUDA_VISIBLE_DEVICES": "0,1,2,3"}).wait_for("waiting for the leader")
    first = cluster.start(0, {"RANK": "0", "CUDA_VISIBLE_DEVICES": "0,1"})
    assert statuses([first, second]) == [0, 0]
    workers = results(second.output)
    assert (column(workers, "RANK"), column(workers, "LOCAL_RANK")) == (list("2345"), list("0123"))
    assert set(column(workers, "WORLD_SIZE")) == {"6"}


def test_sharing_a_gpu_is_not_silent():
    done = muster("run", "--procs-per-node", 2, "--", "true", env={"CUDA_VISIBLE_DEVICES": "0"})
    assert "workers will share a GPU" in done.stderr


def test_jax_gets_all_its_gpus():
    done = muster("run", "--framework", "jax", "--procs-per-node", 2, *SHOW, env={"CUDA_VISIBLE_DEVICES": "0,1,2,3"})
    assert column(results(succeeded(done)), "JAX_LOCAL_DEVICE_IDS") == ["0,1", "2,3"]
    assert "idle" not in done.stderr
    done = muster("run", "--framework", "jax", "--procs-per-node", 2, "true", env={"CUDA_VISIBLE_DEVICES": "0,1,2"})
    assert "GPUs may stay idle" in done.stderr


def test_a_gpu_chosen_by_global_rank_is_explained():
    script = "[ $RANK = 0 ] || { echo 'CUDA error: invalid device ordinal'; exit 1; }"
    done = emulate("vertex", "run", "--", "sh", "-c", script, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    assert re.search("rank 1 .* its LOCAL_RANK is 0 and its node has 1 GPU", done.stderr)


def test_eight_nodes_keep_the_platforms_order():
    output = succeeded(emulate("azureml", "run", "--", "printenv", "RANK", nodes=8))
    assert sorted(output.splitlines()) == [f"[process_{node}] [rank {node}] {node}" for node in range(8)]


def test_the_users_settings_win_and_stale_ones_go():
    env = {
        "NCCL_SOCKET_IFNAME": "ib0",
        "OMP_NUM_THREADS": "7",
        "OMPI_MCA_btl": "self",
        "PMIX_RANK": "3",
        "MUSTER_TOKEN": "secret",
        "https_proxy": "http://proxy.invalid",
        "NO_PROXY": "a.invalid",
    }
    [worker] = results(succeeded(muster("run", "--", *SHOW, env=env)))
    assert [worker[name] for name in ("NCCL_SOCKET_IFNAME", "OMP_NUM_THREADS", "OMPI_MCA_btl")] == ["ib0", "7", "self"]
    assert worker["GLOO_SOCKET_IFNAME"] == "lo"
    assert worker["no_proxy"] == worker["NO_PROXY"] == "a.invalid,127.0.0.1"
    assert not {"PMIX_RANK", "MUSTER_TOKEN"} & worker.keys()


def test_threads_follow_the_cores():
    assert succeeded(run(["taskset", "-c", "0", MUSTER, "run", "--", "printenv", "OMP_NUM_THREADS"])) == "1\n"


def test_threads_follow_the_cpu_quota():
    output = succeeded(run([*with_cgroup({"cpu.max": "100000 100000"}), MUSTER, "run", "printenv", "OMP_NUM_THREADS"]))
    assert output == "1\n"


def test_folders_come_from_the_platform(tmp_path):
    [worker] = results(succeeded(emulate("vertex --output bucket", "run", "--", *SHOW, nodes=1)))
    folders = [worker[f"MUSTER_{name}_DIR"] for name in ("MODEL", "CHECKPOINT", "LOG")]
    assert folders == [f"{tmp_path}/bucket/{name}" for name in ("model", "checkpoints", "logs")]


@pytest.mark.parametrize("platform", ["vertex", "aiplatform", "azureml", "local"])
@pytest.mark.parametrize("nodes", [1, 2])
def test_arguments_arrive_byte_for_byte(platform, nodes):
    plain = ["red fox", "", "it's $HOME; *", "--w", "-1e-05", "--help", "--", "\udcff\n", '["wide","deep"]', "False"]
    packed = (
        "muster-args:" + base64.urlsafe_b64encode(json.dumps(["[1,", "2]", [3, [4.5]], {"a": 1}]).encode()).decode()
    )
    workers = results(succeeded(emulate(platform, "run", "--", *SHOW, *plain, packed, nodes=nodes)))
    assert column(workers, "args") == [[*plain, "[1,", "2]", "3", "4.5", '{"a":1}']] * nodes


def tf_configs(platform, *options):
    workers = results(succeeded(emulate(platform, "run", "--framework", "tensorflow", *options, "--", *SHOW)))
    return [json.loads(worker["TF_CONFIG"]) for worker in workers]


@pytest.mark.parametrize(
    ("platform", "tasks"),
    [
        ("aiplatform", "chief0 worker0"),
        ("vertex --ps 1", "chief0 ps0 worker0"),
        ("azureml --distribution tensorflow", "worker0 worker1"),
        ("azureml --ps 1", "chief0 ps0 worker0"),
        ("azureml --distribution mpi --replicas-per-node 2", "chief0 worker0 worker1 worker2"),
    ],
)
def test_tf_config_is_written_from_the_roster(platform, tasks):
    configs = tf_configs(platform)
    assert sorted(f"{config['task']['type']}{config['task']['index']}" for config in configs) == tasks.split()
    assert all(config["cluster"] == configs[0]["cluster"] for config in configs)
    assert len({address for pool in configs[0]["cluster"].values() for address in pool}) == len(configs)


def test_tf_config_keeps_the_platforms_other_keys():
    config = {
        "cluster": {"master": ["master-0.invalid:2222"]},
        "task": {"type": "master", "index": 0, "trial": "7"},
        "job": {"region": "r", "job_dir": "gs://master/x", "rate": 1e-05},
    }
    [worker] = results(succeeded(muster("run", "--", *SHOW, env={"TF_CONFIG": json.dumps(config)})))
    written = json.loads(worker["TF_CONFIG"])
    assert (written["job"], written["task"]) == (config["job"], {"type": "chief", "index": 0, "trial": "7"})


def test_stages_run_in_order_with_fresh_ports():
    stages = [
        "--stage",
        "sh -c 'echo one $MASTER_PORT $0 >> log'",
        "--stage",
        "sh -c 'echo two $MASTER_PORT $0 >> log'",
    ]
    succeeded(emulate("vertex", "run", *stages, "--", "a b"))
    lines = [line.split(maxsplit=2) for line in succeeded(run(["cat", "log"])).splitlines()]
    assert [(name, rest) for name, _, rest in lines] == [("one", "a b")] * 2 + [("two", "a b")] * 2
    assert lines[0][1] == lines[1][1] != lines[2][1] == lines[3][1]


def test_a_failed_stage_is_the_last():
    done = emulate("local", "run", "--stage", "sh -c 'exit $((RANK * 5))'", "--stage", "echo second")
    assert (done.returncode, done.stdout) == (5, "")


@pytest.mark.parametrize(
    ("platform", "command", "advice"),
    [
        ("azureml --replicas-per-node 2", ["accelerate", "launch", "t.py"], "process_count_per_instance"),
        ("azureml --replicas-per-node 2", ["bash", "-ec", "cd x && A=1 torchrun t.py"], "process_count_per_instance"),
        ("vertex", ["mpirun", "-np", "4", "solver"], "--framework mpi"),
        ("azureml --replicas-per-node 2", ["--per-node", "true"], "leave out --per-node"),
    ],
)
def test_a_launcher_is_refused_where_it_would_multiply(platform, command, advice):
    done = emulate(platform, "run", *command)
    assert done.returncode == 78
    assert advice in done.stderr


def test_torchrun_starts_once_and_never_counts_the_hosts_cores():
    env = {"PET_NPROC_PER_NODE": "auto", "CUDA_VISIBLE_DEVICES": "0,1"}
    plan = succeeded(muster("run", "--dry-run", "--", "python3", "-m", "torch.distributed.run", "t.py", env=env))
    assert plan.count("torch.distributed.run") == 1
    assert "PET_NPROC_PER_NODE=2" in plan


def test_muster_inside_muster_is_refused():
    assert muster("run", "--", MUSTER, "run", "--", "true").returncode == 78


def test_dry_run_contacts_nobody():
    env = {"RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "leader.invalid", "MUSTER_OPT_PROCS_PER_NODE": "2"}
    plan = succeeded(run(["unshare", "-rn", MUSTER, "run", "--dry-run", "--", "train", "a b"], env))
    assert re.findall(r"^rank (\d): train 'a b'$", plan, re.MULTILINE) == ["2", "3"]
    assert "  WORLD_SIZE=4\n" in plan


def test_the_first_worker_reads_standard_input():
    assert succeeded(muster("run", "--procs-per-node", 2, "--", "cat", input="hello\n")) == "[rank 0] hello\n"


def test_two_emulations_run_at_once(tmp_path):
    meet = ["sh", "-c", "echo up; until [ -e go ]; do sleep 0.01; done"]
    both = [Process(emulation("azureml --distribution mpi", "run", "--", *meet)) for _ in range(2)]
    for one in both:
        one.wait_for(r"\[process_\d\] \[rank \d\] up", 2)
    (tmp_path / "go").touch()
    assert statuses(both) == [0, 0]


@pytest.mark.parametrize(("gpus", "shares"), [("0,1,2,3", ["0,1", "2,3"]), ("0", ["", ""])])
def test_the_emulator_divides_the_gpus(gpus, shares):
    done = muster("emulate", "--platform", "vertex", "--nodes", 2, "--", *SHOW, env={"CUDA_VISIBLE_DEVICES": gpus})
    assert sorted(node["CUDA_VISIBLE_DEVICES"] for node in results(succeeded(done))) == shares
    assert ("no node gets one" in done.stderr) == (gpus == "0")
