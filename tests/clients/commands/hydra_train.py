"""Hydra changes the working folder, and with --multirun runs the function once for each value."""

import os

import hydra
import torch.distributed as dist
from common import finish, fit, model_and_rows


@hydra.main(version_base=None)
def main(config):
    if config.get("distributed") and not dist.is_initialized():
        dist.init_process_group("gloo")
    rank, size = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    model, rows = model_and_rows()
    finish("hydra", rank, size, fit(model, rows * config.scale) + len(os.path.basename(os.getcwd())))


main()
