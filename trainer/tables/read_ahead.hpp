#pragma once

#include "trainer/tables/reader.hpp"

namespace muster::tables {

/// Returns a reader with the same rows and errors as `source`, which are parsed on another thread while the caller is
/// busy with earlier ones. Only the listed columns can be read, and a column may be in both lists. Those in `texts` can
/// be read as text. Those in `numbers` can be read as numbers, and as text where a cell turns out to be no number.
std::unique_ptr<Reader> read_ahead(std::unique_ptr<Reader> source, std::vector<int> numbers, std::vector<int> texts);

}  // namespace muster::tables
