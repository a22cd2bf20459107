// Command lines. Platforms respell what they pass, so `_` equals `-` in an option's name, and a flag may be followed
// by Python's True or False. Options are never abbreviated.
#pragma once

#include "base/option_values.hpp"

namespace muster::cli {

struct Option {
  std::string name;
  std::string value;  // its name in the help; "" for a flag
  std::string help;
  bool from_environment = false;  // also read from MUSTER_OPT_<NAME>
  Strings choices;                // its values, if they are few and fixed

  [[nodiscard]] bool is_flag() const { return value.empty(); }
};

using Options = std::vector<Option>;

Options operator+(Options first, const Options& second);

/// The same options, each of which also reads its variable.
Options with_variables(Options options);

/// The options as a table for the help.
std::string describe_options(const Options& options);

/// A parsed command line.
class Arguments : public OptionValues {
 public:
  /// What becomes of words that are no options. Whatever follows `--` always goes to rest().
  enum class Words : std::uint8_t {
    end_options,    // the first one and all that follow it go to rest()
    checked,        // likewise, and mistakes go to mistakes() instead of being thrown
    among_options,  // each goes to rest()
    ignored,        // likewise, and unknown options are dropped instead of refused
  };

  /// Throws an OptionError.
  Arguments(const Options& options, const Strings& words, const Environment& env, Words others = Words::end_options);

  [[nodiscard]] const Strings& rest() const { return rest_; }
  [[nodiscard]] const std::vector<OptionMistake>& mistakes() const { return mistakes_; }

 private:
  Strings rest_;
  std::vector<OptionMistake> mistakes_;
};

}  // namespace muster::cli
