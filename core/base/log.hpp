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
  enum class Level : std::uint8_t { debug, info, warning, error };
  using Sink = std::function<void(std::string)>;

  /// Messages below `level` are dropped.
  Log(Redactor redact, Format format, Level level, Sink sink);
  /// These write straight to stderr.
  explicit Log(Redactor redact, Format format = Format::text, Level level = Level::info);
  explicit Log(const Environment& env, Level level = Level::info) : Log(Redactor(env), Format::text, level) {}

  /// JSON where the platform's log collector reads it, unless a person does.
  static Format format_for(const Habits& habits, bool on_terminal) {
    return habits.json_logs && !on_terminal ? Format::json : Format::text;
  }

  void set_level(Level level);
  [[nodiscard]] bool shows(Level level) const;
  void write(Level level, const std::string& message) const;

  /// For each decision, message and signal. The parts are joined only if the line is shown.
  void debug(const auto&... parts) const {
    if (shows(Level::debug)) write(Level::debug, cat(parts...));
  }
  void info(const std::string& message) const { write(Level::info, message); }
  void warn(const std::string& message) const { write(Level::warning, message); }
  /// A warning, or an error if warnings are not shown.
  void tell_loss(const std::string& message) const {
    write(shows(Level::warning) ? Level::warning : Level::error, message);
  }
  void error(const std::string& message) const { write(Level::error, message); }

  [[nodiscard]] std::uint64_t messages_written() const { return messages_written_; }
  [[nodiscard]] const Redactor& redact() const { return redact_; }

 private:
  Redactor redact_;
  std::shared_ptr<spdlog::logger> logger_;
  mutable std::uint64_t messages_written_ = 0;
};

}  // namespace muster
