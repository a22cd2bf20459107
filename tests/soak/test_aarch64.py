"""The build for aarch64, under qemu-user. `./dev soak` makes it first."""

import json
import re
import shlex
import signal
from pathlib import Path

from gpu_check import sample
from gpu_check.weights import largest_difference
from harness import CACHE, MUSTER, ROOT, Process, muster, run, succeeded
from main_job import ON_TWO_NODES

ARM_MUSTER = ROOT / "build-aarch64/bin/muster"
QEMU_VARIABLES = {"QEMU_LD_PREFIX": str(CACHE / "aarch64")}
# Muster starts itself, so the kernel must know how to run it. That is registered in a namespace, which needs Linux 6.7.
WITH_QEMU = """ip link set lo up; mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register; exec "$@" """
START_ON_ARM = ["unshare", "-rmn", "sh", "-ec", WITH_QEMU, "sh", ARM_MUSTER]


def on_arm(*words):
    return run([*START_ON_ARM, *words], QEMU_VARIABLES)


def test_it_is_built_for_arm_with_every_plugin():
    assert "AArch64" in succeeded(run(["readelf", "--file-header", ARM_MUSTER]))
    names = [[line.split()[0] for line in succeeded(start("plugins")).splitlines()] for start in (on_arm, muster)]
    assert names[0] == names[1]


def test_two_replicas_run_and_restart():
    script = "echo attempt $MUSTER_ATTEMPT: rank $RANK of $WORLD_SIZE; [ $MUSTER_ATTEMPT$RANK != 01 ]"
    output = succeeded(on_arm(*ON_TWO_NODES, "muster", "run", "--max-restarts", 1, "sh", "-c", script))
    assert "attempt 1: rank 0 of 2" in output
    assert "attempt 1: rank 1 of 2" in output


def test_a_failure_is_named():
    done = on_arm(*ON_TWO_NODES, "muster", "run", "sh", "-c", "[ $RANK = 0 ] && exec sleep 600; exit 7")
    assert done.returncode == 7
    assert "rank 1 on node 1" in done.stderr


def test_it_shares_a_job_with_an_x86_replica():
    choose = f'[ $RANK = 1 ] || exec {shlex.quote(MUSTER)} "$@"; muster "$@"'
    command = ["sh", "-c", choose, "sh", "run", "sh", "-c", "echo $WORLD_SIZE $PYTHONPATH"]
    output = succeeded(on_arm("emulate", "--platform", "local", "--nodes", 2, "--", *command))
    assert sorted(re.findall(r"\] 2 .*/(build[^/]*)/lib/", output)) == ["build", "build-aarch64"]


def test_two_ranks_train_to_the_weights_of_x86(small_data):
    words = ["train", "--data", small_data, "--hidden", 32, "--epochs", 2, "--optimizer", "sgd", "--device", "cpu"]
    succeeded(muster(*words, "--output", "x86"))
    succeeded(on_arm(*ON_TWO_NODES, "muster", *words, "--output", "arm"))
    assert json.loads(Path("arm/metrics.json").read_text())["world_size"] == 2
    assert largest_difference("x86", "arm") < sample.TOLERANCE


def test_it_resumes_a_checkpoint_of_x86_on_a_table_that_is_not_ascii():
    rows = "".join(f"{row % 17}.5,{'Zürich' if row % 3 else 'Köln'},{row % 17 > 8}\n" for row in range(400))
    Path("table.csv").write_text("größe,stadt,label\n" + rows)
    words = ["train", "--data", "table.csv", "--hidden", 8, "--epochs", 10**6, "--device", "cpu", "--output", "out"]
    first = Process([MUSTER, *words]).wait_for("epoch 1/")
    first.signal(signal.SIGTERM)
    first.wait()
    Process([*START_ON_ARM, *words], QEMU_VARIABLES).wait_for("resuming from step")
