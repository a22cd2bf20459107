#pragma once

#include <set>

#include "base/environment.hpp"
#include "base/secret_pieces.hpp"

namespace muster {

/// The one place where secrets are masked. It learns their values from a job's variables and arguments, and hides them,
/// and whatever else has a secret's form, in text that Muster is about to write.
///
/// Text is best masked before it is quoted or cut. A plugin or a worker cannot do that, so a value is also recognised
/// as a URL, a shell, JSON, Python or excerpt() has quoted it, and where a printer has wrapped or cut it.
class Redactor {
 public:
  /// A job's `parameters` may hold secrets too.
  explicit Redactor(const Environment& env, const StringMap& parameters = {});

  /// Such as those of `--hf-token VALUE`, also where an argument is itself a command line.
  void learn_arguments(const Strings& words);

  /// Lines stay lines, also where a secret has several.
  [[nodiscard]] std::string operator()(std::string_view text) const;
  /// For the arguments of one command, before they are quoted.
  [[nodiscard]] Strings each(const Strings& words) const;

  static constexpr std::string_view mask = "<redacted>";

 private:
  void learn(std::string_view secret);
  void learn_spellings(const std::string& secret);
  void learn_from_word(std::string_view word);
  [[nodiscard]] std::vector<std::string_view> find_known(std::string_view text) const;

  std::set<std::string> spellings_;
  SecretPieces pieces_;
};

}  // namespace muster
