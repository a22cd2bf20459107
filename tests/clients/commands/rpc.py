"""Its workers meet through RPC, and each steps an optimizer of its own."""

import os

from common import finish, fit, model_and_rows
from torch.distributed import rpc

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
rpc.init_rpc(f"worker{rank}", rank=rank, world_size=size)
finish("rpc", rank, size, rpc.rpc_sync("worker0", abs, (fit(*model_and_rows()),)))
rpc.shutdown()
