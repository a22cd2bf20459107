#pragma once

#include <exception>
#include <string>

#include "backend.hpp"
#include "base/files.hpp"

namespace muster::backend {

/// An open backend.
struct Instance {
  /// Loads `folder`/`name`.so. Throws an input error that says why it cannot be used.
  Instance(const fs::path& folder, std::string name, const Options& options);
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  ~Instance();

  /// Calls one of the table's functions, and throws its failure.
  template <class Function, class... Arguments>
  void call(Function Table::*function, Arguments... arguments) {
    check((table->*function)(self, arguments...));
  }

  std::string kind;
  std::string description;
  const Table* table = nullptr;
  void* self = nullptr;

 private:
  void check(Failure reason);

  bool failed_ = false;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

}  // namespace muster::backend
