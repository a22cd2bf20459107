#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>

namespace muster {

/// SplitMix64. Written out because the standard library's shuffles and distributions differ between its versions,
/// and a seed must mean the same on every node and in every release.
class Seeded {
 public:
  enum Purpose : std::uint64_t { weights, dealing, shuffling, holding_out, dropping, sampling };

  /// Each list of keys gives an unrelated sequence.
  Seeded(std::initializer_list<std::uint64_t> keys) {
    for (const std::uint64_t key : keys) state_ = next() ^ key;
  }

  std::uint64_t next() {
    state_ += 0x9e3779b97f4a7c15U;
    std::uint64_t mixed = state_;
    mixed = (mixed ^ (mixed >> 30U)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31U);
  }

  /// Uniform in [0, 1).
  double unit() { return static_cast<double>(next() >> 11U) * 0x1p-53; }
  /// Uniform in [-1, 1).
  float symmetric() { return static_cast<float>(next() >> 40U) * 0x1p-23F - 1; }

  void shuffle(std::span<std::int32_t> items) {
    for (std::size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[next() % left]);
  }

 private:
  std::uint64_t state_ = 0;
};

}  // namespace muster
