"""The objects of google-cloud-aiplatform, as job files. The SDK is imported only when one of its objects is given."""

from __future__ import annotations

import copy
import enum
from typing import Any, Mapping


def without_messages(value: Any) -> Any:
    """Worker pools may mix dicts with the SDK's messages and enumerations."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, Mapping):
        return {key: without_messages(member) for key, member in value.items()}
    if isinstance(value, (list, tuple)):
        return [without_messages(item) for item in value]
    if hasattr(type(value), "pb"):
        from google.protobuf.json_format import MessageToDict

        return MessageToDict(type(value).pb(value))
    return value


def as_text(value: object) -> object:
    return str(value) if isinstance(value, (int, float)) else value


def request_of_run(job: Any, run_arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Calls `run` on a copy of the job, whose last step keeps the request in place of sending it."""
    request: dict[str, Any] = {}
    stand_in = copy.copy(job)
    stand_in._run_job = lambda training_task_inputs, **_: request.update(training_task_inputs)
    if isinstance(run_arguments.get("args"), str):
        raise TypeError("args is a list of words, and not one text, which the SDK would send letter by letter")
    # The SDK takes numbers here, unlike in a worker pool.
    arguments = [as_text(argument) for argument in run_arguments.get("args") or []]
    stand_in.run(**{**run_arguments, "args": arguments, "sync": True})
    return without_messages(request)


def from_aiplatform(job: Any, run_arguments: Mapping[str, Any]) -> dict[str, Any]:
    from google.cloud import aiplatform

    if isinstance(job, (aiplatform.CustomContainerTrainingJob, aiplatform.CustomPythonPackageTrainingJob)):
        return request_of_run(job, run_arguments)
    if run_arguments:
        raise TypeError(f"a {type(job).__name__} takes no argument {next(iter(run_arguments))!r} here")
    if isinstance(job, (aiplatform.CustomJob, aiplatform.HyperparameterTuningJob)):
        return job.to_dict()
    if hasattr(type(job), "pb"):
        return without_messages(job)
    raise TypeError(
        "expected a CustomJob, a HyperparameterTuningJob, a CustomContainerTrainingJob or a "
        f"CustomPythonPackageTrainingJob, but got a {type(job).__name__}"
    )
