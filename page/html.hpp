#pragma once

#include "base/secrets.hpp"

namespace muster {

/// Makes any text safe to put between tags: without secrets, and with no letter that HTML would act on.
class Escaper {
 public:
  explicit Escaper(const Redactor& redact) : redact_(redact) {}

  std::string operator()(const std::string& text) const {
    std::string out;
    for (const char letter : redact_(text)) {
      if (contains("&<>\"'", {&letter, 1})) {
        out += cat("&#", static_cast<int>(letter), ';');
      } else {
        out += letter;
      }
    }
    return out;
  }

 private:
  const Redactor& redact_;
};

}  // namespace muster
