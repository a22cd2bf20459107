"""What Muster makes of a machine's GPUs, driver and NCCL settings. /dev and /proc/driver are made up."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import BUILD, IDLE, MUSTER, STAND_IN, Process, muster, run, succeeded, wait_until

A100, V100 = "NVIDIA A100-SXM4-40GB", "Tesla V100-SXM2-16GB"
needs_cuda = pytest.mark.skipif(not STAND_IN.exists(), reason="this build has no CUDA")


def machine(driver=None, models=(A100,), devices=(0,), libcuda=None, mode=0o666):
    """The start of a command line that runs the rest on such a machine, without root's right to open any file."""
    for folder in ("driver", "dev/shm", "lib"):
        Path(folder).mkdir(parents=True)
    for minor, model in enumerate(models if driver else []):
        gpu = Path(f"driver/nvidia/gpus/0000:0{minor}:00.0")
        gpu.mkdir(parents=True)
        (gpu / "information").write_text(
            f"Model: \t\t {model}\nGPU UUID: \t GPU-{minor}abc\nDevice Minor: \t {minor}\n"
        )
        Path("driver/nvidia/version").write_text(f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {driver}  Tue\n")
    for minor in devices:
        Path(f"dev/nvidia{minor}").touch(mode)
    if libcuda:
        succeeded(run(["gcc", "-shared", "-xc", "/dev/null", "-o", f"lib/libcuda.so.{libcuda}"]))
        Path("lib/libcuda.so.1").symlink_to(f"libcuda.so.{libcuda}")
    mounts = """mount --bind driver /proc/driver; mount -t tmpfs -o size=1g none dev/shm
        for name in null urandom; do touch dev/$name; mount --bind /dev/$name dev/$name; done; mount --rbind dev /dev"""
    rest = 'LD_LIBRARY_PATH=$PWD/lib exec setpriv --bounding-set -dac_override,-dac_read_search "$@"'
    return ["unshare", "-rm", "sh", "-ec", f"{mounts}; {rest}", "sh"]


def doctor(on_machine, env=None):
    return json.loads(succeeded(run([*on_machine, MUSTER, "doctor", "--json"], env)))


@needs_cuda
@pytest.mark.parametrize(
    ("described", "verdict"),
    [
        ({"driver": "580.65.06", "libcuda": "580.65.06"}, "ready"),
        ({"devices": []}, "needs an NVIDIA driver"),
        ({"libcuda": "580.65.06"}, "needs an NVIDIA driver"),
        ({"driver": "580.65.06"}, "needs the driver's libcuda.so.1"),
        ({"driver": "580.65.06", "libcuda": "580.65.06", "devices": []}, "needs a visible GPU"),
        ({"driver": "470.82.01", "libcuda": "470.82.01"}, r"needs driver 5.* for CUDA 1\d \(this is 470.82.01\)"),
        ({"driver": "470.82.01", "libcuda": "580.65.06"}, "ready"),  # By NVIDIA's compatibility package.
        ({"driver": "580.65.06", "libcuda": "580.65.06", "models": [V100]}, "needs a GPU of sm_75 .*V100.*"),
    ],
)
def test_cuda_is_ready_only_if_it_could_run(described, verdict):
    assert re.fullmatch(verdict, doctor(machine(**described))["facts"]["train on cuda"])


@pytest.mark.parametrize(
    ("devices", "env"),
    [([1], {}), ([0, 1], {"CUDA_VISIBLE_DEVICES": "1"}), ([0, 1], {"CUDA_VISIBLE_DEVICES": "GPU-1a"})],
)
def test_on_a_mixed_host_the_jobs_own_gpu_is_described(devices, env):
    assert doctor(machine("580.65.06", [V100, A100], devices), env)["facts"]["gpus"] == f"1 {A100}"


@pytest.mark.parametrize(
    ("described", "words"),
    [({"devices": [0, 1], "mode": 0}, "may not open /dev/nvidia0"), ({"devices": []}, "/dev has no device for any")],
)
def test_gpus_that_cannot_be_reached_get_no_workers_and_a_warning(described, words):
    command = [*machine("580.65.06", [A100, A100], **described), MUSTER, "run", "--", "sh", "-c", "echo $WORLD_SIZE"]
    done = run(command)
    assert (succeeded(done), words in done.stderr) == ("1\n", True)
    assert run(command, {"CUDA_VISIBLE_DEVICES": ""}).stderr == ""


def interface_variables(env, before=()):
    cluster = ["--nodes", 2, "--node-rank", 0, "--leader", "leader.invalid:9"]
    plan = succeeded(run([*before, MUSTER, "run", *cluster, "--dry-run", "--", "true"], env))
    return re.findall(r"(NCCL|GLOO)_SOCKET_IFNAME=", plan)


@pytest.mark.parametrize(
    ("content", "is_set"),
    [
        ("NCCL_SOCKET_IFNAME=eth1", True),
        ("# By the admin.\r\n\r\nNCCL_DEBUG=WARN\r\nNCCL_SOCKET_IFNAME=^docker\r\n", True),
        ("#NCCL_SOCKET_IFNAME=eth1\nNCCL_DEBUG=WARN\n", False),
        ("export NCCL_SOCKET_IFNAME=eth1\n", False),  # NCCL does not read it as that variable.
    ],
)
@pytest.mark.parametrize("place", ["NCCL_CONF_FILE", "HOME"])
def test_a_users_nccl_conf_wins(place, content, is_set):
    Path(".nccl.conf").write_text(content)
    env = {place: str(Path.cwd() if place == "HOME" else Path(".nccl.conf").resolve())}
    assert interface_variables(env) == (["GLOO"] if is_set else ["GLOO", "NCCL"])


@pytest.mark.parametrize("file", ["etc/nccl.conf", "account/.nccl.conf"])
def test_so_does_the_machines_and_the_accounts(file):
    for folder in ("etc", "account"):
        Path(folder).mkdir()
    Path("etc/passwd").write_text(f"root:x:0:0::{Path('account').resolve()}:/bin/sh\n")
    Path(file).write_text("NCCL_SOCKET_IFNAME=eth1\n")
    with_own_etc = ["unshare", "-rm", "sh", "-ec", 'mount --bind etc /etc; exec "$@"', "sh"]
    assert interface_variables({"HOME": "/nowhere"}, with_own_etc) == ["GLOO"]


def test_each_ranks_gpu_is_measured_through_nvml():
    on_machine = machine("580.65.06", [A100] * 3, devices=range(3))
    shutil.copy(BUILD / "tests/libnvml_stub.so", "lib/libnvidia-ml.so.1")
    job = Process([*on_machine, MUSTER, "run", *IDLE], {"CUDA_VISIBLE_DEVICES": "2,0"}).wait_for("up")

    def workers():
        return json.loads(succeeded(muster("status", "--json", "--pid", job.pid)))["workers"]

    wait_until(lambda: all("gpu_share" in worker for worker in workers()), "the GPUs' figures")
    assert [(one["gpu_share"], one["gpu_memory_bytes"] >> 30) for one in workers()] == [(0.3, 3), (0.1, 1)]
