"""Real schedulers, each on a machine of its own that engines/sandbox.sh makes."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, CACHE, DEADLINE, Process, run, succeeded, wait_until

ENGINES = Path(__file__).parent / "clients/engines"
PATH = f"{BUILD}/bin:{CACHE}/kubernetes/bin:/usr/bin:/bin:/usr/sbin:/sbin"


class Sandbox:
    def __init__(self, folder):
        self.folder = folder
        self.env = {
            "PATH": PATH,
            "SLURM_CONF": str(folder / "slurm.conf"),
            "KUBECONFIG": str(folder / "kubeconfig"),
            "KUBECACHEDIR": str(folder / "cache"),
        }

    def inside(self, command):
        """The command line that runs a command there, in the current folder."""
        init = (self.folder / "pid").read_text().strip()
        return ["nsenter", "--all", "--target", init, f"--wdns={Path.cwd()}", *command]

    def run(self, *command, **options):
        return run(self.inside(command), self.env, **options)

    def output(self, *command, **options):
        return succeeded(self.run(*command, **options)).strip()

    def start(self, *command):
        return Process(self.inside(command), self.env)


@contextlib.contextmanager
def sandbox(engine, *arguments):
    if os.geteuid() != 0 or not Path("/sys/fs/cgroup/freezer/tasks").exists():
        pytest.skip("a real scheduler needs root and cgroup v1")
    with tempfile.TemporaryDirectory(prefix="sandbox-", dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        command = [ENGINES / "sandbox.sh", folder, ENGINES / engine, *arguments]
        with (folder / "output").open("w") as output:
            machine = subprocess.Popen(command, env={"PATH": PATH}, stdout=output, stderr=output)
        try:
            wait_until(lambda: (folder / "ready").exists() or machine.poll() is not None, engine)
            assert machine.poll() is None, (folder / "output").read_text()
            yield Sandbox(folder)
        finally:
            machine.terminate()
            machine.wait(DEADLINE)
