"""Turns whatever is given as a job into what the `muster` program reads."""

from __future__ import annotations

import json
import os
from typing import Any, Mapping, NamedTuple

from muster._arguments import as_plain_data
from muster._azure_sdk import from_azure_ai_ml, from_azureml_core
from muster._google_sdk import from_aiplatform, without_messages

STANDARD_INPUT = "-"


class JobText(NamedTuple):
    """A file's path, or else JSON for standard input, whose relative paths start at the working folder."""

    file: str
    text: str
    mistakes: list[tuple[str, str]]


def is_from(job: object, package: str) -> bool:
    return any(kind.__module__.startswith(package) for kind in type(job).__mro__)


def job_text(job: Any, run_arguments: Mapping[str, Any]) -> JobText:
    mistakes: list[tuple[str, str]] = []
    if is_from(job, "google.cloud.aiplatform"):
        content = from_aiplatform(job, run_arguments)
    elif run_arguments:
        raise TypeError(f"unexpected argument {next(iter(run_arguments))!r}; only a training job of Vertex AI has more")
    elif isinstance(job, (str, os.PathLike)):
        path = os.fspath(job)
        return JobText(f"./{path}" if path.startswith("-") else path, "", [])
    # These come before Mapping, since an object of azure-ai-ml may be a dict as well.
    elif is_from(job, "azure.ai.ml."):
        content = from_azure_ai_ml(job, mistakes)
    elif is_from(job, "azureml."):
        content = from_azureml_core(job, mistakes)
    elif isinstance(job, Mapping):
        content = without_messages(job)
    elif isinstance(job, (list, tuple)):
        content = {"worker_pool_specs": without_messages(job)}
    elif callable(job):
        raise TypeError("expected a job, but got a function; call a @pipeline function with its inputs to get its job")
    else:
        raise TypeError(
            "expected a job file's path, its content as a dict, a list of worker pools or a cloud SDK's job, "
            f"but got a {type(job).__name__}"
        )
    return JobText(STANDARD_INPUT, json.dumps(content, default=as_plain_data, ensure_ascii=False, indent=1), mistakes)
