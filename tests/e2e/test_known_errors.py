"""The failure report's causes and cures."""

import json
import re
from pathlib import Path

import pytest
from harness import emulate, muster


def cause_in(done):
    found = re.search(r"\n  cause: (.*)\n  cure: .+\n$", done.stderr)
    return found[1] if found else done.stderr


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (
            "HorovodVersionMismatchError: Framework pytorch installed with version 1.13.1+cu116",
            "Horovod was built",
        ),
        ("ValueError: Unrecognized task_type: 'master', valid task types are", "calls its primary `master`"),
        ("UnknownError: Could not start gRPC server", "port in TF_CONFIG is in use"),
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", "GPU's memory is full"),
        ("RuntimeError: CUDA error: invalid device ordinal", "a GPU that its node does not have"),
        (
            "NCCL WARN Error while creating shared memory segment /dev/shm/nccl-a (size 9637888)",
            "/dev/shm is too small",
        ),
        ("Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 59000", "two ranks are on one GPU"),
        ("NCCL WARN Multiple Ranks are using the same GPU/Partition. Set NCCL_MULTI", "two ranks are on one GPU"),
        ("NCCL WARN Bootstrap : no socket interface found", "names no interface"),
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate more than 1EB memory.", "out of step"),
        ("RuntimeError: No HIP GPUs are available", "sees no GPU"),
        ("RuntimeError: Collective ops must be configured at program startup", "already run something"),
        ("ValueError: Attempt to convert a value (PerReplica:{0: <tf.Tensor>}) with an unsupported type", "Keras 3"),
        ("SafetensorError: Error while deserializing header: header too small", "cut short"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'checkpoint-40/trainer_state.json'", "cut short"),
    ],
)
def test_a_message_far_above_the_last_lines_is_explained_on_every_node(message, cause):
    done = emulate("azureml", "run", "sh", "-c", '[ $RANK = 0 ] || { echo "$0"; seq 50; exit 1; }', message)
    assert len(re.findall(f"  cause: .*{cause}", done.stderr)) == 2
    assert cause in json.loads(Path("logs/muster-failure-trainer-0.json").read_text())["cause"]


def test_a_missing_module_is_not_tried_again():
    done = muster("run", "--max-restarts", 3, "python3", "-c", "print('try'); import absent")
    assert (cause_in(done), done.stdout) == ("a Python module is missing", "try\n")


@pytest.mark.parametrize("shell", [[], ["bash", "-c"], ["sh", "-c"]])
def test_another_architectures_program(shell):
    program = bytearray(Path("/bin/true").read_bytes())
    program[18:20] = b"\x2b\0"  # e_machine: SPARC V9
    Path("program").write_bytes(program)
    Path("program").chmod(0o755)
    assert "another processor" in cause_in(muster("run", *shell, "./program"))


@pytest.mark.parametrize(
    ("first_line", "shell"),
    [
        ("#!/bin/sh", []),
        ("#!/usr/bin/env bash", []),
        ("set -euo pipefail; exit", ["bash"]),
        ("set -e", ["sh"]),
        ("", ["bash"]),
    ],
)
def test_windows_line_ends(first_line, shell):
    Path("script").write_bytes(f"{first_line}\r\n\r\n".encode())
    Path("script").chmod(0o755)
    assert "Windows line ends" in cause_in(muster("run", *shell, "./script"))


def test_an_unknown_error_gets_no_guess():
    assert "cause:" not in muster("run", "python3", "-c", "1 / 0").stderr


def raises(error):
    return f'Traceback (most recent call last):\n  File "/app/run.py", line 9, in <module>\n    main()\n{error}\n'


