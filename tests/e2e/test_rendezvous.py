"""The leader's port among strangers, and real networks between namespaces."""

import json
import random
import socket
import struct
from pathlib import Path

import pytest
from harness import IDLE, MPI_WORLD, MUSTER, ROOT, TORCH_PYTHON, Cluster, Process, results, statuses

UNTIL_GO = ["sh", "-c", "echo up; until [ -e go ]; do sleep 0.01; done"]


def test_probes_garbage_and_idle_connections_do_no_harm():
    cluster = Cluster(2, "run", "--", *UNTIL_GO)

    def pester():
        noise = random.Random(1)
        framed = [struct.pack("<I", size) + noise.randbytes(size) for size in range(0, 100, 7)]
        for junk in [b"GET /healthz HTTP/1.1\r\n\r\n", b"\xff" * 4, noise.randbytes(1000), *framed]:
            with cluster.connect() as stranger:
                stranger.sendall(junk)
                while stranger.recv(1000):  # Until the leader hangs up.
                    pass
        return [cluster.connect() for _ in range(400)]

    leader = cluster.start(0)
    idle = pester()
    follower = cluster.start(1).wait_for("up")
    idle += pester()
    Path("go").touch()
    assert statuses([leader, follower]) == [0, 0]
    for stranger in idle:
        stranger.close()


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({}, "there already is a trainer 1"),
        ({"MUSTER_TOKEN": "wrong"}, "MUSTER_TOKEN differs"),
        ({"MUSTER_TOKEN": ""}, "MUSTER_TOKEN differs"),
        ({"CLOUD_ML_JOB_ID": "another"}, "belongs to job 'another'"),
    ],
)
def test_an_intruder_is_refused_and_the_job_goes_on(env, words):
    cluster = Cluster(2, "run", "--", *UNTIL_GO, vertex=True, env={"MUSTER_TOKEN": "open sesame"})
    replicas = [replica.wait_for("up") for replica in cluster.start_all()]
    intruder = cluster.start(1, env)
    assert (intruder.wait(), words in intruder.output) == (78, True)
    Path("go").touch()
    assert statuses(replicas) == [0, 0]
    assert replicas[1].output.count("up") == 1


def test_without_a_token_a_refusal_tells_a_stranger_nothing_of_the_job():
    cluster = Cluster(2, "run", "--", *UNTIL_GO, vertex=True, env={"CLOUD_ML_JOB_ID": "8814402"})
    leader = cluster.start(0)
    stranger = cluster.start(1, {"CLOUD_ML_JOB_ID": "1"})
    assert (stranger.wait(), "8814402" in stranger.output) == (78, False)
    Path("go").touch()
    assert statuses([leader, cluster.start(1)]) == [0, 0]
    assert "refused a replica" in leader.output


def test_a_stranger_gets_no_seat_that_the_platform_has_not_declared():
    cluster = Cluster(2, "run", "--", *UNTIL_GO, vertex=True, env={"CLOUD_ML_JOB_ID": "8814402"})
    replicas = [replica.wait_for("up") for replica in cluster.start_all()]
    pools = {
        "workerpool0": [f"127.0.0.1:{cluster.port}"],
        "workerpool1": ["127.0.0.1:1"],
        "workerpool3": ["127.0.0.1:2"],
    }
    spec = json.dumps({"cluster": pools, "task": {"type": "workerpool3", "index": 0}})
    stranger = cluster.start(1, {"CLUSTER_SPEC": spec})
    assert (stranger.wait(), "has no seat for evaluator 0" in stranger.output) == (78, True)
    Path("go").touch()
    assert statuses(replicas) == [0, 0]


def test_a_stranger_of_another_size_cannot_end_a_job_that_is_gathering():
    cluster = Cluster(2, "run", "--", "true")
    leader = cluster.start(0)
    assert cluster.start(1, {"MUSTER_OPT_NODES": "3"}).wait() == 78
    assert statuses([leader, cluster.start(1)]) == [0, 0]


