"""The tests on the CUDA stand-in must be able to fail. Each bug here is one that a real GPU would mostly forgive."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import ROOT, STAND_IN, succeeded

# The file in kernels/cuda, and the line to delete.
BUGS = {
    "no fork": ("cuda_backend.cpp", "    fork(Side::weights);\n"),
    "no wait for the gradients": ("cuda_backend.cpp", "    await_gradients();\n"),
    "no join": ("streams.cpp", "    if (side.is_forked) make_wait(stream(), side.stream.get());\n"),
    "no reduce-scatter": ("cuda_backend.cpp", "    reduce_scatter_aside(gradients, shard.count);\n"),
    "no wait for NCCL": ("nccl_stream.cpp", "  wait(what, [](ncclResult_t state) { return state == ncclSuccess; });\n"),
    "graphs outlive the abort": (
        "nccl_stream.cpp",
        "    forget_graphs();  // NCCL's abort waits until no graph refers to the communicator.\n",
    ),
}


def call(*command, **options):
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=1800, **options)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A configured copy of the checkout."""
    if not STAND_IN.exists():
        pytest.skip("this build has no CUDA")
    copy = tmp_path_factory.mktemp("planted") / "source"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".git", "build", "build-*", "dist"))
    succeeded(call("cmake", "--preset", "default", "-DMUSTER_WARNINGS_AS_ERRORS=OFF", cwd=copy))
    return copy


def run_cuda_tests(source):
    succeeded(call("cmake", "--build", source / "build", "--target", "cuda_stand_in"))
    env = {**os.environ, "MUSTER_STAND_IN": str(source / "build/tests/stand_in/cuda.so")}
    return call(sys.executable, "-m", "pytest", "--exitfirst", "-rf", "tests/e2e/test_cuda.py", cwd=ROOT, env=env)


def test_the_copy_passes_as_it_is(source):
    succeeded(run_cuda_tests(source))


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(source, bug):
    name, line = BUGS[bug]
    file = source / "kernels/cuda" / name
    original = file.read_text()
    assert original.count(line) == 1
    file.write_text(original.replace(line, ""))
    try:
        done = run_cuda_tests(source)
    finally:
        file.write_text(original)
    assert done.returncode == pytest.ExitCode.TESTS_FAILED, done.stdout
    print(f"\n{bug}: {done.stdout.splitlines()[-3]}")
