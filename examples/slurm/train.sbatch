#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=4:00:00
#SBATCH --open-mode=append

srun muster run --requeue --max-restarts 3 -- python train.py
