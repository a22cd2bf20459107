#pragma once

#include <tuple>

#include "muster/json.hpp"

namespace muster {

/// A place in a Python program. One without a file stands for none.
struct Frame {
  std::string file;
  int line = 0;
  std::string function;

  auto operator<=>(const Frame&) const = default;
  [[nodiscard]] bool is_known() const { return !file.empty(); }
  [[nodiscard]] bool is_in_standard_library() const;
  /// Whether it is outside Python's own library and all installed packages.
  [[nodiscard]] bool is_users() const;
  /// Such as "train.py:88 in step". The full text has the file's whole path.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string full_text() const { return cat(file, ':', line, " in ", function); }
  [[nodiscard]] Json json() const;
  static auto fields(auto& self) { return std::tie(self.file, self.line, self.function); }
};

/// The innermost frame comes first.
using Stack = std::vector<Frame>;

/// The innermost of the user's frames, or none.
Frame location_in(const Stack& stack);
Json stack_json(const Stack& stack);

/// Workers that are at the same place.
struct StackGroup {
  std::vector<int> ranks;
  std::string who;    // Such as "ranks 0-4 and 6".
  std::string where;  // Such as "at train.py:88 in step", or "sleeping in pipe_read" for a program without Python.
  Stack stack;

  bool operator==(const StackGroup&) const = default;
  static auto fields(auto& self) { return std::tie(self.ranks, self.who, self.where, self.stack); }
};

}  // namespace muster
