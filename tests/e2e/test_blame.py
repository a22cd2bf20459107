"""Who is named when a job hangs, or when its only failure is a victim's. `./dev clients` has more cases."""

import json
import os
import signal
import socket
import sys
import threading
from pathlib import Path

import pytest
from blaming import STATUSES, WITH_TORCH, assert_rank_1_is_blamed, failure
from harness import (
    IDLE,
    MUSTER,
    OFFLINE,
    Cluster,
    Process,
    emulate,
    emulation,
    family,
    muster,
    run,
    statuses,
)
from variants import as_variants

MAIN_MODES = ["loader", "crash", "stall"]
TIMED_OUT = (
    "RuntimeError: [gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 5000ms for recv operation to complete"
)


@pytest.mark.parametrize("mode", [*MAIN_MODES, *as_variants(*sorted(STATUSES.keys() - MAIN_MODES))])
def test_the_rank_and_its_line_are_named(mode):
    report = assert_rank_1_is_blamed(mode, nodes=2)
    assert report["waiting"] == ([] if mode == "crash" else [0])
    if mode == "loader":
        assert "in a data loader's process" in report["summary"]
        assert report["evidence"] == "Rank 0 waits for it in all-reduce 6, which it has not entered."


@pytest.mark.parametrize("mode", ["raise", *as_variants("sleep", "stall")])
def test_also_below_a_launcher_that_kills_the_culprit(mode):
    assert_rank_1_is_blamed(mode, nodes=1, launcher=["torchrun", "--nproc_per_node", "2"])


def test_a_launchers_summary_does_not_hide_the_error():
    Path("train.py").write_text(
        "import os, time\nif os.environ['RANK'] == '1':\n    raise KeyError('label')\ntime.sleep(600)"
    )
    done = run([*OFFLINE, *emulation("azureml", "run", "--", "torchrun", "train.py")], WITH_TORCH)
    report = failure()
    assert (done.returncode, report["rank"], report["location"]["line"]) == (1, 1, 3)
    assert report["last_lines"][-1] == "KeyError: 'label'"


def test_a_script_keeps_the_status_that_it_chose_after_its_launcher():
    script = "torchrun --no-python sh -c 'exit 3'; exit $(($? * $0))"
    assert [run([*OFFLINE, MUSTER, "run", "sh", "-c", script, times], WITH_TORCH).returncode for times in (1, 42)] == [
        3,
        42,
    ]


SPAWNS = """
import multiprocessing, os, time, torch, torch.distributed as dist, torch.multiprocessing as mp
class Rows:
    def __len__(self): return 9
    def __getitem__(self, index): time.sleep(600)
def work(rank):
    dist.init_process_group("gloo", rank=rank, world_size=2)
    print("joined")
    if rank == 1:
        multiprocessing.Process(target=lambda: time.sleep(600)).start()
        next(iter(torch.utils.data.DataLoader(Rows(), num_workers=1)))
    dist.barrier()
mp.start_processes(work, nprocs=2, start_method="fork")
"""


def test_ranks_that_the_program_spawns_are_found_and_so_is_the_loader_among_their_children():
    run([*OFFLINE, MUSTER, "run", "--log-dir", "logs", "--hang-timeout", "12s", "python", "-c", SPAWNS], WITH_TORCH)
    assert (failure()["rank"], failure()["location"]["function"]) == (1, "__getitem__")


def test_a_rank_that_runs_out_of_data_is_named():
    script = (
        "import torch.distributed as dist\ndist.init_process_group('gloo')\nif dist.get_rank() == 0: dist.barrier()"
    )
    done = run([*OFFLINE, *emulation("azureml", "run", "python", "-c", script)], WITH_TORCH)
    assert (done.returncode, failure()["rank"], "has finished too early" in failure()["summary"]) == (1, 1, True)


def test_a_ranks_own_broken_download_comes_before_its_victims_error():
    script = """[ $RANK = 1 ] || { echo 'RuntimeError: [gloo] Connection closed by peer'; touch gone; exit 1; }
until [ -e gone ]; do sleep 0.01; done; sleep 0.3; echo 'ConnectionResetError: [Errno 104]'; exit 3"""
    assert emulate("azureml", "run", "sh", "-c", script).returncode == 3


def test_progress_is_found_behind_a_launchers_label():
    script = "for step in $(seq 20); do echo [default0]:step $step; sleep 0.1; done"
    assert muster("run", "--hang-timeout", "1s", "--progress", r"^step (\d+)", "sh", "-c", script).returncode == 0


def test_where_all_do_the_same_nobody_is_named():
    done = emulate("azureml", "run", "--hang-timeout", "2s", "--", sys.executable, "-c", "import time; time.sleep(600)")
    report = failure()
    assert (done.returncode, report["rank"], report["node"], report["location"]) == (124, None, None, None)
    assert "no rank stands out" in report["summary"]
    assert [group["ranks"] for group in report["stacks"]] == [[0, 1]]


