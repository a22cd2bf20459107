"""A stand-in for a training run: the loss is lowest at a rate of 0.01."""

import argparse
import json
import math
import os

parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float, required=True)
loss = (math.log10(parser.parse_args().rate) + 2) ** 2
with open(os.environ["MUSTER_METRICS"], "a") as metrics:
    print(json.dumps({"step": 1, "loss": loss}), file=metrics)
