"""A Ray driver with no cluster code. It runs one task on each node, from a module beside this script."""

import json

import ray
import ray_tasks
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

ray.init()
nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
task = ray.remote(ray_tasks.own_node)
ran_on = ray.get([task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(n, False)).remote() for n in nodes])
print("RESULT", json.dumps({"world_size": len(nodes), "ok": ran_on == nodes}))
