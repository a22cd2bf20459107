"""The preflight with real processes. tests/unit has its rules, and tests/soak hundreds of runs."""

import re
import shutil
import signal
from pathlib import Path

import pytest
from blaming import failure
from harness import BUILD, MUSTER, Process, live_processes, muster, run, succeeded
from preflights import FAULTS, events, on_gpus, on_nodes, with_shaped_links

SAYS_WHERE = ["--procs-per-node", 1, "sh", "-c", "echo trained on $SLURM_NODEID"]
TWO_GPUS = {"CUDA_VISIBLE_DEVICES": "0,1", "STAND_IN_GPUS": "2"}


def nodes_that_trained(done):
    return sorted(map(int, re.findall(r"trained on (\d)", succeeded(done))))


def results(kind):
    return [figure["result"] for figure in events("preflight")[-1][kind]]


@pytest.mark.parametrize(("fault", "node", "gpu"), [("bit", 0, 1), ("slow", 1, 0), ("link", 2, 1), ("hang", 1, 1)])
def test_a_planted_fault_is_named_and_a_spare_trains_instead(on_stand_in, fault, node, gpu):
    patience = ["--preflight-timeout", "10s"] if fault == "hang" else []
    done = on_gpus(on_stand_in, 4, "--spares", 1, *patience, *SAYS_WHERE, fault=fault, node=node, gpu=gpu)
    assert nodes_that_trained(done) == [other for other in range(4) if other != node]
    [unfit] = events("unfit")
    assert (unfit["replica"], FAULTS[fault][1].format(gpu) in unfit["text"]) == (f"trainer {node}", True)
    assert len(events("start")) == 1


def test_without_a_spare_a_wrong_result_ends_the_job_and_slowness_only_warns(on_stand_in):
    done = on_gpus(on_stand_in, 2, *SAYS_WHERE, fault="bit", node=1)
    assert (done.returncode, "trained" in done.stdout, "goes on without" in done.stderr) == (1, False, False)
    assert (failure()["retry"], failure()["unfit_hosts"]) == ("elsewhere", [failure()["host"]])
    done = on_gpus(on_stand_in, 2, *SAYS_WHERE, fault="slow", node=1)
    assert nodes_that_trained(done) == [0, 1]
    assert re.search(r"warning: the preflight has found that on node 1 \(\S+\), GPU 0 reached only 7\d%", done.stderr)


@pytest.mark.parametrize(("fault", "status"), [(None, 0), ("slow", 1), ("bit", 1)])
def test_without_a_command_the_status_tells_whether_the_cluster_is_fit(on_stand_in, fault, status):
    done = on_gpus(on_stand_in, 2, fault=fault, node=1)
    assert (done.returncode, events("start"), len(events("unfit"))) == (status, [], status)


def test_the_log_the_journal_and_the_page_have_every_device_and_link(on_stand_in):
    log = on_gpus(on_stand_in, 2).stderr
    assert (results("devices"), results("links")) == (["ok"] * 4, ["ok"] * 4)
    assert len(re.findall(r"a stand-in on the CPU( +\S+ GFLOP/s){2}\n", log)) == 2
    assert len(re.findall(r"nodes 0 and 1 +-( +\S+ [GM]B/s){2}\n", log)) == 1
    succeeded(muster("report", "logs", "--output", "page.html"))
    page = Path("page.html").read_text()
    assert (page.count("GFLOP/s"), page.count("B/s")) == (4, 4)


def test_replicas_that_share_a_node_each_test_their_own_gpu(on_stand_in):
    script = "export CUDA_VISIBLE_DEVICES=0,1 STAND_IN_GPUS=2 NCCL_HOSTID=$NODE"
    succeeded(on_nodes(2, script, muster=on_stand_in, emulator=["--replicas-per-node", 2]))
    tested = [(device["node"], device["gpu"]) for device in events("preflight")[0]["devices"]]
    assert (tested, results("links")) == ([(0, 0), (0, 1), (1, 0), (1, 1)], ["ok"] * 4)


