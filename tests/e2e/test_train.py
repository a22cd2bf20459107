"""The built-in trainer."""

import gzip
import json
import math
import os
import pty
import re
import struct
import subprocess
from pathlib import Path

import pytest
from harness import (
    BUILD,
    FASHION_MNIST,
    HAS_GPU,
    MPIRUN,
    MUSTER,
    PLATFORMS,
    TORCH_PYTHON,
    emulate,
    environment,
    muster,
    results,
    run,
    succeeded,
)
from variants import full_size

MODEL = "model.safetensors"


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def train(data, *options, **more):
    return muster("train", "--data", data, "--hidden", 16, "--batch-size", 50, "--device", "cpu", *options, **more)


@pytest.mark.parametrize(
    "platform",
    [
        pytest.param("vertex", marks=full_size),
        *(name for name in PLATFORMS if name not in ("azureml", "vertex")),
        *(f"azureml --distribution {name}" for name in ("mpi", "pytorch", "tensorflow")),
    ],
)
def test_the_main_job(platform, small_data):
    """The platform changes nothing in the training, so only one of them has the real data set."""
    task = [FASHION_MNIST, "--hidden", "512,256", "--epochs", 3]
    if platform != "vertex":
        task = [small_data, "--hidden", 32, "--epochs", 20, "--batch-size", 50]
    succeeded(emulate(platform, "train", "--data", *task, "--output", "out"))
    assert metrics("out")["world_size"] == 2
    assert metrics("out")["accuracy"] >= 0.85
    assert set(os.listdir("out")) - {"logs"} == {"metrics.json", MODEL}
    assert len(list(Path().glob("**/events.out.tfevents.*"))) == 1


@pytest.mark.parametrize(("data", "batch_size"), [(FASHION_MNIST, 256), ("small", 100), ("small", 2)])
def test_the_world_size_does_not_change_the_training(small_data, data, batch_size):
    probe = [BUILD / "tests/training_probe", small_data if data == "small" else data, batch_size]
    one, *others = [results(succeeded(emulate("local", "run", "--", *probe, nodes=n)))[0] for n in (1, 2, 3)]
    assert len(one["rows"][0]) == batch_size
    for other in others:
        gradient_error = math.dist(other["gradient"], one["gradient"]) / math.hypot(*one["gradient"])
        loss_error = abs(other["loss"] / one["loss"] - 1)
        print(f"relative errors: gradient {gradient_error:.1e}, loss {loss_error:.1e}")
        assert other["rows"] == one["rows"]
        assert gradient_error < 1e-5
        assert loss_error < 0.01


@pytest.mark.parametrize(("ranks", "threads"), [(1, "2"), (3, "1")])
def test_a_rerun_gives_identical_bytes(small_data, ranks, threads):
    def model(output, *options):
        words = ["--hidden", "300,200", "--procs-per-node", ranks, "--output", output, *options]
        succeeded(train(small_data, *words, env={"OMP_NUM_THREADS": threads}))
        return Path(output, MODEL).read_bytes()

    assert model("first") == model("second") != model("third", "--seed", 1)


