"""Fits y = 3x with Horovod and TensorFlow."""

import json

import horovod.tensorflow as hvd
import tensorflow as tf

hvd.init()
slope = tf.Variable(0.0)

for _ in range(50):
    x = tf.random.normal([32])
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((slope * x - 3 * x) ** 2)
    [gradient] = hvd.DistributedGradientTape(tape).gradient(loss, [slope])
    slope.assign_sub(0.2 * gradient)

if hvd.rank() == 0:
    result = {"world_size": hvd.size(), "local_size": hvd.local_size(), "ok": abs(float(slope) - 3) < 0.01}
    print("RESULT", json.dumps(result))
