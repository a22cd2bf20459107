// PyTorch reads the variables that torchrun sets, and those are the common ones.
#include "frameworks/packages.hpp"
#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

void check_torch(const CheckupInput& input, Checkup& checkup) {
  for (const char* package :
       {"accelerate", "deepspeed", "lightning", "peft", "pytorch_lightning", "transformers", "trl"})
    checkup.versions[package] = input.python->distribution_version(package);
  const std::string version = torch_version(*input.python);
  if (version.empty()) return;
  checkup.versions["torch"] = version;
  check_cuda_build("torch", input.python->constant("torch", "version.py", "cuda"), input, checkup);
}

constexpr std::string_view cut_short = "a checkpoint is cut short, as when a job ends in the middle of a save";
constexpr std::string_view cure_for_cut_short =
    "delete it and resume from the one before; save under another name, and then rename";

const std::vector<KnownError> torch_errors = {
    {.signs = {"collective operation timeout", "ms for recv operation", "ms for send operation", "monitoredBarrier in",
               "watchdog got stuck", "watchdog detected operation timeout"},
     .cause = "a collective timed out, since a rank did not come to it or the network failed",
     .cure = "if a rank is only slow, as in an evaluation or a save, give init_process_group a longer timeout",
     .is_vague = true},
    {.signs = {" clients joined.", "client socket has timed out", "TCP client failed to connect", "ms, keys: "},
     .cause = "not all ranks came to init_process_group or new_group in time",
     .cure = "have every rank call it, and leave MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE as Muster sets them",
     .is_vague = true},
    {.signs = {"is killed by signal: Killed"},
     .cause = "a data loader's process was killed, mostly by the kernel for lack of memory",
     .cure = "use fewer of them (num_workers), or a machine with more memory"},
    {.signs = {"is killed by signal: Bus error", "unable to write to file </torch_",
               "unable to allocate shared memory(shm)"},
     .cause = "/dev/shm is too small",
     .cure = "give the container 1 GiB or more: Docker's --shm-size, or the job's own setting"},
    {.signs = {"is killed by signal: ", ") exited unexpectedly"},
     .cause = "a data loader's process has died",
     .cure = "run with num_workers=0 to see its error",
     .is_vague = true},
    {.signs = {"PytorchStreamWriter failed writing", ". unexpected pos "},
     .cause = "a checkpoint could not be written, mostly because its disk is full",
     .cure = "give the node a larger disk, or keep fewer checkpoints"},
    {.signs = {"RuntimeError: Parent directory "},
     .cause = "torch.save does not make folders, and the platform's may not exist yet",
     .cure = "call os.makedirs(folder, exist_ok=True) first"},
    {.signs = {"failed finding central directory", "MetadataIncompleteBuffer",
               "incomplete metadata, file not fully covered", "HeaderTooSmall", "header too small",
               "InvalidHeaderLength", "invalid header length"},
     .cause = cut_short,
     .cure = cure_for_cut_short},
    {.signs = {"EOFError", "pickle data was truncated"},
     .cause = cut_short,
     .cure = cure_for_cut_short,
     .files = {"torch/serialization.py"}},
    {.signs = {"/trainer_state.json'"},
     .cause = "a checkpoint has no trainer_state.json, which is saved last, so it is cut short",
     .cure = cure_for_cut_short},
    {.signs = {"Weights only load failed"},
     .cause = "from PyTorch 2.6, torch.load refuses a file that holds more than tensors",
     .cure = "pass weights_only=False if you trust the file"},
    {.signs = {"Expected to have finished reduction in the prior iteration"},
     .cause = "some parameters got no gradient in a step, and DistributedDataParallel waits for all",
     .cure = "use every output in the loss, or pass find_unused_parameters=True"},
    {.signs = {"Expected to mark a variable ready only once"},
     .cause = "a parameter got its gradient twice in one step, mostly under activation checkpointing",
     .cure = "checkpoint with use_reentrant=False, or pass static_graph=True"},
    {.signs = {"DDP expects same model across all ranks"},
     .cause = "the ranks have built different models",
     .cure = "let nothing about the model depend on a rank's own data"},
    {.signs = {"in Lightning, but the product"},
     .cause = "Lightning's num_nodes and devices do not describe the job",
     .cure = "set num_nodes to the job's nodes, and devices to the workers on each, which --procs-per-node can change"},
    {.signs = {"Default process group has not been initialized"},
     .cause = "the program used torch.distributed before init_process_group",
     .cure = "call it first, also in a job of one worker"},
    {.signs = {"Cannot re-initialize CUDA in forked subprocess"},
     .cause = "a forked process, such as a data loader's, has used the GPU",
     .cure = "keep the dataset on the CPU, or start processes with the method 'spawn'"},
    {.signs = {"Torch not compiled with CUDA enabled", "doesn't have NCCL built in"},
     .cause = "the image's PyTorch is built for the CPU only",
     .cure = "install a build for CUDA"},
    {.signs = {"arguments are required: --local_rank", "arguments are required: --local-rank"},
     .cause = "the script wants --local_rank, which only the old torch.distributed.launch passes",
     .cure = "read the variable LOCAL_RANK instead, or start it with `python -m torch.distributed.launch`"},
    {.signs = {"unrecognized arguments: --local-rank", "unrecognized arguments: --local_rank"},
     .cause = "the launcher passes the local rank as a flag, which the script does not know in that spelling",
     .cure = "accept both --local-rank and --local_rank, or use torchrun and read the variable LOCAL_RANK"},
};

ErrorSigns torch_error_signs() {
  return {.known = torch_errors,
          .lost_peer = {"Connection was likely closed", "RendezvousConnectionError", "Received a dump signal",
                        "Observed flight recorder dump signal"},
          .timeout = {"collective operation timeout", "watchdog detected operation timeout",
                      "failed to pass monitoredBarrier", "timed out in monitoredBarrier", " clients joined.",
                      "ms, keys: ", "ms, key: ", "Timed out initializing process group"},
          .chatter = {"might be asynchronously reported", "For debugging consider passing", "TORCH_USE_CUDA_DSA",
                      "Search for `cudaError", "torch/distributed/run.py:", "/elastic/multiprocessing/api.py:",
                      "torch.distributed.elastic.multiprocessing.api:", "[launch.py:"},
          .endings = {"] failed (exitcode: ", "api:failed (exitcode: "},
          .libraries = {"torch/distributed/", "torch.distributed."},
          .echoes = {"ChildFailedError", "api.SignalException"}};
}

// On a GPU a collective returns at once, and the rank waits at the next call that needs a result.
WaitSigns torch_wait_signs() {
  return {.frames = {"torch/distributed/distributed_c10d.py", "torch/distributed/rendezvous.py",
                     "torch/distributed/utils.py"},
          .computing_frames = {"torch/nn/parallel/distributed.py", "torch/autograd/graph.py:_engine_run_backward",
                               "torch/autograd/__init__.py:backward", "torch/cuda/__init__.py:synchronize"},
          .calls = {"work.wait(", "handle.wait("}};
}

}  // namespace

// The distribution's own version lacks the +cu128 that Horovod records.
std::string torch_version(const PythonInstall& python) { return python.constant("torch", "version.py", "__version__"); }

Framework torch_framework() {
  return {.name = "torch",
          .plan = common_plan,
          .rendezvous_threads = {"pt_tcpstore", "pt_tcpstore_uv"},
          .has_launchers = true,
          .errors = torch_error_signs(),
          .waits = torch_wait_signs(),
          .checks = {check_torch}};
}

}  // namespace muster::frameworks
