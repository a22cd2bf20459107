"""`muster doctor`, and the same checks in `muster run`. tests/clients has a really broken Horovod."""

import json
import sys
from pathlib import Path

import pytest
from harness import MUSTER, TORCH_PYTHON, Cluster, muster, run, statuses, succeeded

TAG = f"cpython-{sys.version_info.major}{sys.version_info.minor}-x86_64-linux-gnu"
TRAP = "raise SystemExit('imported')"


def site(torch="2.1.0", cuda=None, horovod=None, nccl=None, folder="site"):
    files = {
        "torch/__init__.py": TRAP,
        "torch/version.py": f"__version__ = '{torch}'\ncuda: Optional[str] = {cuda!r}\nhip = '6'\n",
    }
    if horovod:
        files["horovod/__init__.py"] = TRAP
        files["horovod/metadata.json"] = json.dumps({"pytorch": horovod, "dummy": 1})
        files[f"horovod/torch/mpi_lib_v2.{TAG}.so"] = ""
    if nccl:
        files[f"nvidia_nccl_cu12-{nccl}.dist-info/METADATA"] = ""
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    return {"PYTHONPATH": str(Path(folder).absolute())}


def doctor(env=None, setup="true", python=sys.executable):
    words = ["unshare", "-rm", "sh", "-ec", f'{setup}; exec "$@"', "sh", MUSTER, "doctor", "--json", "--python", python]
    done = run(words, env)
    report = json.loads(done.stdout)
    assert report["healthy"] == (done.returncode == 0)
    assert all(finding["cure"] for finding in report["findings"])
    return done.returncode, " ".join(f"{finding['severity']}: {finding['problem']}" for finding in report["findings"])


def test_a_real_pytorch_raises_no_alarm():
    assert doctor(python=TORCH_PYTHON) == (0, "")
    assert "2.13.0" in succeeded(muster("doctor", "--python", TORCH_PYTHON))


def test_an_image_without_python_is_healthy():
    assert succeeded(muster("doctor", env={"PATH": "/nowhere"})).endswith("healthy\n")
    assert muster("doctor", "--python", "/bin/false").returncode == 78


@pytest.mark.parametrize(
    ("installed", "status", "words"),
    [
        ("1.13.1+cu116", 0, ""),
        ("1.13.1.post3+cu116", 0, ""),
        ("1.13.1+cu117", 0, "warning: Horovod was built for torch 1.13.1+cu116, but 1.13.1+cu117 is installed"),
        ("1.11.0+cu102", 78, "error: Horovod was built for torch 1.13.1+cu116, but 1.11.0+cu102 is installed"),
    ],
)
def test_horovod_against_its_framework(installed, status, words):
    env = site(installed, horovod="1.13.1+cu116")
    assert doctor(env) == (status, words)
    done = muster("run", "--framework", "horovod", sys.executable, "-c", "", env=env)
    assert (done.returncode, "Horovod was built for" in done.stderr) == (0, words != "")


def test_a_horovod_without_its_extension_is_not_started():
    env = site(horovod="2.1.0")
    next(Path("site/horovod/torch").iterdir()).rename("site/horovod/torch/mpi_lib_v2.cpython-27m-x86_64-linux-gnu.so")
    done = muster("run", "--framework", "horovod", sys.executable, "-c", "print('started')", env=env)
    assert (done.returncode, done.stdout, "has no extension for torch" in done.stderr) == (78, "", True)


def test_a_missing_mpi_library():
    env = site(horovod="2.1.0")
    succeeded(run(["gcc", "-shared", "-xc", "/dev/null", "-Wl,-soname,libmpi.so.999", "-o", "mpi.so"]))
    succeeded(run(["gcc", "-shared", "-Wl,--no-as-needed", "mpi.so", "-o", f"site/horovod/torch/mpi_lib_v2.{TAG}.so"]))
    assert doctor(env) == (78, "error: horovod needs libmpi.so.999, which the loader does not find")


