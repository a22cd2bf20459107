"""Transformers' Trainer. Its argument is the last step, and it goes on from any checkpoint."""

import glob
import sys

import torch
from common import finish
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

torch.manual_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1))
rows = [{"input_ids": (torch.arange(8) + row) % 16, "labels": (torch.arange(8) + row) % 16} for row in range(64)]
arguments = TrainingArguments("out", max_steps=int(sys.argv[1]), save_steps=2, use_cpu=True, disable_tqdm=True)
trainer = Trainer(model, arguments, train_dataset=rows)
result = trainer.train(resume_from_checkpoint=bool(glob.glob("out/checkpoint-*")))
trainer.accelerator.wait_for_everyone()
finish("trainer", arguments.process_index, arguments.world_size, result.training_loss)
