#pragma once

#include <functional>
#include <memory>

#include "base/secrets.hpp"

namespace spdlog {
class logger;
}

namespace muster {

/// Muster's own messages. Each is redacted, and is either `muster: ...` or one line of JSON with a severity.
class Log {
 public:
  enum class Format : std::uint8_t { text, json };
  using Sink = std::function<void(std::string)>;

  Log(Redactor redact, Format format, Sink sink);
  /// Writes straight to stderr.
  Log(const Environment& env, Format format);

  /// JSON where the platform's log collector reads it, unless a person does.
  static Format format_for(const Habits& habits, bool on_terminal) {
    return habits.json_logs && !on_terminal ? Format::json : Format::text;
  }

  void info(const std::string& message) const;
  void warn(const std::string& message) const;
  void error(const std::string& message) const;

  [[nodiscard]] const Redactor& redact() const { return redact_; }

 private:
  Redactor redact_;
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace muster
