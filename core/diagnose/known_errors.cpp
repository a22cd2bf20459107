#include "diagnose/known_errors.hpp"

namespace muster {
namespace {

// To teach Muster another, add a row here or to its framework's file, and its real message to
// tests/e2e/test_known_errors.py.
const std::vector<KnownError> general_errors = {
    {.signs = {"CUDA out of memory", "CUDA error: out of memory", "CUDA_ERROR_OUT_OF_MEMORY",
               "OOM when allocating tensor", "RESOURCE_EXHAUSTED: Out of memory"},
     .cause = "the GPU's memory is full",
     .cure = "lower the batch size for each GPU, and check that no two workers use the same one",
     .permanent = false},
    {.signs = {"invalid device ordinal"},
     .cause = "the program asked for a GPU that its node does not have",
     .cure = "choose the GPU by LOCAL_RANK, not by RANK"},
    {.signs = {"Duplicate GPU detected", "Multiple Ranks are using the same GPU"},
     .cause = "two ranks are on one GPU, which NCCL refuses",
     .cure = "start one worker for each GPU (see --procs-per-node), and have each choose its GPU by LOCAL_RANK"},
    {.signs = {"Error while creating shared memory segment", "failed to extend /dev/shm/nccl",
               "Call to posix_fallocate failed", "Error while attaching to shared memory segment",
               "insufficient shared memory (shm)"},
     .cause = "/dev/shm is too small",
     .cure = "give the container 1 GiB or more: Docker's --shm-size, or the job's own setting"},
    {.signs = {"no socket interface found", "No interface found", "Unable to find address for:"},
     .cause = "NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME names no interface of this node",
     .cure = "unset it; Muster then chooses the one that reaches the other nodes"},
    {.signs = {"ModuleNotFoundError: No module named", ": No module named "},
     .cause = "a Python module is missing",
     .cure = "install it in the image for the interpreter that the command names, and check the working folder"},
    {.signs = {"Exec format error", "cannot execute binary file", "neither a program for this processor"},
     .cause = "the program was built for another processor, or is a script without a #! line",
     .cure = "build the image for the cloud's machines: `docker build --platform linux/amd64`"},
    {.signs = {"no kernel image is available for execution"},
     .cause = "the framework was not built for this GPU's architecture",
     .cure = "install a build for it; `muster doctor` compares the two"},
    {.signs = {"\\r': command not found", "\\r': No such file or directory", "^M: bad interpreter",
               "has Windows line ends", "invalid option name\r", "Illegal option -\r", ": \r: not found",
               ": -\r: invalid option"},
     .cause = "the script has Windows line ends (CRLF)",
     .cure = "convert it with `sed -i 's/\\r$//' SCRIPT`, and put `*.sh text eol=lf` in .gitattributes"},
};

}  // namespace

const KnownError* recognise_error(std::string_view output, const std::vector<KnownError>& more) {
  const KnownError* latest = nullptr;
  std::size_t latest_position = 0;
  for (const std::vector<KnownError>* errors : {&more, &general_errors}) {
    for (const KnownError& error : *errors) {
      for (const std::string_view sign : error.signs) {
        const std::size_t position = output.rfind(sign);
        if (position == std::string_view::npos || (latest != nullptr && position <= latest_position)) continue;
        latest = &error;
        latest_position = position;
      }
    }
  }
  return latest;
}

}  // namespace muster
