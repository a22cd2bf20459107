"""`muster check`."""

import json
import re
from pathlib import Path

import pytest
from checking import AZURE, POOL, assert_problems, check
from harness import JOBS, ROOT, muster, succeeded


def test_a_question_mark_before_a_paths_scheme_is_no_crash():
    done = check(AZURE + "command: ls ${{inputs.data}}\ninputs: {data: {type: uri_folder, path: 'a?b://c'}}\n")
    assert_problems(done, 0)


N1 = POOL + "{machineType: n1-standard-4}\n"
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
        (AZURE + "command: echo 'a", 0, 3, "' that is never closed"),
        (AZURE + "command: a\ncode: absent", 0, 4, "absent, which does not exist"),
        ("type: command\ncommand: a\nenvironment: e:1", 78, 3, "write azureml:e:1"),
        (AZURE + "command: a\ninputs: {x: {type: folder, path: /}}", 78, 4, "inputs.x.type is 'folder'"),
        (AZURE + "command: a\ninputs: {x: {type: uri_file, path: /, mode: rw_mount}}", 78, 4, "write ro_mount"),
        (AZURE + "command: a\ninputs: {x: 2024-01-01}", 78, 4, "does not read as text -> put it in quotes"),
        (AZURE + "command: a\ninputs: {x: .inf}", 78, 4, "does not read as text"),
        (AZURE + "command: a\noutputs: {x: {mode: download}}", 78, 4, "outputs.x.mode"),
        (AZURE + "command: a\ntags: {a: 1}", 78, 4, "tags.a is the number 1"),
        (AZURE + "command: a\nname: run-3:13PM", 78, 4, "letters, digits and -_"),
        (AZURE + "command: a\nexperiment_name: Churn model", 78, 4, "letters, digits and -_"),
        (AZURE + "command: a\ncode: {local_path: .}", 78, 4, "as in `code: .`"),
        (N1 + "scheduling: {timeout: 2h}", 78, 4, "7200s"),
        (N1 + "scheduling: {strategy: SPOTT}", 78, 4, "write SPOT"),
        (N1 + "enableWebAccess: maybe", 78, 4, "neither true nor false"),
        (N1 + "  nfsMounts: [{server: a, path: /b}]", 78, 4, "mountPoint is missing"),
        (N1.replace("i}", """i, env: [{name: A, value: "['a']"}]}"""), 0, 2, "apostrophe"),
        (AZURE + "command: a\nname: 123", 78, 4, "where text belongs"),
        (AZURE + "command: a\ndisplay_name: 2024-01-01", 78, 4, "put it in quotes"),
        (AZURE + "command: a\nresources: {shm_size: 2}", 78, 4, "shm_size is the number 2"),
        (AZURE + "command: a\nlimits: {timeout: 2h}", 78, 4, "in seconds"),
        (AZURE + "command: a\nidentity: {type: manged}", 78, 4, "write managed"),
        ("trainingInput:\n  scaleTier: CUSTOM", 0, 1, "--master-machine-type"),
        (POOL + "{machineType: e2-standard-2}", 0, 3, "does not list .* 4, 8, 16, 32"),
        (POOL + "{machineType: c2-highmem-4}", 0, 3, "does not list"),
        (POOL + "{machineType: n1-standard-4, acceleratorType: NVIDIA_TESLA_K80, acceleratorCount: 1}", 0, 3, "K80"),
        (POOL.replace("i}", "i, args: [--epochs, 3]}") + "{machineType: n1-standard-4}", 78, 2, r"args\[1\] is the n"),
        (POOL.replace("i}", "i, args: [no]}") + "{machineType: n1-standard-4}", 78, 2, "is read as false"),
        (POOL.replace("i}", "i, env: [{name: A, value: 1}]}") + "{machineType: n1-standard-4}", 78, 2, "quotes"),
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
        ('{"a": 1,\n "b": [1, 2}', ":2: this is not valid JSON"),
        ("", "no job file"),
        ("kind: Pod", "not a job file of any of aiplatform, azureml, kubeflow, kubernetes, slurm, vertex"),
    ],
    ids=range(11),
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


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("go.sh", "set -e\npython a.py\n", "a shell script.*muster emulate"),
        ("Dockerfile", "FROM a:1\nRUN b: c: d\n", "a Dockerfile"),
        ("job.yaml", "kind: Job\nname: {{ .Values.name }}\n", "a Helm template"),
        ("submit.py", "job = {\n", "Python code.*muster.check"),
        (
            "job.json",
            '{"TrainingJobName": "a", "ResourceConfig": {"InstanceCount": 2}}',
            "SageMaker.*--platform sagemaker --nodes 2",
        ),
        ("job.yaml", "apiVersion: kubeflow.org/v2beta1\nkind: MPIJob", "MPIJob.*--framework mpi"),
        ("job.yaml", "apiVersion: v1\nkind: Service\n---\napiVersion: batch/v1\nkind: CronJob", "CronJob.*emulate"),
        ("job.yaml", "$schema: https://azuremlschemas.invalid/managedOnlineEndpoint.schema.json", "an endpoint"),
        ("job.yaml", "name: photos\ntype: uri_folder\npath: .", "a data asset"),
        ("job.yaml", "type: spark\nentry: {file: a.py}", "a Spark job"),
        ("job.yaml", "name: a\ndependencies: [python]", "a conda environment"),
    ],
)
def test_other_kinds_are_named_and_not_rehearsed(name, text, words):
    output = succeeded(check(text, name=name))
    assert re.search(f"{words}.*: not checked", output, re.DOTALL), output
    done = muster("emulate", "--job", name)
    assert (done.returncode, bool(re.search(words, done.stderr, re.DOTALL))) == (78, True)


