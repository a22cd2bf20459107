"""Rank 1 sleeps in its third step, while the others wait in an all-reduce of the framework that the argument names."""

import os
import sys
import time


def with_tensorflow():
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    @tf.function
    def step():
        return strategy.run(lambda: tf.distribute.get_replica_context().all_reduce("SUM", tf.ones(1)))

    return step


def with_jax():
    import jax

    jax.distributed.initialize()
    total = jax.pmap(lambda value: jax.lax.psum(value, "ranks"), axis_name="ranks")
    return lambda: float(total(jax.numpy.ones(1))[0])


def with_mpi():
    from mpi4py import MPI

    return lambda: MPI.COMM_WORLD.allreduce(1)


all_reduce = globals()[f"with_{sys.argv[1]}"]()
for step in range(10):
    if (step, os.environ["MUSTER_RANK"]) == (2, "1"):
        time.sleep(600)  # sleep
    all_reduce()
    print("step", step)
