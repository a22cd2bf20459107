// Command lines as text. No shell ever runs; these only read and write its quoting.
#pragma once

#include "muster/text.hpp"

namespace muster {

/// Splits by POSIX quoting, expanding nothing. Throws a usage error for an open quote or an unquoted shell operator.
Strings split_words(std::string_view line);

/// The inverse, for showing a command.
std::string quote_words(const Strings& words);

}  // namespace muster
