"""The package, the image, and builds from a clone. `./dev soak` makes the package first."""

import json
import os
import re
import shutil
import ssl
from pathlib import Path

import pytest
from harness import CACHE, FASHION_MNIST, MPI_WORLD, ROOT, results, run, succeeded
from main_job import MAIN_JOB, ON_TWO_NODES, assert_trained, parquet_job, slowly

MPI_JOB = ["emulate", "--platform", "vertex", "--nodes", 2, "--", "muster", "run", "--framework", "mpi", "--"]
FETCHING = """
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)
include(FetchContent)
FetchContent_Declare(muster GIT_REPOSITORY file://{root} GIT_TAG HEAD)
FetchContent_MakeAvailable(muster)
add_executable(fit_line ${{muster_SOURCE_DIR}}/examples/embed/main.cpp)
target_link_libraries(fit_line PRIVATE muster::muster)
"""


def test_the_package_works_wherever_it_is_unpacked():
    shutil.unpack_archive(max(ROOT.glob("dist/muster-[0-9]*.tar.gz")), "any where")
    muster = Path("any where/muster/bin/muster").resolve()
    # Without the folder that its libpmix was installed in.
    hidden = ["unshare", "-rm", "sh", "-ec", f'mount -t tmpfs none {CACHE}/portable; exec "$@"', "sh", muster]
    succeeded(run([*hidden, *MAIN_JOB]))
    assert_trained()
    mpi4py = [CACHE / "frameworks/bin/python", ROOT / "tests/clients/programs/mpi_allreduce.py"]
    for program in ([MPI_WORLD], mpi4py):  # Open MPI 4, and 5.
        assert {rank["world_size"] for rank in results(succeeded(run([*hidden, *MPI_JOB, *program])))} == {2}


@pytest.mark.parametrize("archive", ["muster-[0-9]*", "muster-gpu-bundle"])
@pytest.mark.parametrize("release", [12, 13])
def test_a_backend_loads_with_each_cuda_release(archive, release, small_data):
    """With that release's real libraries and no others. Without a driver, that is as far as it can get."""
    shutil.unpack_archive(max(ROOT.glob(f"dist/{archive}.tar.gz")), "unpacked")
    muster = next(Path("unpacked").glob("*/bin/muster"))
    hidden, env = "", {}
    if (CACHE / f"cuda-{release}").exists():
        hidden = "mount -t tmpfs none /usr/local/cuda/;"
        env = {"LD_LIBRARY_PATH": str(CACHE / f"cuda-{release}/lib")}
    command = [muster, "train", "--data", small_data, "--device", "cuda"]
    done = run(["unshare", "-rm", "sh", "-c", f'{hidden} exec "$@"', "sh", *command], env)
    assert done.returncode == 0 or re.search(
        rf"built for CUDA {release}\.\d, but there is no NVIDIA driver", done.stderr
    )


def test_fetch_content_from_a_git_url():
    Path("CMakeLists.txt").write_text(FETCHING.format(root=ROOT))
    slowly("cmake", "-G", "Ninja", "-B", "build", "-DCMAKE_BUILD_TYPE=Release", "-DMUSTER_CUDA=OFF")
    slowly("cmake", "--build", "build", "--target", "fit_line", "--parallel", os.cpu_count())
    muster = "build/_deps/muster-build/bin/muster"
    assert "from 2 ranks" in succeeded(run([muster, *ON_TWO_NODES, "build/fit_line"]))
    succeeded(run([muster, *MAIN_JOB]))
    assert_trained()


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """Runs buildah on a store of its own, in which `base` is a minimal Debian."""
    store = tmp_path_factory.mktemp("images")

    def call(*words):
        where = ["--root", store / "root", "--runroot", store / "run", "--storage-driver", "vfs"]
        return slowly("env", "BUILDAH_ISOLATION=chroot", "TMPDIR=/tmp", "buildah", *where, *words).strip()

    container = call("from", "scratch")
    root = Path(call("mount", container))
    slowly("debootstrap", "--variant", "minbase", "bookworm", root)
    # The image's build fetches DuckDB with pip, perhaps through a proxy, so it trusts what this machine trusts.
    shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/authorities.pem")
    (root / "etc/pip.conf").write_text("[global]\ncert = /etc/authorities.pem\n")
    call("commit", "--rm", container, "base")
    yield call
    shutil.rmtree(store)


def test_the_cpu_image_trains_without_root_on_a_read_only_root(buildah):
    buildah("build", "--pull-never", "--build-arg", "BASE=localhost/base", "--target", "cpu", "--tag", "cpu", ROOT)
    config = json.loads(buildah("inspect", "--type", "image", "cpu"))["OCIv1"]["config"]
    assert (config["Entrypoint"], config["User"]) == (["muster"], "65532:65532")
    Path("out").mkdir()
    Path("out").chmod(0o777)
    # As `docker run --read-only` would set it up. buildah cannot.
    variables = " ".join(config["Env"]).replace("PATH=", "PATH=/out:", 1)
    script = f"""mount --bind $ROOT $ROOT; mkdir -p $ROOT/out $ROOT{FASHION_MNIST}; mount --bind out $ROOT/out
        mount --bind {FASHION_MNIST} $ROOT{FASHION_MNIST}; cd $ROOT; mount -t proc none proc; mount -t sysfs none sys
        mount --rbind /dev dev; mount -t tmpfs none dev/shm; mount -o remount,bind,ro .; ip link set lo up
        ! touch tmp/file
        exec chroot --userspec {config["User"]} . env -i {variables} muster "$@" """
    root = buildah("mount", buildah("from", "cpu"))
    for job in (MAIN_JOB, parquet_job()):
        succeeded(run(["unshare", "--mount", "--net", "sh", "-ec", script, "sh", *job], {"ROOT": root}))
    assert_trained()


def test_the_example_adds_the_package_to_another_image(buildah):
    buildah(
        "build", "--pull-never", "--build-arg", "BASE=localhost/base", "--target", "package", "--tag", "muster", ROOT
    )
    buildah("build", "--pull-never", "--build-arg", "BASE=localhost/base", "--tag", "trainer", ROOT / "examples/torch")
    entrypoint = json.loads(buildah("inspect", "--type", "image", "trainer"))["OCIv1"]["config"]["Entrypoint"]
    # The base has no PyTorch, so ours is mounted.
    options = ["--volume", f"{CACHE}/torch:{CACHE}/torch:ro", "--env", f"PATH=/opt/muster/bin:{CACHE}/torch/bin"]
    output = buildah("run", *options, buildah("from", "trainer"), "muster", *ON_TWO_NODES, *entrypoint)
    assert results(output) == [{"world_size": 2, "ok": True}]
