"""An ordinary script for Hugging Face's Trainer, which knows nothing of Muster. Its model has random weights."""

import json
import os

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments
from transformers.trainer_utils import get_last_checkpoint

torch.manual_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=64, n_positions=32, n_embd=64, n_layer=2, n_head=2))
rows = [{"input_ids": (torch.arange(32) + row) % 64, "labels": (torch.arange(32) + row) % 64} for row in range(4096)]
arguments = TrainingArguments("out", max_steps=200, save_steps=20, logging_steps=10, use_cpu=True, disable_tqdm=True)
trainer = Trainer(model, arguments, train_dataset=rows)
checkpoint = get_last_checkpoint("out") if os.path.isdir("out") else None
trainer.train(resume_from_checkpoint=checkpoint)
if trainer.is_world_process_zero():
    result = {"world_size": arguments.world_size, "steps": trainer.state.global_step, "resumed_from": checkpoint}
    print("RESULT", json.dumps(result))
