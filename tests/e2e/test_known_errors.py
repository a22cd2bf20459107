"""The failure report's causes and cures."""

import json
import re
from pathlib import Path

import pytest
from harness import emulate, muster


def cause_in(done):
    found = re.search(r"\n  cause: (.*)\n  cure: .+\n$", done.stderr)
    return found[1] if found else done.stderr


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (
            "HorovodVersionMismatchError: Framework pytorch installed with version 1.13.1+cu116",
            "Horovod was built",
        ),
        ("ValueError: Unrecognized task_type: 'master', valid task types are", "calls its primary `master`"),
        ("UnknownError: Could not start gRPC server", "port in TF_CONFIG is in use"),
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", "GPU's memory is full"),
        ("RuntimeError: CUDA error: invalid device ordinal", "a GPU that its node does not have"),
        (
            "NCCL WARN Error while creating shared memory segment /dev/shm/nccl-a (size 9637888)",
            "/dev/shm is too small",
        ),
        ("Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 59000", "two ranks are on one GPU"),
        ("NCCL WARN Multiple Ranks are using the same GPU/Partition. Set NCCL_MULTI", "two ranks are on one GPU"),
        ("NCCL WARN Bootstrap : no socket interface found", "names no interface"),
    ],
)
def test_a_message_far_above_the_last_lines_is_explained_on_every_node(message, cause):
    done = emulate("azureml", "run", "sh", "-c", '[ $RANK = 0 ] || { echo "$0"; seq 50; exit 1; }', message)
    assert len(re.findall(f"  cause: .*{cause}", done.stderr)) == 2
    assert cause in json.loads(Path("logs/muster-failure-trainer-0.json").read_text())["cause"]


def test_a_missing_module_is_not_tried_again():
    done = muster("run", "--max-restarts", 3, "python3", "-c", "print('try'); import absent")
    assert (cause_in(done), done.stdout) == ("a Python module is missing", "try\n")


@pytest.mark.parametrize("shell", [[], ["bash", "-c"], ["sh", "-c"]])
def test_another_architectures_program(shell):
    program = bytearray(Path("/bin/true").read_bytes())
    program[18:20] = b"\x2b\0"  # e_machine: SPARC V9
    Path("program").write_bytes(program)
    Path("program").chmod(0o755)
    assert "another processor" in cause_in(muster("run", *shell, "./program"))


@pytest.mark.parametrize(
    ("first_line", "shell"),
    [
        ("#!/bin/sh", []),
        ("#!/usr/bin/env bash", []),
        ("set -euo pipefail; exit", ["bash"]),
        ("set -e", ["sh"]),
        ("", ["bash"]),
    ],
)
def test_windows_line_ends(first_line, shell):
    Path("script").write_bytes(f"{first_line}\r\n\r\n".encode())
    Path("script").chmod(0o755)
    assert "Windows line ends" in cause_in(muster("run", *shell, "./script"))


def test_an_unknown_error_gets_no_guess():
    assert "cause:" not in muster("run", "python3", "-c", "1 / 0").stderr
