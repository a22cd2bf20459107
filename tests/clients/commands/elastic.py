"""It calls torchrun's code in its own process."""

import torch.distributed as dist
from common import finish, fit, model_and_rows
from torch.distributed.launcher.api import LaunchConfig, elastic_launch
from torch.nn.parallel import DistributedDataParallel


def work():
    dist.init_process_group("gloo")
    model, rows = model_and_rows()
    finish("elastic", dist.get_rank(), dist.get_world_size(), fit(DistributedDataParallel(model), rows))
    dist.destroy_process_group()


if __name__ == "__main__":
    meeting = {"rdzv_backend": "static", "rdzv_endpoint": "localhost:29613", "rdzv_configs": {"rank": 0}}
    elastic_launch(LaunchConfig(1, 1, 2, max_restarts=0, start_method="fork", **meeting), work)()
