import os

import deepspeed
import torch
from common import finish, model_and_rows

model, rows = model_and_rows()
deepspeed.init_distributed("gloo", auto_mpi_discovery=False)
config = {"train_micro_batch_size_per_gpu": 16}
engine, *_ = deepspeed.initialize(model=model, optimizer=torch.optim.SGD(model.parameters(), lr=0.1), config=config)
for _ in range(5):
    loss = engine(rows).square().mean()
    engine.backward(loss)
    engine.step()
finish("deepspeed", engine.global_rank, int(os.environ["WORLD_SIZE"]), loss.item())
