#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace muster::preflight {

/// A product a' b of two square matrices, for which every healthy device must give the same bits.
///
/// Their values are whole numbers from -45 to 45, which bf16 holds exactly. A sum of up to 8,192 of their products is
/// below 2^24, so a float holds it exactly too, in whichever order it is added up. No tolerance is needed.
///
/// Nor is a second product. For any weights w, (a' b) w equals a' (b w), and the latter is cheap. One wrong value
/// changes its row's weighted sum, and so do two that have changed places.
class ExactProduct {
 public:
  explicit ExactProduct(int side);

  [[nodiscard]] const std::vector<float>& a() const { return a_; }
  [[nodiscard]] const std::vector<float>& b() const { return b_; }
  [[nodiscard]] int count_wrong_rows(std::span<const float> result) const;

 private:
  [[nodiscard]] bool is_right(std::span<const float> row, std::int64_t expected_sum) const;

  std::size_t side_;
  std::vector<float> a_;
  std::vector<float> b_;
  std::vector<std::int64_t> row_sums_;
};

}  // namespace muster::preflight
