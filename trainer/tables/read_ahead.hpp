#pragma once

#include "trainer/tables/reader.hpp"

namespace muster::tables {

/// The same rows and errors, parsed on another thread while the caller is busy with earlier ones. Only these columns
/// can be read: `numbers` as numbers, or as text where they are none, and `texts` as text. One may be in both.
std::unique_ptr<Reader> read_ahead(std::unique_ptr<Reader> source, std::vector<int> numbers, std::vector<int> texts);

}  // namespace muster::tables