def fails_with(text, status=1):
    end = f"kill -{-status} $$" if status < 0 else f"exit {status}"
    return muster("run", "--log-dir", "logs", "--", "sh", "-c", f'printf %s "$0"; {end}', text)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution", "hardware has failed"),
        ("torch.AcceleratorError: CUDA error: an illegal memory access was encountered", "bad address"),
        ("RuntimeError: CUDA error: device-side assert triggered", "out of range"),
        ("RuntimeError: CUDA error: unspecified launch failure", "kernel has crashed"),
        ("RuntimeError: CUDA error: the launch timed out and was terminated", "ran for too long"),
        ("RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain.", "driver is older"),
        ("RuntimeError: Error 804: forward compatibility was attempted on non supported HW", "libcuda.so"),
        ("RuntimeError: Error 802: system not yet initialized", "fabric manager"),
        ("RuntimeError: No CUDA GPUs are available", "sees no GPU"),
        ("RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable", "exclusive mode"),
        ("RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", "memory is full"),
        (
            "DistBackendError: NCCL error in: a.cpp:1\nncclSystemError: a call failed.\nLast error:",
            "only in its own log",
        ),
        (
            "DistBackendError: NCCL error\nncclSystemError: a\nLast error:\nCall to ibv_create_cq failed with error",
            "pin memory",
        ),
        ("DistBackendError: NCCL error\nLast error:\nCall to ibv_modify_qp failed with 110", "link is down"),
        ("DistBackendError: NCCL error\nLast error:\nFailed to bind NVLink SHARP (NVLS) Multicast memory", "multicast"),
        ("DistBackendError: NCCL error\nLast error:\nMismatched NCCL version detected : rank 1", "different versions"),
        (
            "DistBackendError: NCCL error\nLast error:\nMessage truncated : received 8 bytes instead of 4",
            "different collectives",
        ),
        ("DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined.", "not all ranks came"),
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed. ", "lack of memory"),
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error. ", "/dev/shm"),
        ("RuntimeError: DataLoader worker (pid(s) 7) exited unexpectedly", "process has died"),
        ("RuntimeError: [enforce fail at inline_container.cc:659] . unexpected pos 704 vs 598", "could not be written"),
        ("SafetensorError: Error while deserializing header: MetadataIncompleteBuffer", "cut short"),
        ("RuntimeError: Parent directory /gcs/run/checkpoints does not exist.", "does not make folders"),
        ("_pickle.UnpicklingError: Weights only load failed. This file can still be loaded", "more than tensors"),
        ("RuntimeError: Expected to have finished reduction in the prior iteration before", "got no gradient"),
        ("RuntimeError: Expected to mark a variable ready only once. This error is caused", "gradient twice"),
        ("RuntimeError: DDP expects same model across all ranks, but Rank 1 has 2 params", "different models"),
        ("ValueError: Default process group has not been initialized, please make sure", "before init_process_group"),
        ("RuntimeError: Cannot re-initialize CUDA in forked subprocess. To use CUDA with", "forked process"),
        ("AssertionError: Torch not compiled with CUDA enabled", "CPU only"),
        ("OSError: [Errno 122] Disk quota exceeded", "disk is full"),
        ("RuntimeError: received 0 items of ancdata", "open files"),
        ("RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate", "node's memory"),
        ("OSError: [Errno 30] Read-only file system: '/data/out'", "read-only"),
        ("OSError: [Errno 107] Transport endpoint is not connected: '/gcs/b'", "gone away"),
        ("OSError: [Errno 98] Address already in use", "port"),
        ("ImportError: a.so: undefined symbol: _ZN3c105ErrorC2E", "another version"),
        ("ImportError: libGL.so.1: cannot open shared object file: No such file or directory", "library is missing"),
        ("ImportError: libc.so.6: version `GLIBC_2.38' not found", "newer system"),
    ],
)
def test_an_exception_is_explained(error, cause):
    assert cause in re.search("cause: (.*)", fails_with(raises(error)).stderr)[1]


NATIVE_FRAMES = "".join(f"frame #{number}: <unknown function> + 0x1f (0x7f in libtorch.so)\n" for number in range(40))


@pytest.mark.parametrize(
    ("text", "status", "error"),
    [
        (
            f"terminate called after throwing an instance of 'c10::Error'\n  what():  it broke\n{NATIVE_FRAMES}",
            -6,
            "it broke",
        ),
        (
            "F0000 00:00:1.5 7 client.h:8] it broke\n*** Check failure stack trace: ***\n" + "    @ 0x7f f()\n" * 30,
            -6,
            "it broke",
        ),
        (raises("ValueError: it broke") + "tracker: syncing\n" * 30, 1, "it broke"),
        (
            raises("ValueError: it broke") + "Exception ignored in: <function f>\n" + raises("OSError: late") * 1,
            1,
            "it broke",
        ),
        (
            raises("ValueError: it broke") + raises("subprocess.CalledProcessError: Command 'python' failed") * 4,
            1,
            "it broke",
        ),
    ],
)
def test_the_error_line_is_shown_wherever_it_is(text, status, error):
    fails_with(text, status)
    assert error in "\n".join(json.loads(Path("logs/muster-failure-trainer-0.json").read_text())["last_lines"])


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("UserWarning: no fast path: No module named 'apex'\n" + raises("KeyError: 'label'"), 1),
        ("could not load it: No module named 'apex'\nthe config has no model\n", 1),
        (raises("ModuleNotFoundError: No module named 'apex'") + "going on without\nthe loss diverged\n", 1),
        (raises("ModuleNotFoundError: No module named 'apex'") + "run.py: error: no such model\n", 2),
        (raises("RuntimeError: CUDA out of memory.") + "trying a smaller batch\n" + raises("KeyError: 'label'"), 1),
        (raises("RuntimeError: CUDA out of memory.") + "trying a smaller batch\n", 3),
        (raises("RuntimeError: CUDA out of memory."), -9),
        ("W0000 00:00:1.5 7 dso_loader.cc:64] libcudart.so: cannot open shared object file\n", 1),
    ],
)
def test_an_error_that_the_program_got_past_is_no_cause(text, status):
    assert "cause:" not in fails_with(text, status).stderr


def test_a_crash_gets_its_python_line():
    done = muster("run", "python3", "-c", "import ctypes\nctypes.string_at(0)")
    assert "was killed by SIGSEGV at <string>:2 in <module>" in done.stderr


def test_no_line_of_a_long_secret_is_in_the_report():
    done = muster("run", "sh", "-c", 'echo "$MY_KEY"; exit 1', env={"MY_KEY": "first-half\nsecond-half"})
    assert done.stderr.endswith("  | <redacted>\n  | <redacted>\n")
