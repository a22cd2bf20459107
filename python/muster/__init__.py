"""Muster from Python: check and rehearse a job before it is submitted, run one, and report from inside one.

This is a thin client of the `muster` program. docs/python.md is its manual.
"""

# Each part is imported when it is first used, since `subprocess`, `json` and even `typing` take milliseconds.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from muster._arguments import pack_args
    from muster._handle import Job
    from muster._job_records import Culprit, Event, Outcome, Status, WorkerStatus
    from muster._jobs import Finding, Result, check, emulate
    from muster._metrics import log_metrics
    from muster._program import Error
    from muster._topology import Topology, topology

__all__ = [
    "Culprit",
    "Error",
    "Event",
    "Finding",
    "Job",
    "Outcome",
    "Result",
    "Status",
    "Topology",
    "WorkerStatus",
    "check",
    "emulate",
    "log_metrics",
    "pack_args",
    "topology",
]

_MODULES = {
    "Culprit": "_job_records",
    "Error": "_program",
    "Event": "_job_records",
    "Finding": "_jobs",
    "Job": "_handle",
    "Outcome": "_job_records",
    "Result": "_jobs",
    "Status": "_job_records",
    "Topology": "_topology",
    "WorkerStatus": "_job_records",
    "check": "_jobs",
    "emulate": "_jobs",
    "log_metrics": "_metrics",
    "pack_args": "_arguments",
    "topology": "_topology",
}

# Type checkers must not see this, or they would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'muster' has no attribute {name!r}")
        import importlib

        return getattr(importlib.import_module(f"muster.{_MODULES[name]}"), name)


def __dir__() -> "list[str]":
    return list(__all__)
