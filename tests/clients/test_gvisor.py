"""gVisor, as on Cloud Run and in GKE Sandbox, shows no signal handlers, and differs in signal-driven I/O."""

from pathlib import Path

from harness import MUSTER, run

TRAIN = """
import multiprocessing, signal, time
loader = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
loader.start()
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
open("ready", "w").close()
while not signals:
    time.sleep(0.1)
loader.join(1)
print("saved after", len(signals), "signal; the loader is alive:", loader.is_alive())
loader.kill()
"""
JOB = """cd "$1"
"$2" run -- bash -c 'python3 train.py | tee log' > /dev/null &
until [ -e ready ]; do sleep 0.1; done
kill $!; wait $!; echo status $?; cat log"""

# A process group comes and goes, which must not set off the lease's other tripwires.
LEASED_WORKER = """
setsid --wait sleep 1
sleep 1
[ "$MUSTER_ATTEMPT" = 0 ] || exit 0
touch "ready-$RANK"
while :; do echo >> "written-$RANK"; sleep 0.1; done
"""
JOB_WITH_A_FROZEN_NODE = """cd "$1"
node=("$2" run --nodes 2 --min-nodes 1 --leader 127.0.0.1:29400 --peer-timeout 2s --last-call 1s)
"${node[@]}" --node-rank 0 -- sh worker.sh > leader.log 2>&1 & leader=$!
"${node[@]}" --node-rank 1 -- sh worker.sh > follower.log 2>&1 & follower=$!
until [ -e ready-0 ] && [ -e ready-1 ]; do sleep 0.1; done
kill -STOP $follower $(pgrep --parent $follower)
wait $leader; echo status $?
before=$(wc -l < written-1); sleep 1; echo lines since: $(($(wc -l < written-1) - before))"""


def in_gvisor(script):
    runsc = ["unshare", "--net", "runsc", f"--root={Path('runsc').resolve()}", "--ignore-cgroups", "--network=none"]
    return run([*runsc, "do", "bash", "-c", script, "job", Path.cwd(), MUSTER]).stdout


def test_the_program_saves_while_its_helpers_live_on():
    Path("train.py").write_text(TRAIN)
    assert in_gvisor(JOB) == "status 143\nsaved after 1 signal; the loader is alive: True\n"


def test_the_kernel_kills_the_workers_of_a_frozen_node_and_no_others():
    Path("worker.sh").write_text(LEASED_WORKER)
    assert in_gvisor(JOB_WITH_A_FROZEN_NODE) == "status 0\nlines since: 0\n"
