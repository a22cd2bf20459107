#include "worker/backend_instance.hpp"

#include "base/library.hpp"
#include "muster/error.hpp"

namespace muster::backend {
namespace {

const Table* load_table(const fs::path& library, const std::string& kind) {
  if (!fs::exists(library)) throw input_error("this build of Muster has no ", kind, " backend");
  try {
    void* entry = load_symbol(library, "muster_backend_v1");
    if (entry == nullptr) throw input_error(library.string(), " is of another version of Muster");
    return reinterpret_cast<decltype(&muster_backend_v1)>(entry)();
  } catch (const Error& error) {
    throw input_error(error.what(), "; the ", kind, " backend needs ",
                      kind == "cpu" ? "oneDNN and Open MPI (on Debian: libdnnl2 and libopenmpi3)" : "cuBLAS and NCCL");
  }
}

}  // namespace

Instance::Instance(const fs::path& folder, std::string name, const Options& options)
    : kind(std::move(name)), table(load_table(folder / (kind + ".so"), kind)) {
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

}  // namespace muster::backend
