"""Workers' output on its way through Muster."""

import re
import subprocess
import sys
import time
from pathlib import Path

from harness import DEADLINE, MUSTER, Cluster, emulate, environment, family, muster, succeeded


def test_lines_are_never_torn_or_lost():
    output = succeeded(emulate("local", "run", "--procs-per-node", 2, "--", "seq", "-f", "%099g", 50_000))
    for rank in range(4):
        numbers = re.findall(rf"^\[trainer-{rank // 2}\] \[rank {rank}\] (\d{{99}})$", output, re.MULTILINE)
        assert list(map(int, numbers)) == list(range(1, 50_001))
    assert output.count("\n") == 200_000


def test_bars_huge_lines_and_binary_bytes():
    script = r"import sys; sys.stdout.buffer.write(b'\r1%\r2%\n' + b'x' * 5_000_000 + b'\n\0\xff\nlast')"
    lines = succeeded(muster("run", "--procs-per-node", 2, sys.executable, "-c", script, text=False)).split(b"\n")
    for label in (b"[rank 0] ", b"[rank 1] "):
        own = [line.removeprefix(label) for line in lines if line.startswith(label)]
        assert own == [b"1%", b"2%", b"x" * 5_000_000, b"\0\xff", b"last"]


def test_a_lone_workers_output_is_untouched():
    done = muster("run", "--", "sh", "-c", r"printf 'a\r\0b'; echo c >&2", text=False)
    assert (done.stdout, done.stderr) == (b"a\r\0b", b"c\n")


def test_a_slow_reader_costs_neither_memory_nor_heartbeats():
    words = ["run", "--peer-timeout", "1s", "--", "sh", "-c", "[ $RANK = 0 ] || seq -f %099g 1000000"]
    cluster = Cluster(2, *words)
    leader = cluster.start(0)
    place = ["--nodes", "2", "--node-rank", "1", "--leader", f"127.0.0.1:{cluster.port}"]
    with subprocess.Popen([MUSTER, "run", *place, *words[1:]], env=environment(), stdout=subprocess.PIPE) as slow:
        slow.stdout.readline()
        time.sleep(3)  # The stall under test: three times the peer timeout.
        written = Path(f"/proc/{family(slow.pid)[-1]}/io").read_text()
        assert int(re.search(r"wchar: (\d+)", written)[1]) < 4_000_000
        assert sum(1 for _ in slow.stdout) == 999_999
        assert (slow.wait(DEADLINE), leader.wait()) == (0, 0)
