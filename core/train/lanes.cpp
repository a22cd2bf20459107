#include "train/lanes.hpp"

#include <algorithm>
#include <numeric>

#include "base/seeded.hpp"

namespace muster::train {

Lanes::Lanes(int rows, int batch_size, std::uint64_t seed, int rank, int world_size)
    : rows_(rows),
      lanes_(std::min(rows, batch_size)),
      seed_(seed),
      first_(static_cast<int>(std::int64_t{lanes_} * rank / world_size)),
      end_(static_cast<int>(std::int64_t{lanes_} * (rank + 1) / world_size)) {
  std::vector<std::int32_t> deck(rows);
  std::iota(deck.begin(), deck.end(), 0);
  Seeded({seed, Seeded::dealing}).shuffle(deck);
  for (int lane = first_; lane < end_; ++lane) {
    for (std::size_t at = lane; at < deck.size(); at += lanes_) own_rows_.push_back(deck[at]);
  }
}

int Lanes::own_rows_in(int step) const {
  return step < rows_ / lanes_ ? own_lanes() : std::clamp(rows_ % lanes_ - first_, 0, own_lanes());
}

std::vector<std::int32_t> Lanes::order(int epoch) const {
  std::vector<std::int32_t> positions(own_rows_.size());
  std::vector<std::int32_t> shuffled;
  for (int lane = first_, start = 0; lane < end_; start += length_of(lane++)) {
    shuffled.resize(length_of(lane));
    std::iota(shuffled.begin(), shuffled.end(), start);
    Seeded({seed_, Seeded::shuffling, static_cast<std::uint64_t>(epoch), static_cast<std::uint64_t>(lane)})
        .shuffle(shuffled);
    for (std::size_t step = 0; step < shuffled.size(); ++step)
      positions[step * own_lanes() + (lane - first_)] = shuffled[step];
  }
  return positions;
}

}  // namespace muster::train
