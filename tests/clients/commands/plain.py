"""It trains on one device, or with --infer shares rows out by RANK."""

import os
import sys

import torch
from common import finish, fit, model_and_rows

model, rows = model_and_rows()
if "--infer" in sys.argv:
    rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    with torch.no_grad():
        finish("inference", rank, size, model(rows[rank::size]).sum())
else:
    finish("plain", 0, 1, fit(model, rows))
