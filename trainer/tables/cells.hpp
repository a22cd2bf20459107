// What the text of one cell means.
#pragma once

#include "muster/text.hpp"

namespace muster::tables {

/// A finite number whose decimal mark is `decimal`. It may have thousands marks, a currency sign, a percent sign, or
/// an accountant's brackets.
std::optional<double> read_number(std::string_view text, char decimal);

/// Whether it is one of the usual ways to say that there is no value, such as "" or NA.
bool is_gap(std::string_view text);
/// Whether it is a spelling of a gap that could as well be the name of a class, such as None or -.
bool is_doubtful_gap(std::string_view text);

}  // namespace muster::tables
