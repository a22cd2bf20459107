#pragma once

#include <cstddef>

namespace stand_in {

/// Whether the range lies within one allocation of the runtime.
bool is_allocated(const void* memory, std::size_t bytes);

}  // namespace stand_in
