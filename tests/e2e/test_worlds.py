"""A job trains together or fails. tests/unit has the rules, the docs a wrong rank, and `./dev clients` more."""

import os
import re
import socket
from pathlib import Path

import pytest
from blaming import WITH_TORCH
from harness import MUSTER, SHOW, Cluster, Process, muster, results, run, statuses, succeeded


def test_workers_that_train_without_a_world_are_stopped_at_their_first_step():
    script = "import time, torch; torch.optim.SGD([torch.ones(1)], lr=1).step(); time.sleep(600)"
    done = muster("run", "--procs-per-node", 2, "--max-restarts", 1, "--", "python", "-c", script, env=WITH_TORCH)
    assert (done.returncode, "attempt 1" in done.stderr) == (78, False)
    assert "pass --independent" in done.stderr.splitlines()[-1]


def test_nodes_with_another_script_or_package_are_named():
    for node in (0, 1):
        Path(f"{node}/site/transformers-5.{node}.0.dist-info").mkdir(parents=True)
        Path(f"{node}/run.sh").write_text("python3 train.py")
        Path(f"{node}/train.py").write_text(f"print({node})")
    cluster = Cluster(2, "run", "--", "sh", "-c", "python3 -V; sh run.sh", env={"PYTHONPATH": "site"})
    leader, follower = (cluster.start(node, cwd=str(node)) for node in (0, 1))
    assert statuses([leader, follower]) == [0, 0]
    assert re.findall(r"warning: trainer 1 .*has (.*?),? (?:but|than) trainer 0", leader.output) == [
        "transformers 5.1.0",
        "another copy of train.py",
    ]


@pytest.mark.parametrize(("options", "seen"), [([], ["MIG-a,MIG-b"]), (["--procs-per-node", 2], ["MIG-a", "MIG-b"])])
def test_no_worker_is_sent_to_a_mig_slice_that_it_cannot_open(options, seen):
    workers = results(succeeded(muster("run", *options, "--", *SHOW, env={"CUDA_VISIBLE_DEVICES": "MIG-a,MIG-b"})))
    assert sorted((one["CUDA_VISIBLE_DEVICES"], one["LOCAL_RANK"]) for one in workers) == [(ids, "0") for ids in seen]


@pytest.mark.skipif(not socket.has_ipv6, reason="there is no IPv6")
@pytest.mark.parametrize(
    ("refused", "address"),
    [("numgen inc mod 1000 0", "192.0.2.1"), ("", "fd00:7::1")],
    ids=["refused once, as if it had only just begun to listen", "always refused"],
)
def test_a_leader_with_both_kinds_of_address_is_known_by_ipv4_if_that_answers(refused, address):
    Path("hosts").write_text("fd00:7::1 leader.invalid\n192.0.2.1 leader.invalid\n")
    start = f"{MUSTER} run --nodes 2 --leader leader.invalid:2222 --node-rank"
    script = f"""ip -6 address add fd00:7::1/64 dev lo nodad; ip address add 192.0.2.1/32 dev lo
        mount --bind hosts /etc/hosts
        {start} 0 -- printenv MASTER_ADDR &
        until ss -ltn | grep -q :2222; do sleep 0.01; done
        nft 'add table ip t; add chain ip t c {{ type filter hook input priority 0; }}'
        nft 'add rule ip t c tcp dport 2222 tcp flags syn {refused} reject with tcp reset'
        {start} 1 -- printenv MASTER_ADDR; wait"""
    assert succeeded(run(["unshare", "-m", "sh", "-ec", script])).count(f"] {address}\n") == 2


AS_NOBODY = ["setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups"]


def can_drop_root():
    return os.geteuid() == 0 and run([*AS_NOBODY, MUSTER, "--version"]).returncode == 0


def test_a_worker_that_drops_root_keeps_its_launcher_and_its_metrics_and_strangers_get_neither():
    if not can_drop_root():
        pytest.skip("this needs real root, and a build that another user can run")
    folder = Path(os.environ["TMPDIR"])
    folder.chmod(0o755)
    (folder / "deepspeed").write_text(
        "import os, sys\n"
        "print(open(sys.argv[sys.argv.index('--hostfile') + 1]).read())\n"
        "print('{\"loss\": 7}', file=open(os.environ['MUSTER_METRICS'], 'a'), flush=True)\n"
        "print('channel', os.environ['MUSTER_CHANNEL'])\n"
        "sys.stdin.readline()\n"
    )
    command = [*AS_NOBODY, "/usr/bin/python3", folder / "deepspeed", "a.py"]
    job = Process([MUSTER, "run", "--procs-per-node", 3, "--log-dir", "logs", "--", *command]).wait_for("channel ")
    secret = Path(re.search(r"channel (\S+)", job.output)[1]).parent
    assert secret.name not in Path(f"/proc/{job.pid}/net/unix").read_text()
    assert run([*AS_NOBODY, "ls", secret.parent]).returncode != 0
    knock = f"import socket; s = socket.socket(socket.AF_UNIX); s.connect('{secret}/channel'); print(s.recv(1))"
    assert run([*AS_NOBODY, "/usr/bin/python3", "-c", knock]).stdout == "b''\n"
    job.popen.stdin.close()
    assert (job.wait(), "node-0 slots=3" in job.output) == (0, True)
    assert '"loss"' in Path("logs/muster-job.jsonl").read_text()