def test_a_failure_on_every_node_only_warns_unless_there_is_no_command(on_stand_in):
    script = "export CUDA_VISIBLE_DEVICES=0 STAND_IN_DRIVER=0"
    done = on_nodes(2, script, *SAYS_WHERE, muster=on_stand_in)
    assert (nodes_that_trained(done), events("unfit"), results("links")) == ([0, 1], [], ["ok"])
    assert "there is no NVIDIA driver" in done.stderr
    assert on_nodes(2, script, muster=on_stand_in).returncode == 1


@pytest.mark.parametrize(
    ("network", "adapter", "warns"), [("Socket", "mlx5_0", 1), ("IB", "mlx5_0", 0), ("Socket", "", 0)]
)
def test_sockets_are_warned_of_only_beside_rdma_adapters(on_stand_in, network, adapter, warns):
    mount = f'mount -t tmpfs none /sys/class; mkdir -p /sys/class/infiniband/{adapter}; exec "$@"'
    script = f"export CUDA_VISIBLE_DEVICES=0 NCCL_NET={network}; set -- unshare -m sh -ec '{mount}' sh \"$@\""
    succeeded(on_nodes(2, script, muster=on_stand_in))
    assert sum("fallen back to sockets" in notice["text"] for notice in events("notice")) == warns


def test_cpu_nodes_test_their_cores_and_tcp():
    assert nodes_that_trained(on_nodes(2, ":", *SAYS_WHERE)) == [0, 1]
    assert [(device["gpu"], device["flops_per_second"] > 1e8) for device in events("preflight")[0]["devices"]] == [
        (None, True)
    ] * 2
    assert results("links") == ["ok"]


def test_a_node_whose_link_tc_has_slowed_is_named():
    done = with_shaped_links([400, 100, 400, 400], "--spares", 1, *SAYS_WHERE)
    assert nodes_that_trained(done) == [0, 2, 3]
    assert "preflight: the network link reached only" in events("unfit")[0]["text"]


def test_a_probe_that_crashes_is_that_nodes_failure():
    shutil.copytree(BUILD / "lib", "broken/lib", symlinks=True, ignore=shutil.ignore_patterns("cuda.so", "duckdb"))
    shutil.copytree(BUILD / "bin", "broken/bin")
    Path("crash.c").write_text("#include <signal.h>\n__attribute__((constructor)) void crash(void) { raise(SIGSEGV); }")
    succeeded(run(["cc", "-shared", "-fPIC", "crash.c", "-o", "broken/lib/muster/backends/cpu.so"]))
    done = on_nodes(2, '[ $NODE = 0 ] || { shift; set -- broken/bin/muster "$@"; }')
    assert (done.returncode, "the CPU failed: its test" in events("unfit")[0]["text"]) == (1, True)


def test_a_signal_ends_a_probe_that_hangs(on_stand_in):
    job = Process([on_stand_in, "run", "--preflight", "true"], {**TWO_GPUS, "STAND_IN_HANGING_GPU": "0"})
    job.wait_for("the preflight tests")
    assert "waiting for the preflight" in succeeded(muster("status", "--pid", job.pid))
    job.signal(signal.SIGTERM)
    assert (job.wait(), live_processes()) == (143, [])


def test_the_variable_alone_does_not_excuse_a_missing_command():
    done = run([MUSTER, "run"], {"MUSTER_OPT_PREFLIGHT": "1"})
    assert (done.returncode, "no command to run" in done.stderr) == (2, True)


def test_without_a_command_a_node_that_was_not_tested_is_no_success():
    done = on_nodes(3, "true", "--spares", 1, "--last-call", "0s", emulator=["--fault", "absent:2"])
    assert (done.returncode, "lost or never came: 2" in done.stderr) == (69, True)


@pytest.mark.parametrize("words", [["--"], ["--health-check", "false"]])
def test_a_command_that_was_meant_to_be_there_is_missed(words):
    assert muster("run", "--preflight", *words).returncode == 2
