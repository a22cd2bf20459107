"""The keys of `muster inspect --json`, which core/topology/document.cpp writes."""

from __future__ import annotations

from typing import Literal, TypedDict

from muster._program import ask


class Job(TypedDict):
    id: str | None
    trial: str | None


class Replica(TypedDict):
    role: Literal["trainer", "ps", "evaluator"]
    index: int


class Counts(TypedDict):
    trainer: int
    ps: int
    evaluator: int


class Node(TypedDict):
    index: int
    count: int
    local_index: int
    local_count: int


class Leader(TypedDict):
    host: str
    port: int


class Dirs(TypedDict):
    model: str | None
    checkpoint: str | None
    logs: str | None


class Topology(TypedDict):
    """The cluster as the platform describes it, and this replica's place in it."""

    schema: int
    platform: str
    job: Job
    replica: Replica
    counts: Counts
    node: Node | None
    leader: Leader | None
    dirs: Dirs
    inputs: dict[str, str]
    outputs: dict[str, str]
    parameters: dict[str, str]
    args: list[str]


def topology() -> Topology:
    """Returns what `muster inspect --json` says here. In a worker, that is its replica's topology.

    Secrets are masked, except in the paths on this machine, which would be of no use then.
    """
    return ask("inspect", ["--exact-paths"])
