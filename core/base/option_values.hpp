// The values of options, read leniently, since platforms respell what they pass: 128.0 is a whole number, False is
// false, and the last value wins.
#pragma once

#include <memory>

#include "base/environment.hpp"
#include "base/time.hpp"
#include "muster/error.hpp"

namespace muster {

struct OptionMistake {
  std::string option;  // Its name, such as "join-timeout".
  std::string message;
  std::string cure;  // It may be "".
  Strings related;   // The other options whose values make it a mistake.
};

class OptionError : public Error {
 public:
  explicit OptionError(OptionMistake mistake)
      : Error(exit_status::usage, mistake.message + (mistake.cure.empty() ? "" : "; " + mistake.cure)),
        mistake_(std::make_shared<const OptionMistake>(std::move(mistake))) {}
  [[nodiscard]] const OptionMistake& mistake() const { return *mistake_; }

 private:
  std::shared_ptr<const OptionMistake> mistake_;  // An exception must be copied without throwing.
};

/// By names such as "join-timeout". Every reader throws an OptionError that names the flag or variable at fault.
class OptionValues {
 public:
  void add(const std::string& name, std::string value);
  /// Takes the value of MUSTER_OPT_JOIN_TIMEOUT for "join-timeout", unless the option has one already.
  void add_from_environment(const std::string& name, const Environment& env);
  void erase(const std::string& name) { values_.erase(name); }

  [[nodiscard]] bool has(std::string_view name) const { return values_.contains(name); }
  /// Whether it has been given, and not by its variable.
  [[nodiscard]] bool is_typed(std::string_view name) const { return has(name) && !variables_.contains(name); }
  [[nodiscard]] Strings all(std::string_view name) const;
  [[nodiscard]] std::string text(std::string_view name, std::string_view fallback = "") const;
  /// The first of the choices is the default.
  [[nodiscard]] std::string one_of(std::string_view name, const Strings& choices) const;
  [[nodiscard]] bool flag(std::string_view name) const;
  [[nodiscard]] int integer(std::string_view name, int fallback, int low, int high) const;
  [[nodiscard]] double number(std::string_view name, double fallback, double low, double high) const;
  [[nodiscard]] Duration duration(std::string_view name, Duration fallback, Duration shortest = 0s) const;
  /// For a reader of another kind, which is given the option's text. What it throws becomes that option's mistake.
  auto parse(std::string_view name, const auto& read, std::string_view fallback = "") const {
    try {
      return read(text(name, fallback));
    } catch (const Error& error) {
      throw OptionError({.option = std::string(name), .message = error.what()});
    }
  }
  /// Says that the option's value is not the `expected`.
  [[nodiscard]] OptionError wrong_value(std::string_view name, const std::string& expected) const;

 private:
  [[nodiscard]] std::string source(std::string_view name) const;

  std::map<std::string, Strings, std::less<>> values_;
  StringMap variables_;  // by option: the variable that its value came from
};

/// These name `source` in their errors.
int read_integer(std::string_view source, std::string_view text, int low, int high);
Duration read_duration(std::string_view source, std::string_view text);

}  // namespace muster
