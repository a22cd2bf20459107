"""Starts the real `muster`, and waits for what it prints."""

import contextlib
import itertools
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("MUSTER_BUILD", "build")
MUSTER = str(BUILD / "bin" / "muster")
CACHE = Path(os.environ.get("MUSTER_CACHE", Path.home() / ".cache" / "muster"))
TORCH_PYTHON = str(CACHE / "torch" / "bin" / "python")
MPI_WORLD = str(BUILD / "tests" / "mpi_world")
STAND_IN = Path(os.environ.get("MUSTER_STAND_IN", BUILD / "tests/stand_in/cuda.so"))
HAS_GPU = any(Path("/dev").glob("nvidia[0-9]*"))
JOBS = ROOT / "tests" / "data" / "jobs"
FASHION_MNIST = "/usr/share/datasets/fashion-mnist"
PLATFORMS = ["vertex", "aiplatform", "azureml", "sagemaker", "slurm", "kubeflow", "local"]
PLATFORMS += ["kubernetes", "awsbatch", "skypilot"]
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo"]
DEADLINE = int(os.environ.get("MUSTER_TEST_DEADLINE", "180"))

# A worker that says so when it runs, and then waits to be stopped.
IDLE = ["sh", "-c", "echo up $MUSTER_ATTEMPT; exec sleep 600"]

# One that prints its arguments and variables, for results().
SHOW = ["python3", "-c", 'import json, os, sys; print("RESULT", json.dumps({**os.environ, "args": sys.argv[1:]}))']
# The start of a command line that runs the rest in a network with loopback alone.
OFFLINE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up; exec "$@"', "sh"]

started = []
# Each command of the running test, with a function that gives what it has printed so far.
transcripts = []
# The kernel gives out none of these by itself, so one that is free stays free until the test uses it.
ports = itertools.cycle(range(20000, 29000))


def environment(extra=None):
    """A container's bare environment. TMPDIR is each test's own, and so marks the test's processes."""
    names = ("TMPDIR", "HOME", "ASAN_OPTIONS", "LSAN_OPTIONS", "TSAN_OPTIONS")
    kept = {name: os.environ[name] for name in names if name in os.environ}
    return {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", **kept, **(extra or {})}


def cached_setting(name):
    """Of the build, or "" if it has none."""
    found = re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    return found[1] if found else ""


def build_flags():
    """A library with sanitizers links only to programs that have them too."""
    return cached_setting("CMAKE_CXX_FLAGS_RELEASE")


def has_sanitizers():
    return "-fsanitize" in build_flags()


def run(command, env=None, **options):
    options = {"capture_output": True, "text": True, "timeout": DEADLINE, **options}
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, env=environment(env), **options)
    except subprocess.TimeoutExpired as late:
        keep_transcript(words, late)
        raise
    keep_transcript(words, done)
    return done


def keep_transcript(words, result):
    ending = f"status {result.returncode}" if hasattr(result, "returncode") else "timed out"
    transcripts.append(
        (words, lambda: f"{ending}\nstdout:\n{ends_of(result.stdout)}\nstderr:\n{ends_of(result.stderr)}")
    )


def ends_of(output, most=8000):
    text = output.decode(errors="replace") if isinstance(output, bytes) else output or ""
    return text if len(text) <= 2 * most else f"{text[:most]}\n[...]\n{text[-most:]}"


def transcript_sections(most=12):
    """Titles and texts for the report of a failed test."""
    return [(shlex.join(words)[-200:], text()) for words, text in transcripts[-most:]]


def muster(*words, env=None, **options):
    return run([MUSTER, *words], env, **options)


def emulation(platform, *command, nodes=2):
    """The words of `muster emulate`. `platform` may be followed by further options."""
    return [MUSTER, "emulate", "--nodes", str(nodes), "--platform", *platform.split(), "--", "muster", *command]


def emulate(platform, *command, nodes=2, env=None, **options):
    return run(emulation(platform, *command, nodes=nodes), env, **options)


def succeeded(done):
    assert done.returncode == 0, f"status {done.returncode}\n{done.stdout[-3000:]}\n{done.stderr[-6000:]}"
    return done.stdout


def inspect(env, *words):
    return json.loads(succeeded(muster("inspect", "--json", *words, env=env)))


def results(output):
    return [json.loads(text) for text in re.findall(r"RESULT (\{.*\})$", output, re.MULTILINE)]


def sagemaker(resources=None, hyperparameters=None, channels=None):
    """Writes what SageMaker puts in /opt/ml into ./ml, and returns the variables of that job."""
    for folder in ("input/config", "input/data", "output"):
        Path("ml", folder).mkdir(parents=True)
    files = {
        "resourceconfig": resources or {"hosts": ["algo-1"], "current_host": "algo-1"},
        "hyperparameters": hyperparameters or {},
        "inputdataconfig": channels or {},
    }
    for name, content in files.items():
        Path(f"ml/input/config/{name}.json").write_text(json.dumps(content))
    return {"SAGEMAKER_BASE_DIR": str(Path("ml").resolve()), "TRAINING_JOB_NAME": "job"}


