#pragma once

#include "launch/launcher.hpp"

namespace muster::frameworks {

/// How a launcher's flags are spelt. A name has no dashes in front, and underscores within.
struct FlagSyntax {
  Strings switches;   // The flags that take no value.
  StringMap aliases;  // Such as "m" for "module".
  Strings shortened;  // The flags that may be cut short, as Python's argparse allows: --nproc for --nproc_per_node.
};

/// A launcher's arguments: its own flags, and after them the program that it runs. What is not changed keeps its
/// spelling and its place.
///
///     --nnodes=1 --standalone --nproc-per-node 8   train.py --lr 0.1
class LauncherFlags {
 public:
  LauncherFlags(const Strings& arguments, const FlagSyntax& syntax);

  [[nodiscard]] bool empty() const { return flags_.empty(); }
  [[nodiscard]] bool has(std::string_view name) const { return value(name).has_value(); }
  /// The last one wins. A switch has "".
  [[nodiscard]] std::optional<std::string> value(std::string_view name) const;
  [[nodiscard]] const Strings& program() const { return program_; }

  /// Adds the flag if it is not there. An empty value makes it a switch.
  void set(const std::string& name, const std::string& value = "");
  /// Does nothing if the flag is not there.
  void replace(const std::string& name, const std::string& value);
  void remove(const std::string& name);
  /// Makes the launcher run `words`, with the program and its arguments after them.
  void run_program_by(const Strings& words);

  /// The arguments as they now are, and what has been changed.
  [[nodiscard]] Correction correction(Environment env) const;

 private:
  struct Flag {
    std::string name;
    std::string value;
    Strings words;
  };

  std::vector<Flag> flags_;
  Strings program_;
  Strings changes_;
};

/// A count, rank or port in a flag. It is `unusable` if the text is no such number.
int number_or(std::string_view text, int unusable);

}  // namespace muster::frameworks
