#include "diagnose/known_errors.hpp"

#include <csignal>
#include <cstring>

namespace muster {
namespace {

// To teach Muster another, add a row here or to its framework's file, and its real message to
// tests/e2e/test_known_errors.py.
const std::vector<KnownError> general_errors = {
    {.signs = {"CUDA out of memory", "CUDA error: out of memory", "CUDA_ERROR_OUT_OF_MEMORY",
               "OOM when allocating tensor", "RESOURCE_EXHAUSTED: Out of memory", "Cuda failure 2 'out of memory'",
               "Cuda failure 'out of memory'", "HIP out of memory", "CUBLAS_STATUS_ALLOC_FAILED",
               "CUDNN_STATUS_ALLOC_FAILED", "cudaErrorMemoryAllocation", "Failed to CUDA calloc"},
     .cause = "the GPU's memory is full",
     .cure = "lower the batch size for each GPU, and check that no two workers use the same one"},
    {.signs = {"Tried to allocate more than 1EB"},
     .cause = "the size is garbage, as after ranks have fallen out of step in their collectives",
     .cure = "have every rank make the same calls in the same order, whatever its data"},
    {.signs = {"invalid device ordinal"},
     .cause = "the program asked for a GPU that its node does not have",
     .cure = "choose the GPU by LOCAL_RANK, not by RANK",
     .permanent = true},
    {.signs = {"Duplicate GPU detected", "Multiple Ranks are using the same GPU"},
     .cause = "two ranks are on one GPU, which NCCL refuses",
     .cure = "start one worker for each GPU (see --procs-per-node), and have each choose its GPU by LOCAL_RANK",
     .permanent = true},
    {.signs = {"Error while creating shared memory segment", "failed to extend /dev/shm/nccl",
               "Call to posix_fallocate failed", "Error while attaching to shared memory segment",
               "insufficient shared memory (shm)"},
     .cause = "/dev/shm is too small",
     .cure = "give the container 1 GiB or more: Docker's --shm-size, or the job's own setting",
     .permanent = true},
    {.signs = {"no socket interface found", "No interface found", "Unable to find address for:"},
     .cause = "NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME names no interface of this node",
     .cure = "unset it; Muster then chooses the one that reaches the other nodes",
     .permanent = true},
    {.signs = {"ModuleNotFoundError: No module named", ": No module named "},
     .cause = "a Python module is missing",
     .cure = "install it in the image for the interpreter that the command names, and check the working folder",
     .permanent = true,
     .is_often_caught = true},
    {.signs = {"Exec format error", "cannot execute binary file", "neither a program for this processor"},
     .cause = "the program was built for another processor, or is a script without a #! line",
     .cure = "build the image for the cloud's machines: `docker build --platform linux/amd64`",
     .permanent = true},
    {.signs = {"no kernel image is available for execution"},
     .cause = "the framework was not built for this GPU's architecture",
     .cure = "install a build for it; `muster doctor` compares the two",
     .permanent = true},
    {.signs = {"\\r': command not found", "\\r': No such file or directory", "^M: bad interpreter",
               "has Windows line ends", "invalid option name\r", "Illegal option -\r", ": \r: not found",
               ": -\r: invalid option"},
     .cause = "the script has Windows line ends (CRLF)",
     .cure = "convert it with `sed -i 's/\\r$//' SCRIPT`, and put `*.sh text eol=lf` in .gitattributes",
     .permanent = true},

    // The GPU and its driver, in the words of cudaGetErrorString.
    {.signs = {"uncorrectable ECC error", "CUDA_ERROR_ECC_UNCORRECTABLE", "uncorrectable NVLink error",
               "over nvlink or a hardware error", "GPU has fallen off the bus", "GPU is lost"},
     .cause = "the GPU's hardware has failed",
     .cure = "run the job on another node, and report this one; `nvidia-smi -q` and the Xid lines of `dmesg` tell more",
     .is_of_node = true},
    {.signs = {"unspecified launch failure", "CUDA_ERROR_LAUNCH_FAILED"},
     .cause = "a GPU kernel has crashed, through a bug or a fault of the hardware",
     .cure = "look for Xid lines in `dmesg`; if there are none, find the kernel with CUDA_LAUNCH_BLOCKING=1"},
    {.signs = {"an illegal memory access was encountered", "CUDA_ERROR_ILLEGAL_ADDRESS", "misaligned address",
               "an illegal instruction was encountered"},
     .cause = "a GPU kernel has used a bad address or instruction",
     .cure = "find it with CUDA_LAUNCH_BLOCKING=1 or compute-sanitizer; if it is always one GPU, suspect that"},
    {.signs = {"device-side assert triggered"},
     .cause = "a check in a GPU kernel has failed, mostly for a label or an index that is out of range",
     .cure = "read the Assertion line above it, and find the call with CUDA_LAUNCH_BLOCKING=1"},
    {.signs = {"the launch timed out and was terminated"},
     .cause = "the driver has stopped a GPU kernel that ran for too long",
     .cure = "use a GPU that drives no display"},
    {.signs = {"driver version is insufficient", "NVIDIA driver on your system is too old",
               "compiled with an unsupported toolchain", "not supported in the installed CUDA driver"},
     .cause = "the node's NVIDIA driver is older than the image's CUDA needs",
     .cure = "use a build for an older CUDA, or a node with a newer driver; `muster doctor` compares the two"},
    {.signs = {"unsupported display driver / cuda driver combination", "forward compatibility was attempted",
               "Driver/library version mismatch", "CUDA driver is a stub library"},
     .cause = "the libcuda.so that was loaded does not belong to the node's driver",
     .cure =
         "take CUDA's compat and stubs folders out of LD_LIBRARY_PATH, or restart the node after a driver's upgrade"},
    {.signs = {"system not yet initialized"},
     .cause = "the node has NVSwitches, and their fabric manager is not running",
     .cure = "start the service nvidia-fabricmanager on the node, in the driver's version"},
    {.signs = {"no CUDA-capable device is detected", "No CUDA GPUs are available", "Found no NVIDIA driver",
               "no GPUs found", "No HIP GPUs are available", "CUDA_ERROR_NO_DEVICE"},
     .cause = "the program sees no GPU",
     .cure = "ask for GPUs in the job, or with Docker's --gpus, and check CUDA_VISIBLE_DEVICES; `muster doctor` lists "
             "them"},
    {.signs = {"is/are busy or unavailable", "devices are busy or unavailable"},
     .cause = "another process holds the GPU, which is in exclusive mode",
     .cure = "start one worker for each GPU, and look for leftovers with nvidia-smi"},

    // NCCL and Gloo.
    {.signs = {"Call to ibv_reg_mr", "Call to ibv_create_cq failed", "Call to ibv_create_qp failed"},
     .cause = "InfiniBand could not pin memory, mostly for the limit on locked memory",
     .cure = "lift it with `ulimit -l unlimited`, or Docker's --ulimit memlock=-1"},
    {.signs = {"Call to ibv_modify_qp failed", "async fatal event"},
     .cause = "an InfiniBand or RoCE link is down or wrongly chosen",
     .cure = "check the ports with ibstat, and check NCCL_IB_HCA and NCCL_IB_GID_INDEX"},
    {.signs = {"Failed to bind NVLink SHARP"},
     .cause = "NVLink's multicast could not be set up",
     .cure = "have the node's fabric manager checked, or set NCCL_NVLS_ENABLE=0"},
    {.signs = {"peer access is not supported between"},
     .cause = "two GPUs of the node cannot reach each other's memory",
     .cure = "set NCCL_P2P_DISABLE=1, and let every worker see all of the node's GPUs"},
    {.signs = {"Mismatched NCCL version detected"},
     .cause = "the ranks have different versions of NCCL",
     .cure = "run the same image on every node"},
    {.signs = {"Message truncated : received", "message truncated : receiving", "op.preamble.length <= op.nbytes",
               "Detected mismatch between collectives"},
     .cause = "the ranks are in different collectives, or have tensors of different sizes in one",
     .cure = "have every rank make the same calls in the same order, whatever its data"},
    {.signs = {"ncclSystemError", "ncclUnhandledCudaError", "ncclInternalError", "ncclInvalidUsage"},
     .cause = "NCCL has failed, and tells why only in its own log",
     .cure = "run it again with NCCL_DEBUG=WARN",
     .is_vague = true},

    // The machine and the image.
    {.signs = {"No space left on device", "Disk quota exceeded"},
     .cause = "a disk is full",
     .cure = "give the node a larger disk, or keep fewer checkpoints; `df` tells which disk it is"},
    {.signs = {"No space left on device"},
     .cause = "/dev/shm is too small",
     .cure = "give the container 1 GiB or more: Docker's --shm-size, or the job's own setting",
     .files = {"multiprocessing/synchronize.py", "multiprocessing/shared_memory.py", "multiprocessing/reductions.py"}},
    {.signs = {"space left on device: '/dev/shm"},
     .cause = "/dev/shm is too small",
     .cure = "give the container 1 GiB or more: Docker's --shm-size, or the job's own setting"},
    {.signs = {"Too many open files", "received 0 items of ancdata"},
     .cause = "the process has reached its limit on open files",
     .cure = "raise it with `ulimit -n`, or use fewer data loader processes"},
    {.signs = {"std::bad_alloc", "DefaultCPUAllocator: can't allocate memory", "[Errno 12] Cannot allocate memory",
               "_ArrayMemoryError"},
     .cause = "the node's memory is full",
     .cure = "load less at once, use fewer data loader processes, or choose a larger machine"},
    {.signs = {"Read-only file system"},
     .cause = "the program wrote to a folder that is mounted read-only",
     .cure = "write to MUSTER_MODEL_DIR, MUSTER_CHECKPOINT_DIR or TMPDIR"},
    {.signs = {"Transport endpoint is not connected:", "Stale file handle"},
     .cause = "a mounted bucket or network disk has gone away",
     .cure = "look at the mount's own log; --max-restarts may get past it"},
    {.signs = {"EADDRINUSE", "Address already in use"},
     .cause = "the port that the program listens on is in use",
     .cure = "choose another; for the ranks' meeting, leave MASTER_PORT as Muster sets it, since that one is free"},
    {.signs = {"undefined symbol: "},
     .cause = "a library was built for another version of a library that it needs",
     .cure = "install or rebuild the package that the message names for the image's own framework",
     .is_often_caught = true},
    {.signs = {"cannot open shared object file"},
     .cause = "a shared library is missing",
     .cure = "install it in the image, or put its folder on LD_LIBRARY_PATH",
     .is_often_caught = true},
    {.signs = {"version `GLIBC"},
     .cause = "a library was built for a newer system than the image's",
     .cure = "use a newer base image, or a build for this one",
     .is_often_caught = true},
};

const KnownError bad_access = {.cause = "compiled code has used memory that is not its own",
                               .cure = "look at the library that the last line of Python called, and at its version"};
const KnownError bad_instruction = {
    .cause = "compiled code has an instruction that this processor lacks, or has hit a trap",
    .cure = "install a build for this processor, and do not build with -march=native"};
const KnownError bad_mapping = {.cause = "a mapped file could not be read or grown, as happens when /dev/shm is full",
                                .cure = "check the room in /dev/shm, and that no mapped file is rewritten meanwhile"};

// What gRPC, Gloo and plain sockets say. Only the library that says it tells whether the other end was a peer.
const Strings broken_connections = {"connection reset", "ConnectionReset", "closed by peer",    "broken pipe",
                                    "BrokenPipe",       "socket closed",   "connection closed", "failed to recv"};
const Strings general_libraries = {"gloo", "nccl"};
const Strings general_lost_peers = {
    "closed by remote peer",         "remote process exited",  "ncclRemoteError",    "Got completion from peer",
    "NCCL communicator was aborted", "connectFullMesh failed", "MPI_ERR_PROC_FAILED"};
const Strings general_timeouts = {"ms for recv operation to complete", "ms for send operation to complete"};

}  // namespace

const KnownError* recognise_error(std::string_view text, const ErrorSigns& more, const Stack& stack) {
  const auto is_in_stack = [&](std::string_view file) {
    return std::ranges::any_of(stack, [&](const Frame& frame) { return contains(frame.file, file); });
  };
  const KnownError* best = nullptr;
  std::tuple<bool, bool, std::size_t> best_fit;
  for (const std::vector<KnownError>* errors : {&more.known, &general_errors}) {
    for (const KnownError& error : *errors) {
      if (!error.files.empty() && std::ranges::none_of(error.files, is_in_stack)) continue;
      for (const std::string_view sign : error.signs) {
        const std::size_t position = text.rfind(sign);
        const std::tuple fit(!error.is_vague, !error.files.empty(), position);
        if (position == std::string_view::npos || (best != nullptr && fit <= best_fit)) continue;
        best = &error;
        best_fit = fit;
      }
    }
  }
  return best;
}

const KnownError* recognise_signal(int signal) {
  if (signal == SIGSEGV) return &bad_access;
  if (signal == SIGILL) return &bad_instruction;
  return signal == SIGBUS ? &bad_mapping : nullptr;
}

PeerLoss peer_loss_in(std::string_view text, const ErrorSigns& more, const Stack& stack) {
  std::string capitals = upper(std::string(text));
  const auto has_any = [&](const Strings& signs) {
    return std::ranges::any_of(signs, [&](const std::string& sign) { return contains(capitals, upper(sign)); });
  };
  if (has_any(general_timeouts) || has_any(more.timeout)) return PeerLoss::timeout;
  if (has_any(general_lost_peers) || has_any(more.lost_peer)) return PeerLoss::peer;
  if (!has_any(broken_connections)) return PeerLoss::none;
  if (!stack.empty()) capitals += upper(stack.front().file);
  return has_any(general_libraries) || has_any(more.libraries) ? PeerLoss::peer : PeerLoss::connection;
}

bool mentions_timeout(std::string_view text, const ErrorSigns& more) {
  const auto is_in_text = [&](const std::string& sign) {
    return ::memmem(text.data(), text.size(), sign.data(), sign.size()) != nullptr;
  };
  return std::ranges::any_of(general_timeouts, is_in_text) || std::ranges::any_of(more.timeout, is_in_text);
}

}  // namespace muster