def with_cgroup(files):
    """The start of a command line that runs the rest with these files in place of its cgroup's."""
    writes = "".join(f"echo '{text}' > /sys/fs/cgroup/{name}; " for name, text in files.items())
    return ["unshare", "-rm", "sh", "-ec", f'mount -t tmpfs none /sys/fs/cgroup; {writes}exec "$@"', "sh"]


@contextlib.contextmanager
def slow_epochs():
    """Gives variables with which a trainer is slow until the block ends, so that it cannot outrun a signal."""
    brake = Path(os.environ["TMPDIR"], "brake")
    brake.touch()
    yield {"LD_PRELOAD": str(BUILD / "tests/libslow_epochs.so")}
    brake.unlink()


def free_port():
    for port in itertools.islice(ports, 1000):
        with socket.socket() as listener, contextlib.suppress(OSError):
            listener.bind(("127.0.0.1", port))
            return port
    raise OSError("no port is free")


def wait_until(condition, what):
    deadline = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.005)
    return value


def live_processes():
    """The processes that this test started, however they have detached themselves."""
    mark = f"TMPDIR={os.environ['TMPDIR']}\0".encode()
    found = []
    for entry in Path("/proc").glob("[0-9]*/environ"):
        try:
            if mark in entry.read_bytes():
                found.append(int(entry.parent.name))
        except OSError:
            continue
    return found


def family(pid):
    pids = [pid]
    for parent in pids:
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
                pids += map(int, children.read_text().split())
    return pids


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def kill_live_processes():
    """One may fork between being found and being killed, so the search goes on until it finds none."""

    def none_was_left():
        pids = live_processes()
        signal_all(pids, signal.SIGKILL)
        return not pids

    wait_until(none_was_left, "the test's processes to end")


class Process:
    """A running command, with stdout and stderr merged."""

    def __init__(self, command, env=None, **options):
        self.popen = subprocess.Popen(
            [str(word) for word in command],
            env=environment(env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            **options,
        )
        self.pid = self.popen.pid
        self.output = ""
        self._closed = False
        self._changed = threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()
        started.append(self.popen)
        transcripts.append((self.popen.args, lambda: f"status {self.popen.poll()}\n{ends_of(self.output)}"))

    def _read(self):
        with self.popen.stdout as pipe:
            for line in pipe:
                with self._changed:
                    self.output += line.decode(errors="replace")
                    self._changed.notify_all()
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def wait_for(self, pattern, count=1):
        with self._changed:
            self._changed.wait_for(lambda: self._closed or len(re.findall(pattern, self.output)) >= count, DEADLINE)
        assert len(re.findall(pattern, self.output)) >= count, f"no {pattern!r} in:\n{self.output}"
        return self

    def wait(self):
        """Its status, once it has exited and nothing holds its output open."""
        with self._changed:
            assert self._changed.wait_for(lambda: self._closed, DEADLINE), f"still running:\n{self.output}"
        return self.popen.wait(DEADLINE)

    def signal(self, number):
        self.popen.send_signal(number)

    def freeze(self):
        """Returns the processes that it has stopped."""
        pids = family(self.pid)
        signal_all(pids, signal.SIGSTOP)
        return pids

    def report(self):
        return self.output[self.output.rindex("muster: error: ") :]


class Cluster:
    """Replicas started one by one: by --nodes, or with `vertex` in that platform's environment.

    They meet on loopback, unless each is given one of network.py's `hosts`.
    """

    def __init__(self, nodes, *words, vertex=False, env=None, hosts=None):
        self.hosts = hosts
        self.nodes, self.words, self.vertex, self.env = nodes, words, vertex, env or {}
        self.port = free_port()

    def start(self, index, env=None, **options):
        leader = f"{self.hosts[0].address if self.hosts else '127.0.0.1'}:{self.port}"
        enter = self.hosts[index].enter if self.hosts else []
        if self.vertex:
            pools = {"workerpool0": [leader], "workerpool1": ["127.0.0.1:1"] * (self.nodes - 1)}
            task = {"type": f"workerpool{min(index, 1)}", "index": max(index - 1, 0)}
            place = {"CLUSTER_SPEC": json.dumps({"cluster": pools, "task": task})}
        else:
            place = {
                "MUSTER_OPT_NODES": str(self.nodes),
                "MUSTER_OPT_NODE_RANK": str(index),
                "MUSTER_OPT_LEADER": leader,
            }
        return Process([*enter, MUSTER, *self.words], {**place, **self.env, **(env or {})}, **options)

    def start_all(self):
        return [self.start(index) for index in range(self.nodes)]

    def connect(self):
        def attempt():
            try:
                return socket.create_connection(("127.0.0.1", self.port), timeout=DEADLINE)
            except ConnectionRefusedError:
                return None

        return wait_until(attempt, "the leader's port")


def statuses(replicas):
    return [replica.wait() for replica in replicas]
