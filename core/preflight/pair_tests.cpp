#include "preflight/pair_tests.hpp"

namespace muster::preflight {
namespace {

constexpr double least_share_of_usual_link = 0.75;
constexpr std::size_t readings_for_blame = 3;
constexpr std::size_t partners_for_blame = 2;
constexpr std::size_t most_readings = 5;
// With fewer, one bad node could be in all of them, and would set the standard.
constexpr std::size_t pairs_for_usual_rate = 3;
// Beyond this many bytes a second, one TCP stream measures how busy the processors are, and not the link.
constexpr double fastest_telling_stream = 1e9;

double upper_quartile(std::vector<double> rates) {
  if (rates.empty()) return 0;
  std::ranges::sort(rates);
  return rates[rates.size() * 3 / 4];
}

}  // namespace

PairTests::PairTests(Test test, const std::set<int>& nodes, std::set<int> rails, const Measurements& measurements)
    : test_(test), nodes_(nodes) {
  if (nodes.size() < 2) rails.clear();
  for (const int rail : rails) {
    rails_[rail] = {};
    for (const int node : nodes) ends_[{node, rail}] = {};
  }
  const auto is_end = [this](DeviceId device) { return ends_.contains(device); };
  for (const Measurement& measurement : measurements) {
    if (measurement.probe.test == test && std::ranges::all_of(measurement.probe.devices, is_end)) add(measurement);
  }
  find_usual_rates();
  for (const Measurement& measurement : measurements_) {
    if (!is_good(measurement)) continue;
    for (const DeviceId device : measurement.probe.devices) ends_.at(device).is_proven = true;
  }
  for (const auto& [device, end] : ends_) {
    if (is_to_blame(device)) blamed_rails_.try_emplace(device.node, device.gpu);
  }
}

void PairTests::add(const Measurement& measurement) {
  const DeviceId one = measurement.probe.devices.front();
  const DeviceId other = measurement.probe.devices.back();
  for (const auto& [device, partner] : {std::pair(one, other), std::pair(other, one)}) {
    End& end = ends_.at(device);
    if (end.partners.empty() || measurement.reading.rate > end.best.rate) end.best = measurement.reading;
    end.partners.push_back(partner.node);
    if (measurement.probe.is_alone) end.has_been_alone = true;
  }
  rails_.at(one.gpu).pairs.insert(std::minmax(one.node, other.node));
  measurements_.push_back(measurement);
}

// Each end counts once, with its best, so that the many readings of a bad one do not lower the standard.
void PairTests::find_usual_rates() {
  std::map<int, std::vector<double>> by_rail;
  std::vector<double> of_all_rails;
  for (const auto& [device, end] : ends_) {
    if (end.best.rate == 0) continue;
    by_rail[device.gpu].push_back(end.best.rate);
    of_all_rails.push_back(end.best.rate);
  }
  for (const auto& [rail, rates] : by_rail) {
    // Two nodes make one pair, which can only be held against the other rails.
    const double usual = upper_quartile(nodes_.size() == 2 ? of_all_rails : rates);
    rails_.at(rail).usual_rate = test_ == Test::tcp_link ? std::min(usual, fastest_telling_stream) : usual;
  }
}

// The time that a transfer has waited for a processor is not the link's fault.
bool PairTests::is_good(const Measurement& measurement) const {
  const Reading& reading = measurement.reading;
  const double expected_rate = usual_rate(measurement.probe) * (1 - reading.share_without_cpu);
  return !reading.has_failed() && reading.rate >= least_share_of_usual_link * expected_rate;
}

bool PairTests::is_to_blame(DeviceId device) const {
  const End& end = ends_.at(device);
  if (end.is_proven || !end.has_been_alone || end.partners.size() < readings_for_blame) return false;
  std::set<int> proven_partners;
  for (const int partner : end.partners) {
    if (ends_.at({partner, device.gpu}).is_proven) proven_partners.insert(partner);
  }
  return proven_partners.size() >= partners_for_blame;
}

std::set<int> PairTests::rails_in_doubt(int node) const {
  const std::size_t possible_pairs = nodes_.size() * (nodes_.size() - 1) / 2;
  std::set<int> in_doubt;
  for (const auto& [number, rail] : rails_) {
    const End& end = ends_.at({node, number});
    const bool has_enough_pairs = rail.pairs.size() >= std::min(possible_pairs, pairs_for_usual_rate);
    const bool works_nowhere = has_enough_pairs && rail.usual_rate == 0;
    const bool is_given_up = end.partners.size() >= most_readings && (end.has_been_alone || end.is_proven);
    if (works_nowhere || is_given_up || (has_enough_pairs && end.is_proven)) continue;
    // Rails may share an adapter and slow each other down, so the reading that decides is taken alone.
    if (!end.is_proven && end.partners.size() + 1 >= readings_for_blame) return {number};
    in_doubt.insert(number);
  }
  return in_doubt;
}

// The best is one that the node has not met, and that has had no bad readings alone.
std::optional<int> PairTests::choose_partner(int node, const std::set<int>& rails, const std::set<int>& free) const {
  const std::vector<int>& met = ends_.at({node, *rails.begin()}).partners;
  std::optional<int> best;
  std::ptrdiff_t least_cost = 0;
  for (const int partner : free) {
    const auto is_suspect = [&](int rail) {
      const End& end = ends_.at({partner, rail});
      return !end.is_proven && !end.partners.empty();
    };
    const std::ptrdiff_t cost = 2 * std::ranges::count(met, partner) + (std::ranges::any_of(rails, is_suspect) ? 1 : 0);
    if (cost == 0) return partner;
    if (best && cost >= least_cost) continue;
    best = partner;
    least_cost = cost;
  }
  return best;
}

std::vector<Probe> PairTests::next_probes() const {
  if (rails_.empty()) return {};
  std::set<int> free = nodes_;
  for (const auto& [node, rail] : blamed_rails_) free.erase(node);
  // Of an odd number one node sits out, and it chooses first in the next round.
  std::vector<int> choosers(free.begin(), free.end());
  const int first_rail = rails_.begin()->first;
  std::ranges::stable_sort(choosers, {}, [&](int node) { return ends_.at({node, first_rail}).partners.size(); });

  std::vector<Probe> probes;
  for (const int node : choosers) {
    const std::set<int> rails = rails_in_doubt(node);
    if (rails.empty() || free.erase(node) == 0) continue;
    const std::optional<int> partner = choose_partner(node, rails, free);
    if (!partner) break;
    free.erase(*partner);
    for (const int rail : rails)
      probes.push_back({test_, {{node, rail}, {*partner, rail}}, /*is_alone=*/rails.size() == 1});
  }
  return probes;
}

std::vector<Finding> PairTests::findings() const {
  std::vector<Finding> findings;
  for (const auto& [node, rail] : blamed_rails_)
    findings.push_back({test_, {node, rail}, ends_.at({node, rail}).best, rails_.at(rail).usual_rate});
  return findings;
}

// A slow reading between two ends that have both been fast with others was a moment's congestion.
Measurements PairTests::unexplained() const {
  const auto is_blamed = [this](DeviceId device) { return blamed_rails_.contains(device.node); };
  const auto is_proven = [this](DeviceId device) { return ends_.at(device).is_proven; };
  Measurements left;
  for (const Measurement& measurement : measurements_) {
    const std::vector<DeviceId>& devices = measurement.probe.devices;
    if (is_good(measurement) || std::ranges::any_of(devices, is_blamed)) continue;
    if (measurement.reading.has_failed() || !std::ranges::all_of(devices, is_proven)) left.push_back(measurement);
  }
  return left;
}

}  // namespace muster::preflight
