#include "worker/backend_instance.hpp"

#include "base/format.hpp"
#include "base/library.hpp"
#include "process/gpus.hpp"
#include "process/nccl_conf.hpp"

namespace muster::backend {
namespace {

const Table* load_table(const fs::path& library, const std::string& kind) {
  try {
    void* entry = load_symbol(library, "muster_backend_v1");
    if (entry == nullptr) throw input_error(library.string(), " is of another version of Muster");
    return reinterpret_cast<decltype(&muster_backend_v1)>(entry)();
  } catch (const Error& error) {
    throw input_error(
        error.what(), "; the ", kind, " backend needs ",
        kind == "cpu"
            ? "oneDNN and Open MPI (on Debian: libdnnl2 and libopenmpi3; with the wheel: its extra, muster-run[train])"
            : "cuBLAS and NCCL");
  }
}

}  // namespace

// Which CUDA release a machine can run depends on its libraries and on its driver, so each build is simply tried.
std::shared_ptr<Instance> open_kind(const std::string& kind, const Options& options) {
  const std::vector<fs::path> libraries = backend_files(kind);
  if (libraries.empty()) throw input_error("this build of Muster has no ", kind, " backend");
  Strings reasons;
  for (const fs::path& library : libraries) {
    try {
      return std::make_shared<Instance>(library, kind, options);
    } catch (const Error& error) {
      if (libraries.size() == 1) throw;
      reasons.push_back(cat(library.filename().string(), ": ", error.what()));
    }
  }
  throw input_error(join(reasons, ". "));
}

Instance::Instance(const fs::path& library, std::string name, const Options& options)
    : kind(std::move(name)), table(load_table(library, kind)) {
  if (const Failure reason = table->open(&options, &self)) throw input_error(reason);
  description = table->describe(self);
}

// After an error here the other ranks are somewhere else, and an orderly end would wait for them.
Instance::~Instance() { table->close(self, !failed_ && std::uncaught_exceptions() == exceptions_at_start_); }

void Instance::check(Failure reason) {
  if (reason == nullptr) return;
  failed_ = true;
  throw failure(reason);
}

std::shared_ptr<void> Instance::allocate(decltype(&Table::allocate) allocator, std::size_t bytes) {
  void* memory = nullptr;
  call(allocator, bytes, &memory);
  return {memory, [instance = shared_from_this()](void* done) {
            // On the way out after an error, a GPU may be stuck in a collective that freeing would wait for.
            if (instance->kind == "cpu" || std::uncaught_exceptions() == 0)
              instance->table->release(instance->self, done);
          }};
}

std::shared_ptr<Instance> open(DeviceChoice choice, const Options& options, const Environment& env) {
  const auto gpus = std::ssize(visible_gpus(env));
  const bool cuda = choice == DeviceChoice::cuda || (choice == DeviceChoice::automatic && gpus > 0);
  std::string why = "as asked";
  if (choice == DeviceChoice::automatic) why = cuda ? count_of(gpus, "GPU") + " visible" : "no GPU is visible";
  try {
    auto instance = open_kind(cuda ? "cuda" : "cpu", options);
    instance->description = cat(instance->kind, " (", instance->description, "): ", why);
    return instance;
  } catch (const Error& error) {
    if (!cuda) throw;
    throw input_error("cannot use CUDA (", why, "): ", error.what(),
                      ". To use the CPU all the same, pass --device cpu");
  }
}

void avoid_graph_registration() {
  constexpr const char* variable = "NCCL_GRAPH_REGISTER";
  if (nccl_conf_sets(variable, current_environment())) return;
  ::setenv(variable, "0", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe): there is no other way to tell NCCL
}

}  // namespace muster::backend
