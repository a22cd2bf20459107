"""The wheel, and pip's build from a git URL. `./dev soak` makes the wheel first."""

import os
import re
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
from harness import CACHE, FASHION_MNIST, JOBS, MPI_WORLD, OFFLINE, ROOT, TORCH_PYTHON, results, run, succeeded
from main_job import MAIN_JOB, ON_TWO_NODES, TRAIN, assert_trained, parquet_job, slowly

UV = CACHE / "wheel/bin/uv"
PREFIX = Path("an environment")
MUSTER = PREFIX / "bin/muster"


@pytest.fixture
def wheel():
    return max(ROOT.glob("dist/muster_run-*-py3-none-manylinux_2_28_x86_64.whl"))


def with_pip(*requirements):
    slowly(sys.executable, "-m", "venv", PREFIX)
    return [PREFIX / "bin/python", "-m", "pip", "install", "--no-cache-dir", *requirements]


def with_uv(*requirements):
    """On the oldest Python that the package allows."""
    slowly(UV, "venv", "--python", CACHE / "python-3.8/bin/python", PREFIX)
    return [UV, "pip", "install", "--no-cache", "--python", PREFIX / "bin/python", *requirements]


def assert_runs_jobs(prefix, start=OFFLINE):
    muster = prefix / "bin/muster"
    succeeded(run([*start, muster, *MAIN_JOB]))
    assert_trained()
    shutil.copy(ROOT / "examples/torch/train.py", ".")
    output = succeeded(run([*start, muster, *ON_TWO_NODES, "muster", "run", "--", TORCH_PYTHON, "train.py"]))
    assert results(output) == [{"world_size": 2, "ok": True}]
    shutil.copy(JOBS / "vertex-three-replicas.yaml", "job.yaml")
    script = "import muster; print(muster.check('job.yaml'), muster.emulate(platform='vertex', nodes=2).status)"
    assert succeeded(run([*start, prefix / "bin/python", "-c", script])) == "[] 0\n"


@pytest.mark.parametrize("installer", [with_pip, with_uv])
@pytest.mark.parametrize("extra", ["", "[train]"])
def test_from_an_install_to_a_first_job(wheel, installer, extra):
    install = installer(f"{wheel}{extra}")
    began = time.monotonic()
    slowly(*install)
    assert "[rank 1] 1" in succeeded(run([MUSTER, *ON_TWO_NODES, "muster", "run", "printenv", "RANK"]))
    print(f"\n{installer.__name__}{extra}: {time.monotonic() - began:.1f} s; {wheel.stat().st_size:,} bytes")
    assert MUSTER.read_bytes().startswith(b"\x7fELF")
    if extra:
        assert_runs_jobs(PREFIX)
        succeeded(run([MUSTER, *parquet_job()]))
    else:
        assert "muster-run[train]" in run([MUSTER, *TRAIN, "--device", "cpu"]).stderr