@pytest.mark.parametrize(("token", "status"), [({}, 78), ({"MUSTER_TOKEN": "open sesame"}, 0)])
def test_without_an_id_another_program_gets_in_only_with_the_token(token, status):
    for name in ("a.sh", "b.sh"):
        Path(name).touch()
    ours, theirs = (Cluster(2, "run", "sh", name, env=token) for name in ("a.sh", "b.sh"))
    theirs.port = ours.port
    leader = ours.start(0)
    assert theirs.start(1).wait() == status
    if status != 0:
        assert ours.start(1).wait() == 0
    assert leader.wait() == 0


def test_replicas_that_contradict_each_other_end_at_once():
    cluster = Cluster(2, "run", "--", *IDLE)
    replicas = [cluster.start(0), cluster.start(1, {"MUSTER_OPT_FRAMEWORK": "jax"})]
    assert statuses(replicas) == [78, 78]
    assert all("framework 'jax'" in replica.report() for replica in replicas)


def test_a_taken_port_is_named():
    cluster = Cluster(2, "run", "--join-timeout", "1s", "--", "true")
    with socket.create_server(("127.0.0.1", cluster.port)):
        replicas = cluster.start_all()
        assert statuses(replicas) == [78, 69]
    assert f"port {cluster.port} is already in use" in replicas[0].report()
    assert "has not greeted as Muster" in replicas[1].report()


def test_a_job_of_one_opens_no_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        leader = f"127.0.0.1:{taken.getsockname()[1]}"
        assert Process([MUSTER, "run", "--nodes", 1, "--leader", leader, "--", "true"]).wait() == 0


@pytest.fixture
def two_hosts(tmp_path):
    """Starts replicas on two hosts that have no name service, and whose own names mean loopback."""
    hosts = tmp_path / "hosts"
    hosts.write_text("127.0.0.1 localhost\n127.0.1.1 node-a node-b\n")
    network = Process(["unshare", "-rnm", ROOT / "tests/programs/two_hosts.sh", hosts]).wait_for("ready")

    def start(index, leader, *words):
        host = "ab"[index]
        enter = [
            "nsenter",
            "-t",
            network.pid,
            "-U",
            "-m",
            "--preserve-credentials",
            "nsenter",
            f"--net=/run/netns/{host}",
        ]
        named = ["unshare", "-u", "sh", "-c", f'hostname node-{host}; exec "$@"', "sh"]
        place = ["--nodes", 2, "--node-rank", index, "--leader", f"{leader}:2222"]
        return Process([*enter, *named, MUSTER, "run", *place, *words])

    return start


def test_a_name_that_appears_late_and_that_the_leader_cannot_resolve(two_hosts):
    show = [
        "sh",
        "-c",
        "echo $MUSTER_ATTEMPT $MASTER_ADDR $GLOO_SOCKET_IFNAME $NCCL_SOCKET_IFNAME $OMPI_MCA_btl_tcp_if_include",
    ]
    leader = two_hosts(0, "unknown.invalid", *show)
    follower = two_hosts(1, "job-0.invalid", *show).wait_for("job-0.invalid.*does not resolve")
    with open("hosts", "a") as hosts:
        hosts.write("10.77.0.1 job-0.invalid\n")
    assert statuses([leader, follower]) == [0, 0]
    assert all("] 0 10.77.0.1 eth1 =eth1 eth1\n" in replica.output for replica in (leader, follower))


@pytest.mark.parametrize(
    "words",
    [["--framework", "mpi", MPI_WORLD], [TORCH_PYTHON, ROOT / "tests/clients/programs/torch_allreduce.py"]],
    ids=["mpi", "gloo"],
)
def test_frameworks_cross_the_real_interface_and_not_dockers(two_hosts, words):
    replicas = [two_hosts(index, "10.77.0.1", *words) for index in (0, 1)]
    assert statuses(replicas) == [0, 0], json.dumps([replica.output for replica in replicas])
    assert results(replicas[0].output)[0]["world_size"] == 2
