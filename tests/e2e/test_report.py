"""The journal, and the page that `muster report` makes of it. `./dev clients` opens that in a browser."""

import json
import re
from pathlib import Path

import pytest
from harness import muster, succeeded
from reporting import HOSTILE, SECRET, journal_of_a_troubled_job

JOB = {"event": "job", "schema": 1, "platform": "local", "job_id": "j"}
CRASH = {"kind": "worker", "status": 3, "summary": "it broke", "replica": "trainer 0"}


def page_of(*events):
    Path("logs").mkdir(exist_ok=True)
    lines = [json.dumps({"time": 1000 + time, **event}) for time, event in events]
    Path("logs/muster-job.jsonl").write_text("\n".join(lines) + "\n")
    return Path(succeeded(muster("report", "logs")).strip()).read_text()


def times_in(page):
    return dict(re.findall(r"</span>([a-z ]+)</td><td class='number'>([^<]+)<", page))


def test_the_journal_has_joins_attempts_losses_and_causes():
    events = journal_of_a_troubled_job()
    kinds = [event["event"] for event in events if event["event"] != "metrics"]
    assert kinds[:5] == ["job", "join", "join", "start", "progress"]
    assert [kind for kind in kinds[5:] if kind not in ("progress", "finish", "usage")] == [
        "loss",
        "stop",
        "join",
        "start",
        "end",
    ]
    [end] = [event for event in events if event["event"] == "end"]
    assert (end["attempt"], end["failure"]["rank"], end["failure"]["location"]["function"]) == (1, 1, "load_shard")
    assert SECRET not in Path("logs/muster-job.jsonl").read_text()

    succeeded(muster("report", "logs", "--output", "job.html"))
    page = Path("job.html").read_text()
    assert HOSTILE not in page
    assert "&#60;script&#62;" in page
    assert re.findall(r"(?:src|href)\s*=['\"]|url\(|@import|<script", page) == []
    assert page.count("class='replica'") == 2


def test_the_time_is_accounted_for():
    page = page_of(
        (0, JOB),
        (1, {"event": "join", "replica": "trainer 0", "host": "a"}),
        (5, {"event": "start", "attempt": 0}),
        (12, {"event": "progress"}),
        (42, {"event": "stop", "seconds_since_progress": 10, "failure": CRASH}),
        (43, {"event": "start", "attempt": 1}),
        (50, {"event": "progress"}),
        (70, {"event": "end", "seconds_since_progress": 1, "failure": None}),
    )
    assert times_in(page) == {
        "waiting": "5.0 s",
        "starting": "7.0 s",
        "training": "40.0 s",
        "lost to restarts": "18.0 s",
    }
    assert "The job succeeded" in page


def test_a_new_leader_goes_on_with_the_job_and_a_new_job_does_not():
    first = [(0, JOB), (1, {"event": "start", "attempt": 0}), (2, {"event": "progress"}), (62, {"event": "progress"})]
    assert times_in(page_of(*first, (80, JOB), (82, {"event": "start", "attempt": 1})))["lost to restarts"] == "20.0 s"
    assert "1 earlier job" in page_of(*first, (80, {**JOB, "job_id": "other"}))


def test_a_spike_and_a_nan_survive_a_long_curve():
    losses = {54_321: 900.0, 70_000: None}
    page = page_of(
        (0, JOB), *((1, {"event": "metrics", "step": n, "values": {"loss": losses.get(n, 1.0)}}) for n in range(10**5))
    )
    assert "1 value not finite" in page
    assert len(re.findall(r" 10\.0[LM']", page)) == 1
    assert len(page) < 30_000


def test_a_damaged_line_is_told_of():
    page_of((0, JOB))
    with open("logs/muster-job.jsonl", "a") as journal:
        journal.write('{"event": "jo')
    done = muster("report", "logs")
    assert (done.returncode, "left out 1 line" in done.stderr) == (0, True)


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "as with --log-dir"), ("", "is no journal"), (json.dumps({**JOB, "schema": 2}), "this release reads 1")],
)
def test_what_is_no_journal_is_refused(content, words):
    if content is not None:
        Path("muster-job.jsonl").write_text(content)
    done = muster("report", ".")
    assert (done.returncode, words in done.stderr) == (78, True)
