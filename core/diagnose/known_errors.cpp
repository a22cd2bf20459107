#include "diagnose/known_errors.hpp"

#include <array>
#include <tuple>

#include "muster/text.hpp"

namespace muster {
namespace {

// To teach Muster another, add a row here and its real message to tests/e2e/test_known_errors.py.
constexpr auto known = std::to_array<KnownError>({
    {"HorovodVersionMismatchError|This can result in unexpected behavior including runtime errors",
     "Horovod was built for another version of the framework than the one in the image",
     "install the first version that the message names, or rebuild with `pip install --no-cache-dir --force-reinstall "
     "--no-deps horovod`; `muster doctor` shows both"},
    {"Unrecognized task_type: 'master'|Disallowed task type found in|task_type `master`",
     "the platform calls its primary `master`, and TensorFlow accepts only `chief`",
     "run it with `muster run --framework tensorflow`, and do not set TF_CONFIG in the script"},
    {"Could not start gRPC server",
     "the port in TF_CONFIG is in use, most often by an earlier round of training in the same script",
     "give each round a --stage of its own", false},
    {"CUDA out of memory|CUDA error: out of memory|CUDA_ERROR_OUT_OF_MEMORY|OOM when allocating "
     "tensor|RESOURCE_EXHAUSTED: Out of memory",
     "the GPU's memory is full", "lower the batch size for each GPU, and check that no two workers use the same one",
     false},
    {"invalid device ordinal", "the program asked for a GPU that its node does not have",
     "choose the GPU by LOCAL_RANK, not by RANK"},
    {"Duplicate GPU detected|Multiple Ranks are using the same GPU", "two ranks are on one GPU, which NCCL refuses",
     "start one worker for each GPU (see --procs-per-node), and have each choose its GPU by LOCAL_RANK"},
    {"Error while creating shared memory segment|failed to extend /dev/shm/nccl|Call to posix_fallocate failed|Error "
     "while attaching to shared memory segment|insufficient shared memory (shm)",
     "/dev/shm is too small", "give the container 1 GiB or more: Docker's --shm-size, or the job's own setting"},
    {"no socket interface found|No interface found|Unable to find address for:",
     "NCCL_SOCKET_IFNAME or GLOO_SOCKET_IFNAME names no interface of this node",
     "unset it; Muster then chooses the one that reaches the other nodes"},
    {"ModuleNotFoundError: No module named|: No module named ", "a Python module is missing",
     "install it in the image for the interpreter that the command names, and check the working folder"},
    {"Exec format error|cannot execute binary file|neither a program for this processor",
     "the program was built for another processor, or is a script without a #! line",
     "build the image for the cloud's machines: `docker build --platform linux/amd64`"},
    {"no kernel image is available for execution", "the framework was not built for this GPU's architecture",
     "install a build for it; `muster doctor` compares the two"},
    {"\\r': command not found|\\r': No such file or directory|^M: bad interpreter|has Windows line ends|invalid option "
     "name\r|Illegal "
     "option -\r|: \r: not found|: -\r: invalid option",
     "the script has Windows line ends (CRLF)",
     "convert it with `sed -i 's/\\r$//' SCRIPT`, and put `*.sh text eol=lf` in .gitattributes"},
});

}  // namespace

const KnownError* recognise_error(std::string_view output) {
  const KnownError* last = nullptr;
  std::size_t position = 0;
  for (const KnownError& error : known) {
    for (std::string_view rest = error.signs; !rest.empty();) {
      const std::string_view sign = rest.substr(0, rest.find('|'));
      rest.remove_prefix(std::min(rest.size(), sign.size() + 1));
      const auto at = output.rfind(sign);
      if (at != std::string_view::npos && (last == nullptr || at > position))
        std::tie(last, position) = std::pair(&error, at);
    }
  }
  return last;
}

}  // namespace muster
