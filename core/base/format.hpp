// Numbers and tables for people to read.
#pragma once

#include "muster/text.hpp"

namespace muster {

std::string fixed(double value, int decimals);
std::string significant(double value, int digits);

/// "1 worker", "2 workers".
std::string count_of(std::int64_t count, std::string_view noun);

/// Lines with the cells in aligned columns.
std::string table(const std::vector<Strings>& rows);

}  // namespace muster