def test_many_files_are_all_checked_whatever_is_wrong_with_one():
    Path("broken.yaml").write_text("a: 1\na: 2")
    Path("job.sh").write_text("python a.py")
    files = ["broken.yaml", JOBS / "vertex-bad-machine.json", "job.sh", JOBS / "aiplatform-tuning.yaml"]
    done = muster("check", *files)
    assert (done.returncode, "broken.yaml:2: the key" in done.stderr) == (78, True)
    assert done.stdout.endswith("(aiplatform): 0 errors, 0 warnings\n")

    answer = json.loads(muster("check", "--json", *files).stdout)
    summaries = [(file["platform"], file["checked"], file["errors"]) for file in answer["files"]]
    assert summaries == [(None, False, 1), ("vertex", True, 3), (None, False, 0), ("aiplatform", True, 0)]
    assert [finding["line"] for finding in answer["findings"]] == [2, 6, 7, 8, 1]
    succeeded(muster("check", *files[2:]))


def test_each_mistake_in_musters_own_options():
    command = "cd . && A=1 muster run --max-restart 3 --hang-timeout 10min --framework pytorch -- python a.py --epoch"
    assert_problems(
        check(AZURE + f"command: {command}"),
        78,
        (3, "'--max-restart' -> did you mean --max-restarts"),
        (3, "--framework is 'pytorch' -> expected one of torch"),
        (3, "--hang-timeout is '10min'"),
    )


@pytest.mark.parametrize(
    ("command", "status", "pattern"),
    [
        ("muster rn -- a", 78, "unknown command 'rn'"),
        ("muster run --nproc_per_node 2 python a.py --epochs 3", 78, "a launcher's option"),
        ("muster train --data d --optimizer sdg --momentum 0.5", 78, "--optimizer is 'sdg'"),
        ("muster train --data d --momentum 0.5", 78, "--momentum needs --optimizer sgd"),
        ("bash -ec 'muster run --grace soon -- a'", 78, "--grace is 'soon'"),
        ("muster run -- a\nenvironment_variables: {MUSTER_OPT_GRACE: soon}", 78, "MUSTER_OPT_GRACE is 'soon'"),
        ("muster run -- pip install a && python b.py", 0, "'python b.py' after `&&`, so it runs outside Muster"),
        ("muster run -- a && TOKEN=hidden curl -u hidden", 0, "has 'curl' after"),
        ("muster run --grace 1s", 78, "no command to run"),
        ("muster run --max-restart $N -- a", 78, "did you mean --max-restarts"),
        ("if true; then muster run --grace soon -- a; fi", 78, "--grace is 'soon'"),
        ("|\n  muster run -- a\n  --epochs 3", 0, "a line that begins with '--epochs'"),
        ("muster run -- a; python b.py", 0, "outside Muster"),
        ("uv run torchrun a.py\ndistribution: {type: pytorch, process_count_per_instance: 4}", 78, "torchrun inside"),
        ("pip install muster-run && muster run -- a --grace soon; ls", 0, None),
        ("muster run --procs-per-node $GPUS --nodes $(cat n) --node-rank 1 python a.py --grace soon", 0, None),
        ("muster run -- sh -c 'a && b' && muster run -- c", 0, None),
        ("muster train --data d --hidden [128, 64] --timestamps True", 0, None),
    ],
)
def test_musters_place_in_a_command(command, status, pattern):
    assert_problems(check(AZURE + f"command: {command}"), status, *([(3, pattern)] if pattern else []))


def test_azure_reads_yaml_1_1_and_has_its_folders_ready():
    sent = {"no": "False", "On": "True", "010": "8", "1_000": "1000", "0x10": "16", "1:30": "90", "+5": "5"}
    sent |= {".5": "0.5", "1.0e5": "1.0e5", "1.0e+5": "100000.0", "1e-5": "1e-5", "'no'": "no"}
    inputs = "".join(f"  x{index}: {written}\n" for index, written in enumerate(sent))
    words = " ".join(f"${{{{inputs.x{index}}}}}" for index in range(len(sent)))
    Path("job.yaml").write_text(AZURE + f"command: echo {words} | tee outputs/a logs/a\ninputs:\n{inputs}")
    succeeded(muster("emulate", "--job", "job.yaml"))
    assert Path("outputs/a").read_text().split() == list(sent.values())


def test_a_job_that_only_the_platform_refuses_is_rehearsed_with_a_warning():
    Path("job.yaml").write_text(AZURE + "command: echo ran\ntags: {a: 1}")
    done = muster("emulate", "--job", "job.yaml")
    assert "ran" in succeeded(done)
    assert "the platform would refuse this job" in done.stderr


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("type:\u00a0command\ncommand: a\n", 1, "no-break space"),
        ("type: command\ncommand:\u00a0a\n\ncode: b\n", 2, "no-break space"),
        ("type\uff1a command\ncommand: a\n", 1, "full-width colon"),
        ("type: command\ncommand:a\ncode: b\n", 2, "a blank must follow"),
        ("type: command\ncommand: echo a: b\n", 2, "put the value in quotes"),
        ("type: command\n  command: a\n", 2, "indented further"),
        ("type: command\ncommand: 'a\ncode: b\n", 2, "never closed"),
        ("type: command\ntags: [a, b\ncode: c\n", 2, "a bracket is opened"),
        ('// from the console\n{\n  "type": "command"\n}\n', 1, "comment"),
        ('{\n  "type": "command",\n  /* why */\n  "code": "gs://a": 1\n}\n', 3, "comment"),
    ],
    ids=range(10),
)
def test_a_syntax_error_names_its_own_line_and_cause(text, line, cause):
    done = check(text)
    assert done.returncode == 78
    assert f"job.yaml:{line}: " in done.stderr and cause in done.stderr