def test_a_program_without_python_gets_its_state_and_what_it_waits_in():
    os.mkfifo("never")
    done = emulate(
        "azureml", "run", "--hang-timeout", "1s", "--", "sh", "-c", "[ $RANK = 1 ] || exit 0; cat never; true"
    )
    assert (done.returncode, failure()["rank"]) == (124, 1)
    assert "is sleeping in " in failure()["summary"]


def test_an_evaluators_output_is_not_the_trainers_progress():
    script = "[ $MUSTER_ROLE = evaluator ] || exec sleep 600; while :; do echo evaluating; sleep 0.1; done"
    assert emulate("vertex --evaluators 1", "run", "--hang-timeout", "1s", "--", "sh", "-c", script).returncode == 124


def fails_beside_a_sleeper(error):
    script = f"""import os, sys, time
if os.environ["RANK"] == "0":
    time.sleep(0.5); sys.exit({error!r})
time.sleep(600)"""
    emulate("azureml", "run", "--", sys.executable, "-c", script)
    return failure()


def test_a_broken_connection_to_something_else_blames_no_healthy_rank():
    assert fails_beside_a_sleeper("ConnectionResetError: [Errno 104] Connection reset by peer")["rank"] == 0


def test_the_victims_error_stays_in_the_report():
    report = fails_beside_a_sleeper(TIMED_OUT)
    assert (report["rank"], report["location"]["line"], report["waiting"]) == (1, 4, [0])
    assert TIMED_OUT in report["evidence"]


def test_where_all_time_out_nobody_is_named():
    done = emulate("azureml", "run", "--", "sh", "-c", 'echo "$0"; exit 1', TIMED_OUT)
    assert (done.returncode, failure()["rank"], failure()["last_lines"]) == (1, None, [TIMED_OUT])


def test_a_rank_whose_last_lines_are_awaited_has_not_finished():
    """Rank 1 leaves a filter that is never done, so its failure is judged a second after it has ended."""
    script = """
        if [ $RANK = 0 ]; then cat ended; echo "$0"; exit 1; fi
        exec 4> >(exec sleep 600)
        exec 3>ended
        echo "$0"
        exit 1"""
    os.mkfifo("ended")
    done = emulate("azureml", "run", "--", "bash", "-c", script, TIMED_OUT)
    assert (done.returncode, failure()["rank"]) == (1, None)


def test_nccls_monitor_tells_of_programs_without_python():
    """The monitor is a mock that answers in the form of NCCL's documentation."""

    def answer(listener):
        for _ in range(2):
            asker, _ = listener.accept()
            with asker, asker.makefile() as questions:
                asked = [questions.readline() for _ in range(3)]
                assert asked == ["SET FORMAT json\n", "TIMEOUT 1\n", "STATUS\n"]
                ranks = [
                    {"host": "127.0.0.1", "pid": int(Path(f"pid{rank}").read_text()), "collective_counts": counts}
                    for rank, counts in enumerate([{"Broadcast": 1, "AllReduce": 8}, {"Broadcast": 1, "AllReduce": 7}])
                ]
                asker.sendall(b"OK\nOK\n" + json.dumps({"communicators": [{"hash": "0x1", "ranks": ranks}]}).encode())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, args=(listener,), daemon=True).start()
        env = {"NCCL_RAS_ADDR": f"localhost:{listener.getsockname()[1]}"}
        options = ["--procs-per-node", 2, "--hang-timeout", "1s", "--log-dir", "logs"]
        muster("run", *options, "--", "sh", "-c", "echo $$ >pid$RANK; exec sleep 600", env=env)
    assert (failure()["rank"], failure()["waiting"]) == (1, [0])
    assert "NCCL's collective 9" in failure()["evidence"]


@pytest.mark.parametrize("frozen", [0, 1])
def test_a_replica_that_was_suspended_blames_itself(frozen):
    replicas = [replica.wait_for("up") for replica in Cluster(3, "run", "--peer-timeout", "1s", *IDLE).start_all()]
    sleeper = replicas.pop(frozen)
    sleeper.freeze()
    assert statuses(replicas) == [69, 69]
    for pid in reversed(family(sleeper.pid)):
        os.kill(pid, signal.SIGCONT)
    assert sleeper.wait() == 69
    assert f"trainer {frozen} on {socket.gethostname()} was suspended for" in sleeper.report()


def test_a_local_error_is_not_a_lost_connection():
    """With so few descriptors, the follower can connect but cannot reserve its workers' ports."""
    cluster = Cluster(2, "run", "--procs-per-node", 64, "true")
    cluster.start(0)
    place = ["--nodes", 2, "--node-rank", 1, "--leader", f"127.0.0.1:{cluster.port}"]
    follower = Process(["prlimit", "--nofile=40", MUSTER, "run", *place, *cluster.words[1:]])
    assert follower.wait() != 69
    assert "Too many open files" in follower.report()
    assert "leader" not in follower.report()
