#include "preflight/solo_tests.hpp"

namespace muster::preflight {
namespace {

constexpr int tries_of_a_slow_subject = 3;

double least_share_of_usual_rate(const Probe& probe) {
  if (probe.test == Test::within_node) return 0.75;
  // A core loses about a third of its speed while a stranger's program runs on its other hardware thread.
  return probe.devices.front().gpu == cpu ? 0.55 : 0.85;
}

}  // namespace

bool SoloTests::Subject::is_slow() const {
  return has_passed() && reading.rate < least_share_of_usual_rate(probe) * usual_rate;
}

SoloTests::SoloTests(const std::vector<Probe>& probes, const Measurements& measurements) {
  std::map<Probe, Subject> by_probe;
  for (const Probe& probe : probes) by_probe[probe].probe = probe;
  for (const auto& [probe, reading] : measurements) {
    const auto found = by_probe.find(probe);
    if (found == by_probe.end()) continue;
    Subject& subject = found->second;
    ++subject.tries;
    if (reading.has_failed() || reading.rate >= subject.reading.rate) subject.reading = reading;
  }
  for (auto& [probe, subject] : by_probe) {
    const int gpu = probe.devices.front().gpu;
    ++subjects_by_gpu_[gpu];
    passes_by_gpu_[gpu] += subject.has_passed() ? 1 : 0;
    subjects_.push_back(std::move(subject));
  }
  find_usual_rates();
}

// Of an even number it takes the faster of the middle two, so that one of two subjects can be slow.
void SoloTests::find_usual_rates() {
  const auto kind_of = [](const Subject& one) { return std::pair(one.reading.model, one.probe.devices.size()); };
  std::map<std::pair<std::string, std::size_t>, std::vector<double>> rates;
  for (const Subject& subject : subjects_) {
    if (subject.has_passed()) rates[kind_of(subject)].push_back(subject.reading.rate);
  }
  for (auto& [kind, of_kind] : rates) std::ranges::sort(of_kind);
  for (Subject& subject : subjects_) {
    if (!subject.has_passed()) continue;
    const std::vector<double>& of_kind = rates.at(kind_of(subject));
    subject.usual_rate = of_kind[of_kind.size() / 2];
  }
}

std::vector<Probe> SoloTests::next_probes() const {
  std::vector<Probe> probes;
  for (const Subject& subject : subjects_) {
    const bool is_in_doubt = subject.is_slow() && subject.tries < tries_of_a_slow_subject;
    // A device may have been busy, or the node short of memory, for just that moment.
    const bool may_be_transient = subject.reading.fault == Fault::error && subject.tries == 1;
    if (subject.tries == 0 || is_in_doubt || may_be_transient) probes.push_back(subject.probe);
  }
  return probes;
}

// The best witness is the device of the same number on another node. Where there is none, any other GPU will do.
bool SoloTests::has_witness_against(const Subject& failed) const {
  const int gpu = failed.probe.devices.front().gpu;
  if (gpu == cpu || subjects_by_gpu_.at(gpu) > 1) return passes_by_gpu_.at(gpu) > 0;
  return std::ranges::any_of(passes_by_gpu_,
                             [](const auto& passes) { return passes.first != cpu && passes.second > 0; });
}

}  // namespace muster::preflight
