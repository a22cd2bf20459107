"""Boils the API server's published schema down to the table from which `muster check` works.

Usage: kubectl get --raw /openapi/v2 | kubernetes_schema.py > plugins/kubernetes/published_schema.inc

plugins/kubernetes/schema.cpp describes the table.
"""

import json
import sys
from typing import Any

ROOTS = ["io.k8s.api.batch.v1.Job", "io.k8s.api.batch.v1.JobTemplateSpec", "io.k8s.api.core.v1.Service"]
SINGLE_VALUES = {"Quantity": "Quantity", "IntOrString": "IntOrString", "Time": "string"}
# The server writes these itself, and ignores what a file says.
UNCHECKED = {"JobStatus", "ServiceStatus", "ManagedFieldsEntry"}

Schema = dict[str, Any]


def short_name(name: str) -> str:
    return name.rpartition(".")[2]


def type_of(schema: Schema, wanted: list[str]) -> str:
    """Adds the types that it refers to to `wanted`."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        if short_name(name) in UNCHECKED:
            return "any"
        if short_name(name) not in SINGLE_VALUES and name not in wanted:
            wanted.append(name)
        return SINGLE_VALUES.get(short_name(name), short_name(name))
    if "enum" in schema:
        return "|".join(filter(None, schema["enum"]))
    if schema["type"] == "array":
        return "[]" + type_of(schema["items"], wanted)
    if schema["type"] == "object":
        return "{}" + type_of(schema["additionalProperties"], wanted)
    return str(schema["format"] if schema["type"] == "integer" else schema["type"])


def table_of(document: Schema) -> str:
    wanted, lines = list(ROOTS), []
    for name in wanted:
        definition = document["definitions"][name]
        words = [short_name(name)]
        for key, schema in definition["properties"].items():
            mark = "!" if key in definition.get("required", []) else ""
            words.append(f"{key}={type_of(schema, wanted)}{mark}")
        lines.append(" ".join(words))
    heading = f"// Made by tools/kubernetes_schema.py from the schema of Kubernetes {document['info']['version']}."
    return "\n".join([heading, 'R"(', *sorted(lines), ')"'])


if __name__ == "__main__":
    print(table_of(json.load(sys.stdin)))
