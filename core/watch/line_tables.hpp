#pragma once

#include <cstdint>
#include <string_view>

namespace muster {

/// How many lines below a function's first the instruction at `offset` bytes is, by the function's line table. `minor`
/// is the 11 of Python 3.11. A damaged table gives some number.
int lines_below_first(std::string_view table, std::int64_t offset, int minor);

}  // namespace muster
