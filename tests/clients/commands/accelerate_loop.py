from accelerate import Accelerator
from common import finish, fit, model_and_rows

accelerator = Accelerator(cpu=True)
model, rows = model_and_rows()
finish("accelerate", accelerator.process_index, accelerator.num_processes, fit(accelerator.prepare(model), rows))
accelerator.end_training()
