"""Presses Tab in real shells."""

import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, DEADLINE, environment, muster, succeeded

SHELLS = {
    "bash": ("bash --norc -i", "source <(muster completion bash)"),
    "zsh": ("zsh -f -i", "autoload -U compinit; compinit -u -D; source <(muster completion zsh)"),
}


class Terminal:
    def __init__(self, shell):
        command, setup = SHELLS[shell]
        self.descriptor, theirs = pty.openpty()
        env = environment({"PATH": f"{BUILD}/bin:/usr/bin:/bin", "TERM": "dumb", "PS1": "prompt> ", "HISTFILE": ""})
        words = ["setsid", "--ctty", *command.split()]
        self.process = subprocess.Popen(words, env=env, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self.read_until("prompt> ")
        os.write(self.descriptor, f"{setup}; muster() {{ echo words: $* :end; }}; echo set$((1 + 1))\n".encode())
        self.read_until(r"set2[\s\S]*prompt> ")

    def read_until(self, pattern):
        text = ""
        while not (match := re.search(pattern, text)):
            assert select.select([self.descriptor], [], [], DEADLINE)[0], text
            text += os.read(self.descriptor, 65536).decode()
        return match

    def complete(self, line):
        """The words that `muster` gets after a Tab at the end of the line."""
        os.write(self.descriptor, f"muster {line}\t\n".encode())
        return self.read_until(r"words: (.*?)/? :end[\s\S]*prompt> ")[1]


@pytest.fixture(params=SHELLS)
def terminal(request):
    opened = Terminal(request.param)
    yield opened
    opened.process.kill()
    opened.process.wait(DEADLINE)
    os.close(opened.descriptor)


def test_commands_options_values_and_files(terminal):
    Path("sales-folder").mkdir()
    Path("sales.csv").touch()
    completions = {
        "emu": "emulate",
        "run --min-n": "run --min-nodes",
        "run --standby --framework xg": "run --standby --framework xgboost",
        "run --framework=xg": "run --framework=xgboost",
        "emulate --platform sage": "emulate --platform sagemaker",
        "train --data sales.": "train --data sales.csv",
        "train --output sal": "train --output sales-folder",
        "train --epochs sales.": "train --epochs sales.",
        "check sales.": "check sales.csv",
        "completion z": "completion zsh",
        "run -- sha256s": "run -- sha256sum",
        "run --standby -- cat sales.": "run --standby -- cat sales.csv",
        "run -- true --min-n": "run -- true --min-n",
    }
    assert {line: terminal.complete(line).rstrip("=") for line in completions} == completions


@pytest.mark.parametrize("shell", SHELLS)
def test_every_option_in_the_help_is_offered(shell):
    script = succeeded(muster("completion", shell))
    commands = re.findall(r"^  +(\w+)  ", succeeded(muster("--help")), re.MULTILINE)
    helps = "".join(succeeded(muster(command, "--help")) for command in commands)
    options = set(re.findall(r"^  (--[a-z-]+)", helps, re.MULTILINE))
    assert len(options) > 50
    assert options <= set(re.findall(r"--[a-z-]+", script))


def test_another_shell_is_refused():
    done = muster("completion", "fish")
    assert (done.returncode, "`muster completion zsh`" in done.stderr) == (2, True)
