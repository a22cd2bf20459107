#include "probes/exact_product.hpp"

#include <cmath>

#include "base/seeded.hpp"

namespace muster::preflight {
namespace {

constexpr int largest_factor = 45;

std::vector<float> whole_numbers(std::size_t count, std::uint64_t seed) {
  Seeded random({seed});
  std::vector<float> values(count);
  for (float& value : values)
    value = static_cast<float>(static_cast<int>(random.next() % (2 * largest_factor + 1)) - largest_factor);
  return values;
}

std::int64_t weighted_sum(std::span<const float> row) {
  std::int64_t sum = 0;
  std::int64_t weight = 0;
  for (const float value : row) sum += static_cast<std::int64_t>(value) * ++weight;
  return sum;
}

}  // namespace

ExactProduct::ExactProduct(int side)
    : side_(side), a_(whole_numbers(side_ * side_, 1)), b_(whole_numbers(side_ * side_, 2)), row_sums_(side_) {
  for (std::size_t inner = 0; inner < side_; ++inner) {
    const std::int64_t of_b = weighted_sum(std::span(b_).subspan(inner * side_, side_));
    for (std::size_t row = 0; row < side_; ++row)
      row_sums_[row] += static_cast<std::int64_t>(a_[inner * side_ + row]) * of_b;
  }
}

bool ExactProduct::is_right(std::span<const float> row, std::int64_t expected_sum) const {
  const auto largest = static_cast<float>(side_ * largest_factor * largest_factor);
  for (const float value : row) {
    const bool is_whole = std::abs(value) <= largest && value == static_cast<float>(static_cast<int>(value));
    if (!is_whole) return false;
  }
  return weighted_sum(row) == expected_sum;
}

int ExactProduct::count_wrong_rows(std::span<const float> result) const {
  int wrong = 0;
  for (std::size_t row = 0; row < side_; ++row)
    wrong += is_right(result.subspan(row * side_, side_), row_sums_[row]) ? 0 : 1;
  return wrong;
}

}  // namespace muster::preflight