@pytest.mark.parametrize(
    ("cuda", "driver", "model", "status", "words"),
    [
        ("12.8", "535.104.05", "NVIDIA A100-SXM4-40GB", 0, None),
        ("12.1", "470.82.01", "Tesla T4", 78, "needs driver 525.60.13"),
        ("10.2", "535.104.05", "NVIDIA A100-SXM4-40GB", 78, "does not support the NVIDIA A100-SXM4-40GB (sm_80)"),
        ("13.0", "580.65.06", "Tesla V100-SXM2-16GB", 78, "does not support the Tesla V100"),
        (None, "580.65.06", "Tesla T4", 0, "warning: torch is a CPU build"),
    ],
)
def test_cuda_against_the_driver_and_the_gpu(cuda, driver, model, status, words):
    gpu = Path("driver/nvidia/gpus/0000:00:04.0")
    gpu.mkdir(parents=True)
    (gpu / "information").write_text(f"Model: \t\t {model}\nIRQ:   \t\t 33\n")
    Path("driver/nvidia/version").write_text(f"NVRM version: NVIDIA UNIX x86_64 Kernel Module  {driver}  Tue\n")
    setup = "mount --bind driver /proc/driver; mount -t tmpfs none /usr/local/cuda/compat || true"
    found, text = doctor({**site(cuda=cuda), "CUDA_VISIBLE_DEVICES": "0"}, setup)
    assert found == status
    assert words in text if words else text == ""
    assert doctor({**site(cuda=cuda), "CUDA_VISIBLE_DEVICES": ""}, setup) == (0, "")


def test_small_shared_memory():
    setup = "mount -t tmpfs -o size=64m none /dev/shm"
    assert doctor(setup=setup) == (0, "warning: /dev/shm has 64 MiB, which NCCL, MPI and data loaders may fill")
    words = ["unshare", "-rm", "sh", "-ec", f"{setup}; {MUSTER} run --procs-per-node 4 true"]
    assert "64 MiB" in (text := run(words, {"AZUREML_RUN_ID": "r"}).stderr) and "resources.shm_size" in text


def test_locked_memory_matters_with_infiniband():
    assert doctor(setup="ulimit -l 64") == (0, "")
    assert (
        "the limit is 64 KiB"
        in doctor(setup="ulimit -l 64; mount -t tmpfs none /sys/class; mkdir -p /sys/class/infiniband/mlx5_0")[1]
    )


def test_an_unwritable_output():
    env = {"AZUREML_RUN_ID": "r", "AZURE_ML_OUTPUT_model": "/mnt/a/b"}
    status, text = doctor(env, "mount -t tmpfs -o ro none /mnt")
    assert (status, "the output model, /mnt/a/b, cannot be written to (/mnt: Read-only" in text) == (78, True)


@pytest.mark.parametrize(
    ("second", "status", "words"),
    [
        ({"torch": "2.2.0", "nccl": "2.20.5"}, 0, "has torch 2.2.0, but trainer 0"),
        ({"nccl": "2.21.5"}, 78, "has nccl 2.21.5, but trainer 0"),
    ],
)
def test_versions_are_compared_across_nodes(second, status, words):
    cluster = Cluster(2, "run", sys.executable, "-c", "", env={"CUDA_VISIBLE_DEVICES": "0"})
    replicas = [cluster.start(0, site(nccl="2.20.5")), cluster.start(1, site(**second, folder="other"))]
    assert statuses(replicas) == [status] * 2
    assert all(words in replica.output for replica in replicas)


def test_a_missing_libcurl_is_found():
    hide = "for file in /usr/lib/*/libcurl*.so.4; do mount --bind /dev/null $file; done"
    tracking = {"AZUREML_RUN_ID": "r", "MLFLOW_RUN_ID": "r", "MLFLOW_TRACKING_URI": "https://mlflow.invalid"}
    assert "libcurl" not in doctor(tracking)[1]
    for env, status, severity in [({}, 0, "warning"), (tracking, 78, "error")]:
        found = doctor(env, hide)
        assert (found[0], f"{severity}: Muster cannot send metrics to MLflow" in found[1]) == (status, True)
