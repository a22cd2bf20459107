#include "hardware.hpp"

#include <random>

#include "device.hpp"
#include "settings.hpp"

namespace stand_in {
namespace {

// So slow that a second of this clock holds few products, which the CPU has to compute for real.
constexpr double flops_in_a_second = 5e6;
constexpr double bytes_in_a_second = 1e9;

double seconds_so_far = 0;

bool is_planted(const char* fault) { return setting(fault) == selected_gpu(); }

std::mt19937& hardware_random() {
  static std::seed_seq seed = {static_cast<std::size_t>(setting("STAND_IN_SEED").value_or(0)),
                               std::hash<std::string>()(gpu_identity())};
  static std::mt19937 random(seed);
  return random;
}

// Healthy GPUs differ from each other by a few percent, and each from moment to moment.
double speed_now() {
  constexpr double deviation = 0.02;
  static const double own = std::normal_distribution(1.0, deviation)(hardware_random());
  return own * std::normal_distribution(1.0, deviation)(hardware_random());
}

}  // namespace

double gpu_seconds() { return seconds_so_far; }

void spend_on_product(double flops) {
  const double share = is_planted("STAND_IN_SLOW_GPU") ? 0.75 : 1;
  seconds_so_far += flops / (flops_in_a_second * share * speed_now());
}

void spend_on_collective(std::size_t bytes, bool has_slow_link) {
  const double share = has_slow_link ? 0.5 : 1;
  seconds_so_far += static_cast<double>(bytes) / (bytes_in_a_second * share * speed_now());
}

bool has_slow_link() { return is_planted("STAND_IN_SLOW_LINK"); }

bool hangs() { return is_planted("STAND_IN_HANGING_GPU"); }

void flip_a_bit(std::span<std::byte> result) {
  if (!is_planted("STAND_IN_FLIPPING_GPU")) return;
  const std::size_t bit = hardware_random()() % (result.size() * 8);
  result[bit / 8] ^= std::byte{1} << (bit % 8);
}

}  // namespace stand_in
