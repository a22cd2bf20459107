// A GPU's virtual clock, and the faults that a test can plant in it. README.md lists the settings.
#pragma once

#include <cstddef>
#include <span>

namespace stand_in {

/// The seconds that this GPU's work has taken so far. Only products and collectives take any.
double gpu_seconds();
void spend_on_product(double flops);
void spend_on_collective(std::size_t bytes, bool has_slow_link);

/// Whether this GPU's way to other hosts is the one that is planted to be slow.
bool has_slow_link();
bool hangs();
/// Changes one bit of a product's result, if this GPU is the one that is planted to.
void flip_a_bit(std::span<std::byte> result);

}  // namespace stand_in
