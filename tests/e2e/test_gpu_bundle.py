"""The GPU bundle's steps must work, and must be able to fail. Here they run on the stand-in, and on nothing."""

import gzip
import json
import re
import shutil
import struct
import sys
from pathlib import Path

import pytest
from gpu_check.__main__ import seconds_for
from gpu_check.steps import STEPS
from harness import BUILD, FASHION_MNIST, HAS_GPU, ROOT, STAND_IN, TORCH_PYTHON, run, succeeded
from variants import as_variants, variant

ONE_GPU = {"CUDA_VISIBLE_DEVICES": "0", "STAND_IN_GPUS": "1"}


def write_easy_images(folder):
    """A few in the form of Fashion-MNIST, which every contestant gets right. Each has a stripe for its class."""
    for prefix, rows in (("train", 640), ("t10k", 20)):
        labels = bytes(row % 2 for row in range(rows))
        pixels = bytes(255 * (at % 2 == label) for label in labels for at in range(784))
        files = {"images-idx3": struct.pack(">4I", 0x803, rows, 28, 28) + pixels}
        files["labels-idx1"] = struct.pack(">2I", 0x801, rows) + labels
        for name, content in files.items():
            (folder / f"{prefix}-{name}-ubyte.gz").write_bytes(gzip.compress(content))


def fake_tool(name, script):
    """Returns the PATH that has it."""
    Path(name).write_text(f"#!/bin/sh\n{script}\n")
    Path(name).chmod(0o755)
    return {"PATH": f"{Path.cwd()}:/usr/bin:/bin"}


def figures(step):
    return json.loads(Path("figures.json").read_text())["steps"][step]["figures"]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    if not STAND_IN.exists():
        pytest.skip("this build has no CUDA")
    folder = tmp_path_factory.mktemp("bundle") / "any where"
    succeeded(run([ROOT / "tools/gpu-bundle.sh", BUILD, folder]))
    shutil.copy(STAND_IN, folder / "lib/muster/backends/cuda.so")
    write_easy_images(folder / "data")
    return folder


def check(bundle, *steps, env=None):
    """Its status, and each step's line of the summary."""
    done = run([bundle / "check", *steps], {"PYTHON": sys.executable, **(env or {})})
    print(done.stdout, done.stderr)
    lines = re.findall(r"^(ok|FAILED) +(\S+) +\d+ s  (.*)", done.stdout.split("== summary")[1], re.MULTILINE)
    return done.returncode, {name: f"{verdict}: {finding}" for verdict, name, finding in lines}


@pytest.mark.parametrize("step", ["kernels", "weights", "repeat", "resume", "abort", "all-reduce"])
def test_a_step_passes_on_the_stand_in(bundle, step):
    status, summary = check(bundle, step, env=ONE_GPU)
    assert (status, summary[step][:2]) == (0, "ok")


@pytest.mark.parametrize(
    ("step", "figure"),
    [
        ("speed-default", "muster / one graph"),
        ("speed-tabular", "samples/s with 100 categories"),
        ("kernel-times", "microseconds of dw, 8 by 16"),
        ("preflight", "muster / PyTorch"),
        *as_variants(("speed-small", "muster / eager"), ("speed-wide", "muster / compiled")),
    ],
)
def test_a_step_that_measures_gives_its_figures_in_a_rehearsal(bundle, step, figure):
    status, summary = check(bundle, "--rehearse", step, env={**ONE_GPU, "PYTHON": TORCH_PYTHON})
    assert (status, summary[step][:2], figures(step)[figure] > 0) == (0, "ok", True)


def test_the_first_step_passes_if_muster_has_used_the_listed_gpu(bundle):
    path = fake_tool("nvidia-smi", "echo 'a stand-in on the CPU, 1.0'")
    assert check(bundle, "gpu", env=path) == (0, {"gpu": "ok: a stand-in on the CPU, 1.0"})


@pytest.mark.parametrize(("step", "status", "verdict"), [("memcheck", 0, "ok"), ("racecheck", 1, "FAILED")])
def test_the_sanitizers_status_decides_its_step(bundle, step, status, verdict):
    path = fake_tool("compute-sanitizer", f'while [ "${{1#--}}" != "$1" ]; do shift 2; done; "$@" && exit {status}')
    assert check(bundle, step, env={**ONE_GPU, **path})[1][step].split(":")[0] == verdict