def test_gzip_changes_nothing(small_data):
    succeeded(train(small_data, "--output", "plain"))
    for file in list(small_data.iterdir()):
        Path(f"{file}.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()
    succeeded(train(small_data, "--output", "packed"))
    assert Path("plain", MODEL).read_bytes() == Path("packed", MODEL).read_bytes()


def test_pytorch_loads_the_model_and_agrees(small_data):
    succeeded(train(small_data, "--epochs", 20))
    script = """
import numpy as np, torch, safetensors.torch as st
model = torch.nn.Sequential(torch.nn.Linear(64, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4))
model.load_state_dict(st.load_file("outputs/model.safetensors"))
x = torch.tensor(np.fromfile("data/t10k-images-idx3-ubyte", np.uint8, offset=16).reshape(-1, 64)) / 255
y = torch.tensor(np.fromfile("data/t10k-labels-idx1-ubyte", np.uint8, offset=8)).long()
print(torch.nn.functional.cross_entropy(model(x), y).item(), (model(x).argmax(1) == y).float().mean().item())
"""
    loss, accuracy = map(float, succeeded(run([TORCH_PYTHON, "-c", script])).split())
    assert (loss, accuracy) == pytest.approx((metrics("outputs")["loss"], metrics("outputs")["accuracy"]), rel=1e-5)
    assert accuracy > 0.8
    rows = succeeded(muster("predict", "--model", "outputs", "--data", "data/t10k-images-idx3-ubyte")).splitlines()[1:]
    labels = Path("data/t10k-labels-idx1-ubyte").read_bytes()[8:]
    assert sum(int(row[0]) == label for row, label in zip(rows, labels, strict=True)) / 200 == pytest.approx(accuracy)


@pytest.mark.parametrize(("platform", "folder"), [("vertex", "model"), ("aiplatform", "."), ("azureml", "model")])
def test_output_goes_to_the_platforms_folder(small_data, platform, folder):
    succeeded(emulate(f"{platform} --output bucket", "train", "--data", small_data, "--hidden", 8))
    assert Path("bucket", folder, MODEL).exists()


def test_options_in_azures_encoding(small_data):
    env = {"AZUREML_RUN_ID": "run", "AZURE_ML_INPUT_images": str(small_data)}
    done = muster("train", "--data", "${{inputs.images}}", "--hidden", "[12,", "6]", "--batch_size=128.0", env=env)
    assert "layers 64-12-6-4; batch 128" in succeeded(done)


@pytest.mark.parametrize("launcher", [[*MPIRUN, "-np", 2], [MUSTER, "run", "--procs-per-node", 2, "--"]])
def test_under_another_launcher(small_data, launcher):
    succeeded(run([*launcher, MUSTER, "train", "--data", small_data, "--hidden", 8, "--device", "cpu"]))
    assert metrics("outputs")["world_size"] == 2


def test_other_roles_do_not_get_in_the_way(small_data):
    succeeded(emulate("vertex --ps 1 --evaluators 1", "train", "--data", small_data, "--hidden", 8))
    assert metrics("outputs")["world_size"] == 2


def test_without_test_files_a_tenth_is_held_out(small_data):
    for file in small_data.glob("t10k*"):
        file.unlink()
    assert re.search("90[23] training rows, 10[01] held out", succeeded(train(small_data)))


def test_a_bar_on_a_terminal_only():
    words = [MUSTER, "train", "--data", FASHION_MNIST, "--epochs", "1", "--procs-per-node", "2", "--device", "cpu"]
    screen, terminal = pty.openpty()
    status = subprocess.run(words, env=environment(), stdout=terminal, stderr=terminal, timeout=180).returncode
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert (status, b"epoch 1/1 [" in shown.read(4096)) == (0, True)
    assert b"\r" not in succeeded(run(words, text=False))


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("train-images-idx3-ubyte", lambda whole: b"", "is not an IDX file"),
        ("train-images-idx3-ubyte", lambda whole: b"label,pixel\n1,2\n", "is not an IDX file"),
        ("train-images-idx3-ubyte", lambda whole: whole[:10], "truncated in its header"),
        ("train-images-idx3-ubyte", lambda whole: whole[:-1], "1002 whole rows; expected 1003"),
        ("train-images-idx3-ubyte", lambda whole: whole + b"x", "goes on after its last row"),
        ("train-images-idx3-ubyte", lambda whole: gzip.compress(whole)[:-4], "is truncated"),
        ("train-images-idx3-ubyte", lambda whole: gzip.compress(whole)[:-8] + bytes(8), "is damaged"),
        ("train-images-idx3-ubyte", lambda whole: struct.pack(">4I", 0x803, 2**32 - 1, 8, 8), "expected 1 to"),
        ("train-images-idx3-ubyte", lambda whole: struct.pack(">4I", 0x803, 1003, 2**16, 2**16), "expected 1 to"),
        (
            "train-images-idx3-ubyte",
            lambda whole: gzip.compress(struct.pack(">4I", 0x803, 10**9, 999, 999)),
            "truncated",
        ),
        ("train-labels-idx1-ubyte", lambda whole: struct.pack(">2I", 0x801, 5) + bytes(5), "one label for each"),
        ("t10k-images-idx3-ubyte", lambda whole: struct.pack(">4I", 0x803, 200, 2, 2) + bytes(800), "expected 64"),
        ("t10k-labels-idx1-ubyte", None, "No such file"),
    ],
)
def test_a_bad_file_is_named(small_data, name, damage, words):
    file = small_data / name
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    done = train(small_data, "--procs-per-node", 2)
    assert done.returncode == 78
    assert name in done.stderr.splitlines()[-1]
    assert words in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        (["--data", "nowhere"], 78, "cannot read --data nowhere"),
        (["--data", "/usr"], 78, "has no .csv, .tsv, .npy or IDX files"),
        (["--output", "gs://bucket/x"], 78, "not mounted"),
        (["--output", "/dev/null/x"], 78, "cannot write to the folder"),
        (["--hidden", "100000,100000"], 2, "the limit is"),
        (["--precision", "tf32"], 2, "tf32 needs a GPU"),
        (["--learning-rate", "1e30"], 1, "no longer finite"),
    ],
)
def test_what_cannot_work_fails_with_its_cause(small_data, options, status, words):
    done = train(small_data, *options)
    assert done.returncode == status
    assert words in done.stderr
    assert not Path("outputs", MODEL).exists()


@pytest.mark.skipif(HAS_GPU, reason="the GPU works")
def test_an_unusable_gpu_is_an_error(small_data):
    assert "no GPU is visible" in succeeded(train(small_data, "--device", "auto"))
    done = train(small_data, "--device", "auto", env={"CUDA_VISIBLE_DEVICES": "0"})
    assert done.returncode == 78
    assert "cannot use CUDA (1 GPU visible)" in done.stderr


def test_bench_reports_bus_bandwidth():
    output = succeeded(emulate("vertex", "bench", "--max-bytes", 64, "--json", "--device", "cpu", nodes=3))
    report = json.loads(output[output.index("{") :])
    assert [size["bytes"] for size in report["sizes"]] == [4, 16, 64]
    for size in report["sizes"]:
        assert size["busbw_gb_per_s"] == pytest.approx(size["bytes"] / size["seconds"] / 1e9 * 4 / 3)
    assert "two ranks or more" in muster("bench", "--device", "cpu").stderr


@pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")
def test_cuda_trains_as_the_cpu_does(small_data):
    for device in ("cpu", "cuda"):
        succeeded(train(small_data, "--device", device, "--output", device))
    assert metrics("cuda")["device"] == "cuda"
    assert metrics("cuda")["loss"] == pytest.approx(metrics("cpu")["loss"], rel=0.01)
