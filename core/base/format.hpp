// Numbers and tables for people to read.
#pragma once

#include <chrono>

#include "muster/text.hpp"

namespace muster {

std::string fixed(double value, int decimals);
std::string significant(double value, int digits);

/// Such as "512 MiB".
inline std::string mebibytes(std::int64_t bytes) { return cat(bytes >> 20U, " MiB"); }

/// "1 worker", "2 workers".
std::string count_of(std::int64_t count, std::string_view noun);

/// "a, b, c". Of a long list it has the first few, and "and 12 more".
std::string listed(Strings names);

/// Without colours and cursor movements, and with a question mark for any other control character but a tab.
std::string printable(std::string_view line);

/// Those that are not blank, with their indentation and without their line feed.
std::vector<std::string_view> lines_of(std::string_view text);

/// Such as "2026-03-01T09:30:00.250Z".
std::string utc_text(std::chrono::system_clock::time_point time);

/// Lines with the cells in aligned columns.
std::string table(const std::vector<Strings>& rows);

}  // namespace muster
