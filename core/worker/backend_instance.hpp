#pragma once

#include <exception>
#include <string>

#include "backend.hpp"
#include "base/environment.hpp"
#include "base/files.hpp"
#include "muster/worker.hpp"

namespace muster::backend {

/// An open backend.
struct Instance : std::enable_shared_from_this<Instance> {
  /// `name` is "cpu" or "cuda". Throws an input error that says why it cannot be used.
  Instance(const fs::path& library, std::string name, const Options& options);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  /// Calls one of the table's functions, and throws its failure.
  template <class Function, class... Arguments>
  void call(Function Table::* function, Arguments... arguments) {
    check((table->*function)(self, arguments...));
  }

  Handles handles() {
    Handles found{};
    call(&Table::get_handles, &found);
    return found;
  }

  Traits traits() {
    Traits found{};
    call(&Table::get_traits, &found);
    return found;
  }

  double read_clock() {
    double seconds = 0;
    call(&Table::read_clock, &seconds);
    return seconds;
  }

  /// By one of the table's allocators. The memory keeps this open.
  std::shared_ptr<void> allocate(decltype(&Table::allocate) allocator, std::size_t bytes);

  std::string kind;
  std::string description;
  const Table* table = nullptr;
  void* self = nullptr;

 private:
  void check(Failure reason);

  bool failed_ = false;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

/// Opens the backend "cpu" or "cuda". Throws an input error that says why it cannot be used.
std::shared_ptr<Instance> open_kind(const std::string& kind, const Options& options);

/// Opens the backend of that choice, and adds to its description why. It is not yet connected to other ranks.
std::shared_ptr<Instance> open(DeviceChoice choice, const Options& options, const Environment& env);

/// For a program that records collectives in a graph; call it before opening the device. NCCL then registers their
/// buffers with the network card, and has been reported to hang where small and large ones alternate, as a training
/// step's do. This turns the registration off, unless the user has chosen.
void avoid_graph_registration();

}  // namespace muster::backend
