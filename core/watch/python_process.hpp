#pragma once

#include <sys/types.h>

#include <map>

#include "base/fd.hpp"
#include "topology/stack.hpp"
#include "watch/python_layouts.hpp"

namespace muster {

/// Reads a running Python's stack out of its memory. The process is neither signalled nor paused, and need not help, so
/// this works while it holds the GIL or is stopped. Reading may wait for that process's disk.
class PythonProcess {
 public:
  /// Nothing if it is no CPython from 3.8 to 3.14 with a GIL, or if the kernel forbids reading it.
  static std::optional<PythonProcess> open(pid_t pid);

  /// That of its main thread, which is empty if it runs no Python code now. Nothing if it has ended, or if every try
  /// found the stack in the middle of a change.
  std::optional<Stack> stack();
  /// Those of its other threads that can be read, the oldest first.
  std::vector<Stack> other_stacks();

 private:
  struct Code {
    std::uint64_t table_address = 0;  // Tells it from a later one at the same address.
    Frame start;
    std::string line_table;
  };

  PythonProcess(Fd memory, std::uint64_t runtime) : memory_(std::move(memory)), runtime_(runtime) {}

  bool learn_layout(int minor);
  [[nodiscard]] std::vector<std::uint64_t> threads() const;
  Stack read_stack(std::uint64_t thread);
  [[nodiscard]] std::uint64_t innermost_frame(std::uint64_t thread) const;
  Frame read_frame(std::string_view frame);
  const Code& read_code(std::uint64_t address);
  [[nodiscard]] std::string read_text(std::uint64_t address) const;
  [[nodiscard]] std::string read(std::uint64_t address, std::uint64_t size) const;
  [[nodiscard]] std::uint64_t word_at(std::uint64_t address) const;

  Fd memory_;
  std::uint64_t runtime_;
  PythonLayout layout_;
  std::map<std::uint64_t, Code> codes_;
};

}  // namespace muster
