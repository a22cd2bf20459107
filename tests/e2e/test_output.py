"""Workers' output on its way through Muster."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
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


def test_only_the_chosen_ranks_are_shown_but_a_culprits_last_lines_always_are():
    script = """echo from $RANK; touch $RANK
[ $RANK != 1 ] || { until [ -e 0 -a -e 2 -a -e 3 ]; do sleep 0.01; done; exit 3; }"""
    done = muster("run", "--procs-per-node", 4, "--show-ranks", "0, 2-3", "--", "sh", "-c", script)
    assert sorted(done.stdout.splitlines()) == ["[rank 0] from 0", "[rank 2] from 2", "[rank 3] from 3"]
    assert done.stderr.endswith("  | from 1\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--show-ranks", "3-1"], "expected ranks such as 0,4-7"),
        (["--show-ranks", "-1"], "expected ranks such as 0,4-7"),
        (["--progress", "(step"], "is no regular expression"),
        (["--rank-logs"], "pass --log-dir"),
    ],
)
def test_a_wrong_option_is_refused(words, message):
    done = muster("run", *words, "true")
    assert (done.returncode, message in done.stderr) == (2, True)


@pytest.mark.parametrize(("workers", "label"), [(1, ""), (2, r"\[rank \d\] ")])
def test_timestamps_come_before_each_line(workers, label):
    done = muster("run", "--timestamps", "--procs-per-node", workers, "--", "sh", "-c", r"printf 'a\nb'; exit 1")
    stamp = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z "
    assert re.fullmatch(f"({stamp}{label}[ab]\n){{2,4}}", done.stdout)
    assert re.fullmatch(f"({stamp}.*\n)+", done.stderr)


def test_rank_logs_hold_all_of_each_ranks_output_shown_or_not():
    script = "seq 100000; echo end of $RANK"
    succeeded(emulate("azureml", "run", "--rank-logs", "--show-ranks", "0", "--", "sh", "-c", script))
    for rank in (0, 1):
        assert Path(f"logs/rank-{rank}.log").read_text().splitlines() == [*map(str, range(1, 100001)), f"end of {rank}"]


def test_a_rank_log_that_cannot_be_written_is_lost_output():
    Path("logs/rank-0.log").mkdir(parents=True)
    done = muster("run", "--rank-logs", "--log-dir", "logs", "echo", "hello")
    assert (done.returncode, "rank-0.log is incomplete" in done.stderr) == (74, True)


@pytest.mark.parametrize("options", [[], ["--timestamps"]])
def test_a_line_of_json_stays_json_on_googles_platforms(options):
    script = """echo '{"severity": "INFO", "message": "a"}'; echo '{}'; echo '{not json}'"""
    [replica] = Cluster(1, "run", "--procs-per-node", 2, *options, "--", "sh", "-c", script, vertex=True).start_all()
    assert replica.wait() == 0
    objects = [json.loads(line) for line in replica.output.splitlines() if line.startswith("{")]
    labels = {"logging.googleapis.com/labels": {"worker": "rank 1"}}
    assert {"severity": "INFO", "message": "a", **labels} in objects
    assert labels in objects
    assert "[rank 1] {not json}" in replica.output


def test_a_progress_bar_is_erased_before_the_next_line():
    script = r"[ $RANK = 1 ] || printf 'a long bar\rend\n'"
    done = muster("run", "--procs-per-node", 2, "--", "sh", "-c", script, env={"MUSTER_TERMINAL": "1"}, text=False)
    assert done.stdout == b"[rank 0] a long bar\r\x1b[K[rank 0] end\n"
