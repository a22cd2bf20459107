"""The manifests of examples/kubernetes on a real Kubernetes, with Muster from its wheel as PID 1."""

import contextlib
import copy
import hashlib
import io
import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from harness import CACHE, ROOT, TORCH_PYTHON, run, succeeded, wait_until
from sandboxes import sandbox

EXAMPLES = ROOT / "examples/kubernetes"
RESUMABLE = Path(__file__).with_name("programs") / "resumable.py"
IMAGE = "localhost/trainer:1"


def pack_image(root, tag, command):
    """Returns an archive as `docker save` writes one."""
    layer, archive = root.with_suffix(".layer"), root.with_suffix(".tar")
    succeeded(run(["tar", "--create", "--file", layer, "--directory", root, "."]))
    with layer.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    config = {
        "os": "linux",
        "architecture": succeeded(run(["dpkg", "--print-architecture"])).strip(),
        "config": {"Cmd": command, "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]
    with tarfile.open(archive, "w") as tar:
        tar.add(layer, "layer.tar")
        for name, content in {"config.json": config, "manifest.json": manifest}.items():
            entry, data = tarfile.TarInfo(name), json.dumps(content).encode()
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return archive


@pytest.fixture(scope="module")
def kubernetes(tmp_path_factory):
    pause, trainer = (tmp_path_factory.mktemp("image") / "root" for _ in range(2))
    pause.mkdir()
    shutil.copy("/usr/bin/catatonit", pause)
    succeeded(run(["cp", "--archive", CACHE / "debian", trainer]))
    wheel = max(ROOT.glob("dist/muster_run-*.whl"), key=lambda path: path.stat().st_mtime)
    pip = [CACHE / "tools/bin/pip", "install", "--no-index", "--ignore-installed"]
    succeeded(run([*pip, "--prefix", trainer / "usr/local", wheel]))
    images = [pack_image(pause, "localhost/pause:1", ["/catatonit", "-P"]), pack_image(trainer, IMAGE, ["sh"])]
    with sandbox("kubernetes.sh", *images) as machine:
        yield machine


class Namespace:
    def __init__(self, machine, name):
        self.machine, self.name = machine, name
        machine.output("kubectl", "create", "namespace", name)
        wait_until(lambda: self.get("serviceaccounts"), "its service account")

    def kubectl(self, *words, **options):
        return self.machine.output("kubectl", "--namespace", self.name, *words, **options)

    def get(self, kind):
        return json.loads(self.kubectl("get", kind, "--output", "json"))["items"]

    def read(self, example):
        """kubectl makes JSON of its objects, even of a kind that the server does not know."""
        text = self.kubectl("annotate", "--local", "--output", "json", "--filename", EXAMPLES / example, "test=1")
        return json.loads("[" + text.replace("\n}\n{", "\n},\n{") + "]")

    def apply(self, service, jobs, args):
        """The image has no PyTorch, so the pods borrow this machine's, and they all work in the test's folder."""
        for job in jobs:
            pod = job["spec"]["template"]["spec"]
            container = pod["containers"][0]
            container |= {"image": IMAGE, "imagePullPolicy": "Never", "args": args, "workingDir": str(Path.cwd())}
            for number, folder in enumerate([Path.cwd(), CACHE / "torch", RESUMABLE.parent]):
                pod.setdefault("volumes", []).append({"name": f"host-{number}", "hostPath": {"path": str(folder)}})
                container.setdefault("volumeMounts", []).append({"name": f"host-{number}", "mountPath": str(folder)})
        objects = {"apiVersion": "v1", "kind": "List", "items": [service, *jobs]}
        self.kubectl("apply", "--filename", "-", input=json.dumps(objects))

    def pod(self, index):
        return next(pod for pod in self.get("pods") if pod["spec"]["hostname"].endswith(f"-{index}"))

    def delete_pod(self, index):
        self.kubectl("delete", "pod", "--wait=false", self.pod(index)["metadata"]["name"])

    def logs(self):
        return "\n".join(self.kubectl("logs", pod["metadata"]["name"]) for pod in self.get("pods"))

    def end(self):
        """Complete or Failed, for each Job."""

        def ends():
            conditions = [job["status"].get("conditions", []) for job in self.get("jobs")]
            found = [one["type"] for many in conditions for one in many if one["type"] in ("Complete", "Failed")]
            return len(found) == len(conditions) and found

        return wait_until(ends, "the job's end")


@pytest.fixture
def cluster(kubernetes, tmp_path):
    namespace = Namespace(kubernetes, "test-" + hashlib.sha256(bytes(tmp_path)).hexdigest()[:8])
    yield namespace
    with contextlib.suppress(AssertionError):
        print(namespace.logs())
    namespace.kubectl("delete", "jobs", "--all")


def status_of(pod):
    return pod["status"]["containerStatuses"][0]


def with_pods(job, count):
    job["spec"] |= {"completions": count, "parallelism": count}
    command = job["spec"]["template"]["spec"]["containers"][0]["command"]
    command[command.index("--nodes") + 1] = str(count)
    return job


def as_train_job(job):
    """What Kubeflow Trainer and JobSet make of a TrainJob. Their controllers do not run here."""
    pod = job["spec"]["template"]["spec"]
    index = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
    variables = {"PET_NNODES": str(job["spec"]["completions"]), "PET_MASTER_ADDR": "heron-0.heron"}
    env = [{"name": name, "value": value} for name, value in variables.items()]
    pod["containers"][0] |= {
        "command": ["muster", "run", "--"],
        "env": [*env, {"name": "PET_NODE_RANK", "valueFrom": index}],
    }
    pod["restartPolicy"] = "OnFailure"
    del job["spec"]["podFailurePolicy"]
    return job


@pytest.mark.parametrize("kind", [lambda job: job, as_train_job], ids=["Job", "TrainJob"])
def test_a_job_outlives_a_workers_pod_and_then_the_leaders(cluster, kind):
    service, job = cluster.read("job.yaml")
    cluster.apply(service, [kind(with_pods(job, 3))], [TORCH_PYTHON, str(RESUMABLE)])
    for attempt, victim in enumerate([1, 0]):
        wait_until(Path(f"trained-{attempt}").exists, f"attempt {attempt}")
        cluster.delete_pod(victim)
        if attempt == 0:
            bystander = cluster.pod(2)["metadata"]["uid"]
    wait_until(Path("trained-2").exists, "attempt 2")
    Path("enough").touch()
    assert cluster.end() == ["Complete"]
    assert cluster.pod(2)["metadata"]["uid"] == bystander
    assert [status_of(pod)["restartCount"] for pod in cluster.get("pods")] == [0, 0, 0]
    assert cluster.get("jobs")[0]["status"].get("failed", 0) <= 2, "only the deleted pods count"
    steps = re.findall(r"\[rank 2\] attempt \d of 3 ranks resumes at (\d+)", cluster.logs())
    assert len(steps) == 3 and int(steps[0]) < int(steps[1]) < int(steps[2])


@pytest.mark.parametrize("victim", [0, 1], ids=["its own pod", "another pod"])
def test_a_save_of_45_seconds_is_whole(cluster, victim):
    service, job = cluster.read("job.yaml")
    cluster.apply(service, [job], [TORCH_PYTHON, str(RESUMABLE), "45"])
    wait_until(Path("trained-0").exists, "the first step")
    cluster.delete_pod(victim)
    wait_until(Path("saving").exists, "the signal")
    Path("enough").touch()
    assert (cluster.end(), Path("whole-0").exists()) == (["Complete"], True)


def test_the_report_is_in_the_status_of_a_pod_that_the_kubelet_kills(cluster):
    service, job = cluster.read("job.yaml")
    job["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 3
    job["spec"]["template"]["metadata"] = {"finalizers": ["muster.invalid/kept"]}
    cluster.apply(service, [job], ["sh", "-c", "trap '' TERM; touch up-$RANK; exec sleep 600"])
    wait_until(Path("up-1").exists, "the worker")
    name = cluster.pod(1)["metadata"]["name"]
    cluster.delete_pod(1)
    state = lambda: status_of(json.loads(cluster.kubectl("get", "pod", name, "--output", "json")))["state"]  # noqa: E731
    end = wait_until(lambda: state().get("terminated"), "the pod's end")
    assert (end["exitCode"], "trainer 1 on heron-1 received SIGTERM" in end["message"]) == (137, True)


def test_a_missing_module_fails_the_job_once(cluster):
    service, job = cluster.read("job.yaml")
    cluster.apply(service, [job], [TORCH_PYTHON, "-c", "open('runs', 'a').write('x'); import absent"])
    assert cluster.end() == ["Failed"]
    assert len(Path("runs").read_text()) <= 2, "once on each pod"
    ends = [status_of(pod)["state"]["terminated"] for pod in cluster.get("pods")]
    assert ends and all(end["exitCode"] == 42 and "No module named 'absent'" in end["message"] for end in ends)


def test_an_indexed_job_without_a_count_is_refused(cluster):
    service, job = cluster.read("job.yaml")
    job["spec"]["template"]["spec"]["containers"][0]["command"] = ["muster", "run", "--final-status", "42", "--"]
    cluster.apply(service, [job], ["touch", "trained"])
    assert (cluster.end(), Path("trained").exists()) == (["Failed"], False)
    assert "pass --nodes" in cluster.logs()


def test_the_jobs_of_a_job_set_make_one_world(cluster):
    """JobSet's controller does not run here, so this makes the Service and the Jobs that its source does."""
    [job_set] = cluster.read("jobset.yaml")
    [part] = job_set["spec"]["replicatedJobs"]
    jobs = []
    for index in range(part["replicas"]):
        job = {"apiVersion": "batch/v1", "kind": "Job", **copy.deepcopy(part["template"])}
        labels = {"jobset-name": "egret", "job-index": str(index), "replicatedjob-replicas": str(part["replicas"])}
        job["metadata"] = {"name": f"egret-{part['name']}-{index}"}
        job["spec"]["completionMode"] = "Indexed"
        job["spec"]["template"]["metadata"] = {"labels": {f"jobset.sigs.k8s.io/{key}": labels[key] for key in labels}}
        job["spec"]["template"]["spec"] |= {"subdomain": "egret", "restartPolicy": "OnFailure"}
        jobs.append(job)
    service, _ = cluster.read("job.yaml")
    service["metadata"]["name"] = "egret"
    service["spec"]["selector"] = {"jobset.sigs.k8s.io/jobset-name": "egret"}
    cluster.apply(service, jobs, ["sh", "-c", "echo $RANK/$WORLD_SIZE on $HOSTNAME by $(cat /proc/1/comm)"])
    assert cluster.end() == ["Complete"] * 2
    places = sorted(re.findall(r"(\d)/4 on egret-workers-(\d-\d) by muster", cluster.logs()))
    assert places == [("0", "0-0"), ("1", "0-1"), ("2", "1-0"), ("3", "1-1")]
