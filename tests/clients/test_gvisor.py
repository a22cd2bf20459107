"""Under gVisor, as on Cloud Run and in GKE Sandbox, /proc shows no signal handlers."""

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


def test_the_program_saves_while_its_helpers_live_on():
    Path("train.py").write_text(TRAIN)
    runsc = ["unshare", "--net", "runsc", f"--root={Path('runsc').resolve()}", "--ignore-cgroups", "--network=none"]
    done = run([*runsc, "do", "bash", "-c", JOB, "job", Path.cwd(), MUSTER])
    assert done.stdout == "status 143\nsaved after 1 signal; the loader is alive: True\n"
