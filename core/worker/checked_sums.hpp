#pragma once

#include <optional>

#include "muster/device.hpp"

namespace muster {

/// Makes one all-reduce of small whole numbers, whose sums are exact in any order. Returns the place of the first that
/// is wrong on this rank. All ranks must call it together.
std::optional<std::size_t> find_wrong_sum(Device& device, float* data, std::size_t count, std::size_t rank,
                                          std::size_t ranks);

}  // namespace muster
