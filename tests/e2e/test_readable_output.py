"""Prompts, progress bars and terminals."""

import re
import signal
from pathlib import Path

from harness import IDLE, MUSTER, Process, muster, succeeded, wait_until
from terminal import Terminal

ASKS = ["sh", "-c", 'if [ $RANK = 0 ]; then printf "name? "; read name; echo "hello $name"; fi']
BAR = "import sys\nfor n in range(1001): sys.stderr.write(f'\\r{n}/1000'); sys.stderr.flush()\nprint(file=sys.stderr)"


def test_a_prompt_is_shown_on_a_terminal_before_it_is_answered():
    job = Terminal([MUSTER, "run", "--procs-per-node", 2, "--", *ASKS]).wait_for(r"\[rank 0\] name\? $")
    assert (job.type("Ada\n").wait(), job.screen.count("name? "), "hello Ada" in job.screen) == (0, 1, True)


def test_an_unfinished_line_reaches_a_log_and_ends_whole():
    script = '[ $RANK = 1 ] || { printf "loading... "; until [ -e go ]; do sleep 0.05; done; echo done; }'
    job = Process(["sh", "-c", 'exec "$@" > log', "sh", MUSTER, "run", "--procs-per-node", 2, "sh", "-c", script])
    wait_until(lambda: Path("log").exists() and "loading" in Path("log").read_text(), "the unfinished line")
    Path("go").touch()
    assert (job.wait(), Path("log").read_text()) == (0, "[rank 0] loading... done\n")


def test_a_bar_takes_few_lines_of_a_log_and_the_last_is_its_end():
    done = muster("run", "--procs-per-node", 2, "--log-dir", "logs", "--rank-logs", "--", "python3", "-c", BAR)
    (file,) = Path("logs").glob("*rank-1.log")
    for states in (re.findall(r"\[rank 1\] (\d+)/1000\n", done.stderr), re.findall(r"(\d+)/1000\n", file.read_text())):
        assert (len(states) < 20, states[-1]) == (True, "1000")


def test_one_worker_on_a_terminal_sees_a_terminal_of_that_size():
    script = "import os; print('RESULT', [os.isatty(fd) for fd in range(3)], os.get_terminal_size().columns); 1 / 0"
    job = Terminal([MUSTER, "run", "--", "python3", "-c", script], columns=123)
    assert (job.wait(), "RESULT [True, True, True] 123" in job.screen) == (1, True)
    assert "ZeroDivisionError" in job.screen[job.screen.index("muster: error") :]
    assert "False" in succeeded(muster("run", "--", "python3", "-c", "import os; print(os.isatty(1))"))


def test_status_redraws_in_place_until_the_job_has_ended():
    job = Process([MUSTER, "run", "--procs-per-node", 2, "--", *IDLE]).wait_for("up 0", 2)
    watcher = Terminal([MUSTER, "status", "--watch", "--pid", job.pid]).wait_for(r"(?s)\x1b\[H.*?running.*?\x1b\[J", 2)
    job.signal(signal.SIGTERM)
    assert (job.wait(), watcher.wait()) == (143, 0)


def test_no_pager_waits_for_keys_that_cannot_come():
    job = Terminal([MUSTER, "run", "--", "python3", "-c", "help(str)"], {"PAGER": "sleep 600"})
    assert (job.wait(), "Pad a numeric string" in job.screen) == (0, True)


def test_the_terminals_settings_outlast_a_worker_that_changes_them():
    job = Terminal(["sh", "-c", f"{MUSTER} run -- stty -echo; stty -a"])
    assert (job.wait(), " echo " in job.screen) == (0, True)
