#include "trainer/features/lanes.hpp"

#include "base/seeded.hpp"

namespace muster::train {

Lanes::Lanes(int batch_size, std::uint64_t seed, int rank, int world_size)
    : lanes_(batch_size),
      seed_(seed),
      first_(static_cast<int>(std::int64_t{lanes_} * rank / world_size)),
      end_(static_cast<int>(std::int64_t{lanes_} * (rank + 1) / world_size)) {}

bool Lanes::deal() {
  const bool starts_round = rows_ % lanes_ == 0;
  ++rows_;
  if (starts_round) {
    Seeded random({seed_, Seeded::dealing, static_cast<std::uint64_t>(rows_)});
    next_lane_ = static_cast<int>(random.next() % lanes_);
    dealt_.resize(dealt_.size() + own_lanes(), -1);
  }
  const int lane = next_lane_;
  next_lane_ = lane + 1 == lanes_ ? 0 : lane + 1;
  if (lane < first_ || lane >= end_) return false;
  const std::size_t round_begin = dealt_.size() - own_lanes();
  dealt_[round_begin + (lane - first_)] = own_rows_;
  ++own_rows_;
  return true;
}

std::vector<std::int32_t> Lanes::order(int epoch) const {
  std::vector<std::int32_t> positions(dealt_.size(), -1);
  std::vector<std::int32_t> shuffled;
  const auto stride = static_cast<std::size_t>(own_lanes());
  for (std::size_t lane = 0; lane < stride; ++lane) {
    shuffled.clear();
    for (std::size_t at = lane; at < dealt_.size() && dealt_[at] >= 0; at += stride) shuffled.push_back(dealt_[at]);
    // The seed has the lane's number in the whole batch, so the order is the same whichever rank owns the lane.
    Seeded random({seed_, Seeded::shuffling, static_cast<std::uint64_t>(epoch), first_ + lane});
    random.shuffle(shuffled);
    for (std::size_t step = 0; step < shuffled.size(); ++step) positions[step * stride + lane] = shuffled[step];
  }
  std::erase(positions, -1);
  return positions;
}

}  // namespace muster::train
