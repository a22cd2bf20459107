"""`muster emulate --isolate`."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from harness import (
    IDLE,
    MPI_WORLD,
    MUSTER,
    ROOT,
    Process,
    emulate,
    emulation,
    live_processes,
    muster,
    results,
    run,
    succeeded,
    wait_until,
)

PROBE = """
import json, os, socket
open("/dev/shm/" + socket.gethostname(), "w")
print("RESULT", json.dumps({
    "pid": os.getpid(), "host": socket.gethostname(), "address": socket.gethostbyname(socket.gethostname()),
    "shm": os.listdir("/dev/shm"), "processes": sum(name.isdigit() for name in os.listdir("/proc")),
    "master": [os.environ["MASTER_ADDR"], os.environ["MASTER_PORT"]]}))
"""


def isolated(platform, *command):
    return muster("emulate", "--isolate", "--nodes", 2, "--platform", *platform.split(), "--", *command)


@pytest.mark.parametrize(
    ("platform", "is_init", "master", "port"),
    [
        ("vertex", True, r"cmle-training-workerpool0-\w{10}-0", "2222"),
        ("aiplatform", True, r"cmle-training-master-\w{10}-0", "2222"),
        ("azureml", False, r"10\.77\.0\.1", "6105"),
    ],
)
def test_each_node_is_a_machine_of_its_own(platform, is_init, master, port):
    first, second = nodes = results(succeeded(isolated(platform, "python3", "-c", PROBE)))
    assert first["host"] != second["host"] and first["address"] != second["address"]
    for node in nodes:
        assert (node["pid"] == 1, node["processes"], node["shm"]) == (is_init, 1 if is_init else 2, [node["host"]])
        assert re.fullmatch(master, node["master"][0]) and node["master"][1] == port
    assert live_processes() == []


def test_a_script_that_parses_cluster_spec_by_hand():
    [result] = results(succeeded(isolated("vertex", "python3", ROOT / "tests/programs/by_hand.py")))
    assert result == {"name": [2222, 3333], "address": [2222, 3333, 8786], "outside": "Network is unreachable"}


@pytest.mark.parametrize("platform", ["vertex", "azureml --distribution mpi --replicas-per-node 2", "local"])
def test_mpi_crosses_the_network(platform):
    output = succeeded(emulate(f"{platform} --isolate", "run", "--framework", "mpi", "--procs-per-node", 2, MPI_WORLD))
    assert results(output)[0]["world_size"] == 4


def test_the_bucket_is_mounted(small_data):
    Path("bucket/b").mkdir(parents=True)
    small_data.rename("bucket/b/data")
    succeeded(emulate("vertex --isolate --output bucket", "train", "--data", "gs://b/data", "--output", "gs://b/out"))
    assert json.loads(Path("bucket/b/out/metrics.json").read_text())["world_size"] == 2
    assert not Path("/gcs/b").exists()


def test_a_partition_is_noticed():
    done = emulate("azureml --isolate --fault partition:1@/up.0/", "run", "--peer-timeout", "2s", *IDLE)
    assert (done.returncode, done.stderr.count("no heartbeat"), live_processes()) == (69, 2, [])


@pytest.mark.parametrize(
    ("node", "words"), [(0, "trainer 0 on .* seems to be cut off"), (2, "either this node is cut off")]
)
def test_a_replica_that_is_cut_off_does_not_blame_the_healthy(node, words):
    done = emulate(f"azureml --isolate --fault partition:{node}@/up.0/", "run", "--peer-timeout", "2s", *IDLE, nodes=3)
    [report] = re.findall(rf"\[process_{node}\] muster: error: (.*)", done.stderr)
    assert re.search(words, report)
    assert "was lost" not in report


def test_a_late_name_is_waited_for():
    done = emulate("vertex --isolate --fault late-dns:0@/does.not.resolve/", "run", "true")
    succeeded(done)
    assert "the name does not resolve" in done.stderr


def test_a_killed_node_comes_back():
    script = "echo up $MUSTER_ATTEMPT; [ $MUSTER_ATTEMPT = 1 ] || sleep 600"
    assert succeeded(emulate("vertex --isolate --fault kill:0@/up.0/", "run", "sh", "-c", script)).count("up 1") == 2


@pytest.mark.parametrize(
    ("platform", "number", "status"), [("vertex", signal.SIGTERM, 143), ("azureml", signal.SIGKILL, -9)]
)
def test_nothing_outlives_the_emulator(platform, number, status):
    job = Process(emulation(f"{platform} --isolate", "run", *IDLE)).wait_for("up 0", 2)
    job.signal(number)
    assert job.wait() == status
    if number == signal.SIGKILL:
        # A killed emulator cannot wait for its nodes, which the kernel ends a moment after it.
        wait_until(lambda: not live_processes(), "the nodes' end")
    assert live_processes() == []


@pytest.mark.skipif(os.geteuid() != 0, reason="every other test here already runs without root")
def test_it_needs_no_root():
    scratch = Path(os.environ["TMPDIR"])
    scratch.chmod(0o777)
    succeeded(run(["cp", "-r", Path(MUSTER).parent, Path(MUSTER).parent.parent / "lib", scratch]))
    words = [scratch / "bin/muster", *emulation("vertex --isolate", "run", "ls", "/gcs")[1:]]
    succeeded(run(words, cwd=scratch, user=65534, group=65534))


def test_it_says_when_namespaces_are_not_allowed():
    forbid = ["unshare", "-r", "sh", "-c", 'echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"', "sh"]
    done = run([*forbid, *emulation("vertex --isolate", "inspect")])
    assert (done.returncode, "this system does not allow them" in done.stderr) == (78, True)
    assert "needs --isolate" in emulate("vertex --fault partition:1@1s", "inspect").stderr
