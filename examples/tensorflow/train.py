"""Fits y = 3x with MultiWorkerMirroredStrategy."""

import json
import os

import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
with strategy.scope():
    slope = tf.Variable(0.0, aggregation=tf.VariableAggregation.MEAN)


def step() -> None:
    x = tf.random.normal([32])
    slope.assign_sub(0.4 * tf.reduce_mean((slope * x - 3 * x) * x))


train = tf.function(lambda: strategy.run(step))
for _ in range(50):
    train()

if os.environ["RANK"] == "0":
    print(
        "RESULT", json.dumps({"world_size": strategy.num_replicas_in_sync, "ok": abs(float(slope.numpy()) - 3) < 0.01})
    )
