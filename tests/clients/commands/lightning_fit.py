"""Usage: lightning_fit.py DEVICES NODES"""

import sys

import lightning
import torch
from common import finish, model_and_rows


class Module(lightning.LightningModule):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def training_step(self, batch, _):
        return self.model(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


model, rows = model_and_rows()
devices, nodes = int(sys.argv[1]), int(sys.argv[2])
trainer = lightning.Trainer(
    accelerator="cpu",
    devices=devices,
    num_nodes=nodes,
    strategy="ddp" if devices * nodes > 1 else "auto",
    max_epochs=2,
    logger=False,
    enable_progress_bar=False,
)
trainer.fit(Module(model), torch.utils.data.DataLoader(rows, batch_size=4))
finish("lightning", trainer.global_rank, trainer.world_size, model.weight.detach().sum())