def test_each_bundled_library_has_a_notice_and_copyleft_ones_name_their_source(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        notices = [archive.read(name).decode() for name in names if name.endswith("/SOURCE.txt")]
    bundled = [Path(name).name for name in names if "/bundled/lib" in name]
    assert "libgomp.so.1" in bundled
    for library in [*bundled, "libcudart_static.a"]:
        notice = next(text for text in notices if library in text)
        assert "GPL" not in notice or "Source: http" in notice


def test_it_hosts_mpi_embeds_and_uninstalls_whole(wheel):
    slowly(*with_pip(f"{wheel}[train]"))
    output = succeeded(run([MUSTER, *ON_TWO_NODES, "muster", "run", "--framework", "mpi", MPI_WORLD]))
    assert {rank["world_size"] for rank in results(output)} == {2}
    slowly("cmake", "-S", ROOT / "examples/embed", "-B", "embed", f"-DCMAKE_PREFIX_PATH={PREFIX.resolve()}")
    slowly("cmake", "--build", "embed")
    assert "from 2 ranks" in succeeded(run([MUSTER, *ON_TWO_NODES, "embed/fit_line"]))
    slowly(PREFIX / "bin/python", "-m", "pip", "uninstall", "--yes", "muster-run")
    assert [path for path in PREFIX.rglob("*") if "muster" in str(path) and path.is_file()] == []


@pytest.mark.parametrize(
    ("release", "libraries"),
    [
        (12, ["nvidia-cublas-cu12==12.8.4.1", "nvidia-nccl-cu12==2.27.5"]),
        (13, ["nvidia-cublas==13.1.0.3", "nvidia-nccl-cu13==2.29.3"]),
    ],
)
def test_a_backend_loads_with_nvidias_wheels(wheel, release, libraries, small_data):
    """Without a driver, that is as far as it can get."""
    slowly(*with_uv("--no-deps", wheel, *libraries))
    found = succeeded(run(["ldd", PREFIX / f"lib/muster/backends/cuda-{release}.so"]))
    done = run([MUSTER, "train", "--data", small_data, "--device", "cuda"])
    shutil.rmtree(PREFIX)
    assert sorted(re.findall(r"(libcublasLt|libnccl)\S* => .*/site-packages/nvidia/", found)) == [
        "libcublasLt",
        "libnccl",
    ]
    assert done.returncode == 0 or re.search(rf"CUDA {release}\.\d, but there is no NVIDIA driver", done.stderr)


def test_it_runs_on_glibc_2_28_without_a_compiler(wheel):
    """The root holds that glibc, the C++ library, zlib, and a Python with PyTorch. It has not even a shell."""
    root = Path("root").resolve()
    shutil.copytree(CACHE / "portable/x86_64-conda-linux-gnu/sysroot/lib64", root / "lib64", symlinks=True)
    for library in ("libstdc++.so.6", "libgcc_s.so.1", "libz.so.1"):
        shutil.copy(CACHE / "portable/lib" / library, root / "lib64")
    shutil.copytree("/etc", root / "etc", ignore=lambda _, names: set(names) - {"passwd", "group"})
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    slowly(sys.executable, "-m", "pip", "download", "--dest", "wheels", f"{wheel}[train]")
    Path("work").mkdir()
    os.chdir("work")
    mounts = [CACHE / "torch", FASHION_MNIST, "/dev", "/proc", "/sys", Path("../wheels").resolve(), Path.cwd()]
    script = f"""ip link set lo up; mkdir -p {root}$TMPDIR
        for folder in {" ".join(map(str, mounts))}; do mkdir -p {root}$folder; mount --rbind $folder {root}$folder; done
        exec unshare --root {root} --wd $PWD "$@" """
    inside = ["unshare", "-rmn", "sh", "-ec", script, "sh"]

    glibc = "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))"
    assert succeeded(run([*inside, TORCH_PYTHON, "-c", glibc])) == "glibc 2.28\n"
    succeeded(run([*inside, TORCH_PYTHON, "-m", "venv", PREFIX]))
    install = ["-m", "pip", "install", "--no-index", "--find-links", "../wheels", "muster-run[train]"]
    succeeded(run([*inside, PREFIX / "bin/python", *install]))
    assert_runs_jobs(PREFIX, inside)


def test_pip_builds_it_from_a_git_url():
    slowly(*with_pip(f"git+file://{ROOT}"))
    assert_runs_jobs(PREFIX)
    succeeded(run([MUSTER, *parquet_job()], {"PATH": f"{Path.cwd()}/out:/usr/bin:/bin"}))


def test_a_build_names_all_that_it_lacks():
    hide = 'mount -t tmpfs none /usr/include/spdlog; mount -t tmpfs none /usr/include/rapidjson; exec "$@"'
    command = ["unshare", "-rm", "sh", "-ec", hide, "sh", *map(str, with_pip(f"git+file://{ROOT}"))]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode != 0
    assert re.findall(r"\((\S+-dev)\)", done.stderr) == ["libspdlog-dev", "rapidjson-dev"]