def test_all_steps_fit_in_ten_minutes_even_if_each_hangs():
    names, left = list(STEPS), 570
    for at, name in enumerate(names):
        seconds = seconds_for(names[at:], left)
        assert seconds == pytest.approx(STEPS[name].share)
        left -= seconds


def test_a_run_that_is_cut_off_has_left_its_figures(bundle):
    path = fake_tool("nvidia-smi", "kill -KILL $PPID")
    assert (
        run([bundle / "check", "--rehearse", "kernel-times", "gpu"], {"PYTHON": sys.executable, **path}).returncode < 0
    )
    assert len(figures("kernel-times")) == 16


@pytest.mark.skipif(HAS_GPU, reason="the GPU works")
def test_skipped_tests_and_missing_tools_fail_but_stop_nothing(bundle):
    status, summary = check(bundle, "gpu", "kernels", "memcheck", "all-reduce")
    assert status == 1
    assert re.fullmatch(r"FAILED: (\d+) of \1 tests were skipped", summary["kernels"])
    assert [line.split(":")[0] for line in summary.values()] == ["FAILED", "FAILED", "FAILED", "ok"]


def test_the_stand_in_does_not_pass_for_a_gpu(bundle):
    summary = check(bundle, "gpu", env=fake_tool("nvidia-smi", "echo 'NVIDIA L4, 535.104.05'"))[1]
    assert summary == {"gpu": "FAILED: Muster did not train on the NVIDIA L4"}


def test_one_wrong_weight_fails(bundle):
    copy = shutil.copytree(bundle, Path("copy"), ignore=shutil.ignore_patterns("*.gz")).resolve()
    reference = copy / "sample/cpu/model.safetensors"
    reference.write_bytes(reference.read_bytes()[:-4] + bytes(4))
    assert check(copy, "weights")[1]["weights"].startswith("FAILED: fp32 weights differ")


def test_an_unknown_step_is_refused(bundle):
    done = run([bundle / "check", "weights", "wieghts"], {"PYTHON": sys.executable})
    assert (done.returncode, done.stdout, "there is no step 'wieghts'" in done.stderr) == (2, "", True)


def race_between_scripts(muster, python, *options):
    """Shell scripts stand for the contestants. `result RATE` prints a contestant's line."""
    result = """result() { echo "{\\"samples_per_second\\": $1, \\"accuracy\\": 0.9}"; }"""
    for name, script in {"muster": muster, "python": python}.items():
        Path(name).write_text(f"#!/bin/sh\n{result}\n{script}\n")
        Path(name).chmod(0o755)
    programs = ["--muster", "muster", "--python", Path("python").resolve()]
    return run([sys.executable, ROOT / "bench/run.py", *programs, "--only", "gpu_small", *options])


@pytest.mark.parametrize(("rounds", "status"), [(1, 0), (2, 1)])
def test_a_crash_of_muster_in_a_later_round_misses_the_target(rounds, status):
    muster = "[ -e metrics.json ] && exit 1; result 9000 > metrics.json"
    assert race_between_scripts(muster, "result 1000", "--rounds", rounds).returncode == status


def test_a_peer_that_fails_or_hangs_loses_no_other_figure():
    python = 'case "$*" in *graph*) exit 3;; *--compile*) exec sleep 600;; esac; result 1000'
    done = race_between_scripts("result 1000 > metrics.json", python, "--seconds", 3)
    assert done.returncode == 1
    assert re.search(r"muster \(median of 1\) +1000 samples/s", done.stdout)
    assert re.search(r"muster / eager +1 ", done.stdout)
    assert re.search(r"muster / one graph +nan .*MISSED", done.stdout)
    assert re.search(r"compiled dropped out: .* ran out of time", done.stdout)


@variant
def test_the_graph_baselines_step_learns():
    """On the CPU, so the capture itself is not run."""
    command = [TORCH_PYTHON, ROOT / "bench/torch_graph_mlp.py", "--data", FASHION_MNIST, "--hidden", 32, "--epochs", 2]
    assert json.loads(succeeded(run(command)))["accuracy"] > 0.8
