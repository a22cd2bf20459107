// Command lines, read leniently: platforms respell what they pass. `_` equals `-`, 128.0 is a whole number, False is
// false, and the last value wins. Options are never abbreviated.
#pragma once

#include "base/environment.hpp"
#include "base/time.hpp"

namespace muster::cli {

struct Option {
  std::string name;
  std::string value;  // its name in the help; "" for a flag
  std::string help;
  bool from_environment = false;  // also read from MUSTER_OPT_<NAME>
};

using Options = std::vector<Option>;

Options operator+(Options first, const Options& second);

/// Parsed options. Every reader throws a usage error that names the option and what was expected.
class Arguments {
 public:
  /// What becomes of words that are no options. Whatever follows `--` always goes to rest().
  enum class Words : std::uint8_t {
    end_options,    // the first begins rest()
    among_options,  // each goes to rest()
    ignored,        // as are unknown options
  };

  Arguments(const Options& options, const Strings& words, const Environment& env, Words others = Words::end_options);

  [[nodiscard]] const Strings& rest() const { return rest_; }
  [[nodiscard]] bool has(std::string_view name) const { return values_.contains(name); }
  [[nodiscard]] Strings all(std::string_view name) const;
  [[nodiscard]] std::string text(std::string_view name, std::string_view fallback = "") const;
  [[nodiscard]] std::string one_of(std::string_view name, const Strings& choices) const;  // the first is the default
  [[nodiscard]] bool flag(std::string_view name) const;
  [[nodiscard]] int integer(std::string_view name, int fallback, int low, int high) const;
  [[nodiscard]] double number(std::string_view name, double fallback, double low, double high) const;
  [[nodiscard]] Duration duration(std::string_view name, Duration fallback, Duration shortest = 0s) const;

 private:
  [[nodiscard]] std::string source(std::string_view name) const;

  std::map<std::string, Strings, std::less<>> values_;
  StringMap variables_;  // by option: the variable that its value came from
  Strings rest_;
};

/// These name `source` in their errors.
int read_integer(std::string_view source, std::string_view text, int low, int high);
Duration read_duration(std::string_view source, std::string_view text);

}  // namespace muster::cli
