#include "worker/checked_sums.hpp"

#include <array>

namespace muster {

std::optional<std::size_t> find_wrong_sum(Device& device, float* data, std::size_t count, std::size_t rank,
                                          std::size_t ranks) {
  constexpr std::size_t period = 7;
  std::vector<float> values(count);
  for (std::size_t at = 0; at < count; ++at) values[at] = static_cast<float>((at + rank) % period);
  device.upload(data, values);
  device.all_reduce(data, count);
  values = device.download(data, count);

  std::array<float, period> sums{};
  for (std::size_t at = 0; at < period; ++at) {
    for (std::size_t other = 0; other < ranks; ++other) sums[at] += static_cast<float>((at + other) % period);
  }
  for (std::size_t at = 0; at < count; ++at) {
    if (values[at] != sums[at % period]) return at;
  }
  return std::nullopt;
}

}  // namespace muster
