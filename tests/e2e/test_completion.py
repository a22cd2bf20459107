"""Presses Tab in real shells."""

import re
from pathlib import Path

import pytest
from harness import BUILD, muster, succeeded
from terminal import Terminal

SHELLS = {
    "bash": ("bash --norc -i", "source <(muster completion bash)"),
    "zsh": ("zsh -f -i", "autoload -U compinit; compinit -u -D; source <(muster completion zsh)"),
}


class Shell(Terminal):
    def __init__(self, name):
        command, setup = SHELLS[name]
        env = {"PATH": f"{BUILD}/bin:/usr/bin:/bin", "TERM": "dumb", "PS1": "prompt> ", "HISTFILE": ""}
        super().__init__(command.split(), env)
        self.wait_for("prompt> ")
        self.type(f"{setup}; muster() {{ echo words: $* :end; }}; echo set$((1 + 1))\n").wait_for(
            r"set2[\s\S]*prompt> "
        )

    def complete(self, line):
        """The words that `muster` gets after a Tab at the end of the line."""
        words = r"words: (.*?)/? :end[\s\S]*prompt> "
        self.screen = ""
        self.type(f"muster {line}\t\n").wait_for(words)
        return re.search(words, self.screen)[1]


@pytest.fixture(params=SHELLS)
def terminal(request):
    return Shell(request.param)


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
