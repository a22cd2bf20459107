"""`muster check`."""

import json
import re
from pathlib import Path

import pytest
from harness import JOBS, ROOT, muster, succeeded

AZURE = "type: command\nenvironment: azureml:e:1\n"
POOL = "workerPoolSpecs:\n- containerSpec: {imageUri: i}\n  machineSpec: "


def check(text, *options, name="job.yaml"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return muster("check", name, *options)


def problems(done):
    found = re.findall(r"^\S+?:(\d+): (error|warning): (.*)\n  cure: (.+)", done.stdout, re.MULTILINE)
    return [(int(line), severity, f"{message} -> {cure}") for line, severity, message, cure in found]


def assert_problems(done, status, *expected):
    assert (done.returncode, len(problems(done))) == (status, len(expected)), done.stdout + done.stderr
    for (line, _, text), (wanted_line, pattern) in zip(problems(done), expected, strict=True):
        assert line == wanted_line and re.search(pattern, text), (line, text)


def test_a_question_mark_before_a_paths_scheme_is_no_crash():
    done = check(AZURE + "command: ls ${{inputs.data}}\ninputs: {data: {type: uri_folder, path: 'a?b://c'}}\n")
    assert_problems(done, 0)


GOOD = ["vertex-three-replicas", "aiplatform-master-and-four", "aiplatform-tuning", "azureml-mpi"]


@pytest.mark.parametrize(
    "file",
    [*(JOBS / f"{name}.yaml" for name in GOOD), *sorted(ROOT.glob("examples/*/*.yaml"))],
    ids=lambda file: file.name,
)
def test_good_files_pass(file):
    assert succeeded(muster("check", file)).endswith("0 errors, 0 warnings\n")


def test_every_mistake_of_an_azure_job():
    assert_problems(
        muster("check", JOBS / "azureml-mistakes.yaml"),
        78,
        (2, r"\$\{inputs.lr\}, with single braces -> write \$\{\{inputs.lr\}\}"),
        (2, "'seed' is not an input"),
        (
            2,
            "launcher torchrun inside each of 4 processes per node -> set distribution.process_count_per_instance to 1",
        ),
        (6, "inputs.layers is a list"),
        (11, "SAVE_TO .* will not be expanded"),
        (13, "instance_cuont .* -> write instance_count"),
    )


def test_every_mistake_of_a_vertex_job():
    assert_problems(
        muster("check", JOBS / "vertex-bad-machine.json"),
        78,
        (6, "replica_count is 3, but the primary pool has exactly one"),
        (7, "g2-standard-32 has one GPU"),
        (8, r"args\[1\] is a list"),
    )


@pytest.mark.parametrize(
    ("text", "status", "line", "pattern"),
    [
        (POOL + "{machineType: z9-huge}", 0, 3, "does not know"),
        (POOL + "{machineType: e2-standard-4, acceleratorType: NVIDIA_L4, acceleratorCount: 1}", 78, 3, "takes none"),
        (POOL + "{machineType: a2-highgpu-2g}", 78, 3, "is missing, but .* NVIDIA_TESLA_A100"),
        (
            POOL + "{machineType: n1-standard-32, acceleratorType: NVIDIA_TESLA_V100, acceleratorCount: 2}",
            78,
            3,
            "4 or 8",
        ),
        (POOL + "{machineType: n1-standard-96, acceleratorType: NVIDIA_TESLA_P100, acceleratorCount: 4}", 78, 3, "T4"),
        (POOL + "{machineType: n1-standard-4}\n  replica_cont: 1", 78, 4, "write replica_count"),
        (POOL + "{machineType: n1-standard-4}\n  replicaCount: many", 78, 4, "whole number"),
        ("trainingInput:\n  scaleTier: BASIC\n  workerCount: 2", 78, 3, "needs the scale tier CUSTOM"),
        (
            "trainingInput:\n  scaleTier: CUSTOM\n  masterType: standard\n  workerCount: 2",
            78,
            1,
            "workerType is missing",
        ),
        ("scaleTier: CUSTOM\nmasterType: standard\nworkerType: n1-standard-4\nworkerCount: 1", 78, 3, "legacy names"),
        (AZURE + "command: a\ninputs: {x: {a: 1}}", 78, 4, "inputs.x is a mapping"),
        (AZURE + "command: a ${{inputs.x}}\ninputs: {x: null}", 78, 3, r"no value .* \$\[\["),
        (AZURE + "command: a ${{inputs.x}}\ninputs: {x: a b}", 0, 3, "bash will split"),
        (AZURE + "command: a ${{inputs.x", 78, 3, "never closed"),
        (AZURE + "command: a\nresources: {instance_count: 2}", 78, 4, "without a distribution"),
        (AZURE + "command: a\nresources: {instance_type: Standard_NZ9}", 0, 4, "does not know"),
        (AZURE + "command: mpirun a\ndistribution: {type: mpi, process_count_per_instance: 1}", 78, 3, "own mpirun"),
        (
            AZURE + "command: muster run -- accelerate launch a\n"
            "distribution: {type: pytorch, process_count_per_instance: 2}",
            78,
            3,
            "launcher accelerate launch",
        ),
        (
            AZURE + "command: a\nresources: {instance_type: Standard_NC24s_v3}\n"
            "distribution: {type: pytorch, process_count_per_instance: 2}",
            78,
            5,
            "4 GPUs, so 2 would stay idle",
        ),
        (
            AZURE + "command: a\nresources: {instance_type: standard_nc12s_v3}\ndistribution: {type: pytorch}",
            0,
            5,
            "idle",
        ),
    ],
)
def test_one_problem(text, status, line, pattern):
    assert_problems(check(text), status, (line, pattern))


def test_muster_uses_every_gpu_of_a_node():
    text = "command: muster run -- a\nresources: {instance_type: Standard_NC24s_v3}\ndistribution: {type: pytorch}"
    assert_problems(check(AZURE + text), 0)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: b"\xfe\xff" + text.encode("utf-16-be"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace(": 4}", ': "4"}  # one for each GPU').encode(),
        lambda text: text.replace("{type: pytorch,", "{<<: &kind {type: pytorch},").encode(),
    ],
    ids=["bom", "utf-16", "utf-16-be", "crlf", "quoted-number", "merge"],
)
def test_files_as_people_save_them(save):
    clean = (JOBS / "azureml-mistakes.yaml").read_text()
    assert check(save(clean)).stdout == check(clean).stdout != ""


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#" * 600_000, "larger than the limit"),
        ("a: " + "[" * 100_000, "nested more than 64"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20)), "aliases expanded"),
        ("a: &a [*a]", ":1: no anchor"),
        ("a: 1\nb: 2\na: 3", ":3: the key 'a' appears twice"),
        ("a:\n\tb: 1", ":2: .* not tabs"),
        ("a: 1\n---\nb: 2", ":3: a second document"),
        (b"a: 1\nb: caf\xe9\n", ":2: .*UTF-8"),
        ("", "no job file"),
        ("kind: Pod", "not a job file of any of aiplatform, azureml, vertex"),
    ],
    ids=range(10),
)
def test_what_is_no_job_file(text, words):
    done = check(text)
    assert done.returncode == 78
    assert re.search(words, done.stderr), done.stderr


def test_a_named_platform_says_what_the_file_lacks():
    assert "write workerPoolSpecs" in check("workerPoolSpec: []", "--platform", "vertex").stdout


def test_an_sdk_argument_list():
    done = muster(
        "check", "--platform", "azureml", "--args", json.dumps(["--layers", [128, 64], "--lr", "${inputs.lr}"])
    )
    assert done.returncode == 78
    assert "arguments[1] is a list" in done.stdout
    assert '["--layers","128","64","--lr","${inputs.lr}"]' in done.stdout
    assert "arguments[3] has ${inputs.lr}, with single braces" in done.stdout
    succeeded(muster("check", "--platform", "azureml", "--args", '["--layers", 128, 0.5]'))
