"""What ray_driver.py has Ray's workers import."""

import ray


def own_node():
    return ray.get_runtime_context().get_node_id()
