"""A signal reaches the program behind its wrappers, and leaves it the helpers that it needs in order to save."""

import gzip
import signal
import sys
from pathlib import Path

import pytest
from harness import MUSTER, Process, live_processes
from launching import WRAPPERS, script

# It saves through a forked helper and through another program, and then outlasts the second that leftovers get.
PROGRAM = """
import multiprocessing, signal, subprocess, sys, time
pool = multiprocessing.get_context("fork").Pool(1)
pool_pid = pool.apply(__import__("os").getpid)
uploader = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
asked = []
signal.signal(signal.Signals[sys.argv[1]], lambda *_: asked.append(True))
print("ready")
while not asked:
    time.sleep(0.01)
time.sleep(1.5)
assert pool.apply(__import__("os").getpid) == pool_pid
uploader.communicate(f"saved after {len(asked)} signal\\n".encode())
"""
FORWARD_TERM = "trap 'sleep 0.2; kill -TERM $!; wait' TERM"
MORE_WRAPPERS = {
    **WRAPPERS,
    "exit trap": lambda line: script(f"trap 'echo bye' EXIT\n{line}\ntrue"),
    "forwarding trap": lambda line: script(f"{FORWARD_TERM}\ntrap '' USR1\n{line} &\nwait"),
    "filter in a subshell": lambda line: script(f"{line} | while read -r text; do echo $text; done"),
    "timeout in a script": lambda line: script(f"timeout 10m {line}\ntrue"),
    "script behind timeout": lambda line: ["timeout", "10m", *script(f"{line}\ntrue")],
}


def signalled(command, number):
    job = Process([MUSTER, "run", "--", *command]).wait_for("ready")
    job.signal(number)
    return job.wait(), job.output


@pytest.mark.parametrize("wrapper", MORE_WRAPPERS)
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 143), ("SIGUSR1", 0)])
def test_the_program_saves(wrapper, name, status):
    Path("program.py").write_text(PROGRAM)
    ended, output = signalled(MORE_WRAPPERS[wrapper](f"{sys.executable} program.py {name}"), signal.Signals[name])
    assert (ended, "saved after 1 signal" in output) == (status, True), output
    assert live_processes() == []


@pytest.mark.parametrize(
    "command",
    [
        lambda line: script(f"{line}\ntouch finished"),
        lambda line: [sys.executable, "-c", f"import os; os.system({line!r}); open('finished', 'w')"],
    ],
    ids=["shell", "Python"],
)
def test_a_script_does_not_go_on_after_the_program(command):
    Path("program.py").write_text(PROGRAM)
    _, output = signalled(command(f"{sys.executable} program.py SIGTERM"), signal.SIGTERM)
    assert ("saved" in output, Path("finished").exists()) == (True, False)


def test_a_wrapper_that_passes_output_on_is_spared():
    Path("program.py").write_text(PROGRAM)
    relay = f"import os\nfor line in os.popen('{sys.executable} program.py SIGTERM'): print(line, end='')"
    assert signalled([sys.executable, "-c", relay], signal.SIGTERM)[1].startswith("ready\nsaved")


@pytest.mark.parametrize(
    "text", ["{} | gzip > log.gz", "exec > >(gzip > log.gz); {}", "{} | tee >(gzip > log.gz) > /dev/null"]
)
def test_a_filter_with_a_handler_of_its_own_is_spared(text):
    Path("program.py").write_text(PROGRAM.replace('print("ready")', 'print("ready", file=sys.stderr)'))
    signalled(script(text.format(f"{sys.executable} program.py SIGTERM")), signal.SIGTERM)
    assert gzip.decompress(Path("log.gz").read_bytes()) == b"saved after 1 signal\n"


def test_a_trap_on_exit_runs_when_the_program_has_saved():
    Path("program.py").write_text(PROGRAM)
    _, output = signalled(script(f"trap 'echo upload' EXIT\n{sys.executable} program.py SIGTERM\ntrue"), signal.SIGTERM)
    assert output.startswith("ready\nsaved after 1 signal\nupload\n")


@pytest.mark.parametrize("handler", ["lambda *_: None", "signal.SIG_DFL"])
def test_a_trap_that_stops_the_program_in_its_own_way_runs_at_once(handler):
    Path("program.py").write_text(f"import signal; signal.signal(signal.SIGTERM, {handler})" + PROGRAM)
    command = script(f"trap 'kill -USR1 $!; wait' TERM\n{sys.executable} program.py SIGUSR1 &\nwait")
    assert "saved after 1 signal" in signalled(command, signal.SIGTERM)[1]


@pytest.mark.parametrize("kill", ["kill $!", "jobs -p | xargs kill"])
def test_a_trap_whose_kill_is_the_last_of_its_script_sends_no_second_signal(kill):
    Path("program.py").write_text(PROGRAM)
    line = f"trap 'sleep 0.2; eval $0; wait' TERM; {sys.executable} program.py SIGTERM & wait"
    assert "saved after 1 signal" in signalled(["bash", "-c", line, kill], signal.SIGTERM)[1]


def test_an_upload_in_a_subshell_goes_on_while_the_program_saves():
    Path("program.py").write_text(PROGRAM.replace("time.sleep(1.5)", "open('saving', 'w'); open('uploaded').read()"))
    upload = "(until [ -e saving ]; do sleep 0.01; done; echo all > uploaded) &"
    command = script(f"mkfifo uploaded\n{upload}\n{sys.executable} program.py SIGTERM\ntrue")
    assert "saved after 1 signal" in signalled(command, signal.SIGTERM)[1]


SPAWNS = """
import multiprocessing, signal, sys
def work():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("saved")))
    print("ready")
    while True:
        signal.pause()
if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: None)
    multiprocessing.get_context("spawn").Process(target=work).start()
"""


def test_a_spawned_worker_with_a_handler_saves_though_its_parent_has_one_too():
    Path("spawns.py").write_text(SPAWNS)
    assert "saved" in signalled([sys.executable, "spawns.py"], signal.SIGTERM)[1]


@pytest.mark.parametrize("other_trap", ["", "trap true EXIT"])
def test_a_shells_own_trap_gets_the_signal_and_its_child_does_not(other_trap):
    command = script(
        f"{other_trap}\ntrap 'kill -0 $! && echo requeue; kill $!; exit 0' USR1\nsleep 600 &\necho ready\nwait"
    )
    assert signalled(command, signal.SIGUSR1) == (0, "ready\nrequeue\n")
