#pragma once

#include "base/environment.hpp"

namespace muster {

/// Hides an environment's secrets in text that Muster is about to print.
class Redactor {
 public:
  /// A job's `parameters` may hold secrets too.
  explicit Redactor(const Environment& env, const StringMap& parameters = {});

  /// `text` without the values of secret variables, and without the signatures and passwords of URLs.
  [[nodiscard]] std::string operator()(std::string text) const;

  /// Whether a variable's or parameter's name says that it holds a secret: HF_TOKEN does, MAX_TOKENS does not.
  static bool names_a_secret(std::string_view name);

  static constexpr std::string_view mask = "<redacted>";

 private:
  Strings secrets_;
};

}  // namespace muster
