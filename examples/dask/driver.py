"""Adds up squares across the cluster."""

import json

from distributed import Client

with Client() as client:
    total = client.submit(sum, client.map(lambda number: number * number, range(100))).result()
    print("RESULT", json.dumps({"world_size": len(client.nthreads()), "ok": total == 328350}))
