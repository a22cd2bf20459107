#pragma once

#include "muster/kit/job_file.hpp"

namespace muster::kit {

/// The options that a job's command gives to `muster run`, `train` or `bench`, for checks of how they fit the platform.
/// The host checks the options themselves.
class MusterCall {
 public:
  /// It may be in the text of a shell's -c. There is none if the command is left to the image.
  static std::optional<MusterCall> in(const Group& group) {
    const Strings words = split(join(group.command, " "), " \t\n=;'\"\\");
    const auto is_call = [](const std::string& program, const std::string& command) {
      const bool is_muster = program == "muster" || program.ends_with("/muster");
      return is_muster && (command == "run" || command == "train" || command == "bench");
    };
    const auto call = std::ranges::adjacent_find(words, is_call);
    if (call == words.end()) return std::nullopt;
    return MusterCall({call, std::find(call, words.end(), "--")}, group.env);
  }

  /// `name` is such as "min-nodes".
  [[nodiscard]] bool has(const std::string& name) const {
    return find(name) != words_.end() || env_.contains(variable_of(name));
  }

  /// As it is written, or "".
  [[nodiscard]] std::string value(const std::string& name) const {
    if (const auto option = find(name); words_.end() - option > 1) return option[1];
    const auto variable = env_.find(variable_of(name));
    return variable == env_.end() ? "" : variable->second;
  }

 private:
  MusterCall(Strings words, StringMap env) : words_(std::move(words)), env_(std::move(env)) {}

  static std::string with_underscores(std::string name) {
    std::ranges::replace(name, '-', '_');
    return name;
  }
  static std::string variable_of(const std::string& name) { return "MUSTER_OPT_" + upper(with_underscores(name)); }
  [[nodiscard]] Strings::const_iterator find(const std::string& name) const {
    return std::ranges::find(words_, with_underscores("--" + name), with_underscores);
  }

  Strings words_;
  StringMap env_;
};

}  // namespace muster::kit
