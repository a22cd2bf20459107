"""Runs `muster check`, and reads what it says."""

import re
from pathlib import Path

from harness import muster

AZURE = "type: command\nenvironment: azureml:e:1\n"
POOL = "workerPoolSpecs:\n- containerSpec: {imageUri: i}\n  machineSpec: "


def check(text, *options, name="job.yaml"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return muster("check", name, *options)


def problems(done):
    found = re.findall(r"^\S+?:(\d+): (error|warning): (.*)\n  cure: (.+)", done.stdout, re.MULTILINE)
    return [(int(line), severity, f"{message} -> {cure}") for line, severity, message, cure in found]


def assert_problems(done, status, *expected):
    assert (done.returncode, len(problems(done))) == (status, len(expected)), done.stdout + done.stderr
    for (line, _, text), (wanted_line, pattern) in zip(problems(done), expected, strict=True):
        assert line == wanted_line and re.search(pattern, text), (line, text)
