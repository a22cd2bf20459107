"""A job with a loss, a restart, metrics and a hang, whose every text tries to get out of its place in a page."""

import json
import sys
from pathlib import Path

from harness import emulate

HOSTILE = "</pre><script>document.title='run'</script><img src=x>"
SECRET = "hunter2-of-the-job"
PROGRAM = f"""
import json, os, time
def load_shard():
    print({HOSTILE!r}, os.environ["HF_TOKEN"])
    time.sleep(600)
with open(os.environ["MUSTER_METRICS"], "a") as metrics:
    for step in range(20):
        print(json.dumps({{"step": step, "loss": 1 / (step + 1), {HOSTILE!r}: step}}), file=metrics, flush=True)
        time.sleep(0.01)
print("attempt", os.environ["MUSTER_ATTEMPT"])
if os.environ["RANK"] == "1":
    load_shard()
"""


def journal_of_a_troubled_job():
    Path("<i>.py").write_text(PROGRAM)
    options = ["--log-dir", Path("logs").resolve(), "--hang-timeout", "3s"]
    command = ["run", *options, "--", sys.executable, Path("<i>.py").resolve()]
    done = emulate("vertex --fault kill:1@/rank.1..attempt.0/", *command, env={"HF_TOKEN": SECRET})
    assert done.returncode == 124, done.stderr
    return [json.loads(line) for line in Path("logs/muster-job.jsonl").read_text().splitlines()]
