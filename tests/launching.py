"""The ways in which people wrap a launcher, and the check of the world that comes of it."""

import shlex
import sys
from pathlib import Path

from harness import ROOT, results

ALL_REDUCE = str(ROOT / "tests/programs/all_reduce.py")


def script(text, name="train.sh"):
    Path(name).write_text(f"#!/bin/bash\nset -e\n{text}\n")
    Path(name).chmod(0o755)
    return ["bash", name]


def nested_scripts(line):
    script(line, "inner.sh")
    return script('echo preparing\n"$(dirname "$0")/inner.sh"')


def makefile(line):
    Path("Makefile").write_text(f"train:\n\t{line}\n")
    return ["make", "train"]


def python_wrapper(line):
    Path("launch.py").write_text(f"import subprocess, sys\nsys.exit(subprocess.call({shlex.split(line)!r}))\n")
    return [sys.executable, "launch.py"]


def behind(*words):
    return lambda line: [*words, *shlex.split(line)]


WRAPPERS = {
    "nothing": behind(),
    "nohup": behind("nohup"),
    "timeout": behind("timeout", "-k", "5", "10m"),
    "bash -c": lambda line: ["bash", "-c", f"cd . && {line} 2>&1 | cat"],
    "script": script,
    "nested scripts": nested_scripts,
    "Makefile": makefile,
    "subprocess": python_wrapper,
}


def assert_one_world(output, size):
    ranks = sorted((result["rank"], result["world_size"], result["sum"]) for result in results(output))
    assert ranks == [(rank, size, size * (size + 1) // 2) for rank in range(size)], output
