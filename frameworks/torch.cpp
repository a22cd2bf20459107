// PyTorch reads the variables that torchrun sets, and those are the common ones.
#include "frameworks/packages.hpp"
#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

void check_torch(const CheckupInput& input, Checkup& checkup) {
  const std::string version = torch_version(*input.python);
  if (version.empty()) return;
  checkup.versions["torch"] = version;
  check_cuda_build("torch", input.python->constant("torch", "version.py", "cuda"), input, checkup);
}

}  // namespace

// The distribution's own version lacks the +cu128 that Horovod records.
std::string torch_version(const PythonInstall& python) { return python.constant("torch", "version.py", "__version__"); }

Framework torch_framework() {
  return {.name = "torch",
          .plan = common_plan,
          .rendezvous_threads = {"pt_tcpstore", "pt_tcpstore_uv"},
          .checks = {check_torch}};
}

}  // namespace muster::frameworks
