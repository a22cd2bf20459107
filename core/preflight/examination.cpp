#include "preflight/examination.hpp"

namespace muster::preflight {

std::vector<Probe> probes_of_devices(const Nodes& nodes) {
  std::vector<Probe> probes;
  for (const auto& [number, node] : nodes) {
    if (node.gpus.empty()) probes.push_back({Test::products, {{number, cpu}}});
    for (const int gpu : node.gpus) probes.push_back({Test::products, {{number, gpu}}});
  }
  return probes;
}

Examination::Examination(Nodes nodes, const Measurements& measurements) : nodes_(std::move(nodes)) {
  for (const auto& [number, node] : nodes_) sound_nodes_.insert(number);
  devices_ = SoloTests(probes_of_devices(nodes_), measurements);
  sort_out(devices_);
  within_nodes_ = SoloTests(probes_within_nodes(), measurements);
  sort_out(within_nodes_);

  std::set<int> with_gpus = sound_nodes_;
  std::erase_if(with_gpus, [this](int node) { return nodes_.at(node).gpus.empty(); });
  const std::set<int> gpus = common_gpus(with_gpus);
  if (do_gpus_work_ && !gpus.empty()) {
    links_ = PairTests(Test::gpu_link, with_gpus, gpus, measurements);
  } else {
    links_ = PairTests(Test::tcp_link, sound_nodes_, {cpu}, measurements);
  }
  std::ranges::copy(links_.findings(), std::back_inserter(findings_));
}

void Examination::sort_out(const SoloTests& tests) {
  for (const SoloTests::Subject& subject : tests.subjects()) {
    const Finding finding = subject.finding();
    if (subject.is_slow()) findings_.push_back(finding);
    if (!subject.reading.has_failed()) continue;
    if (tests.has_witness_against(subject)) {
      findings_.push_back(finding);
      sound_nodes_.erase(finding.device.node);
    } else {
      shared_failures_.push_back(finding);
      if (finding.device.gpu != cpu) do_gpus_work_ = false;
    }
  }
}

std::vector<Probe> Examination::probes_within_nodes() const {
  std::vector<Probe> probes;
  for (const int node : sound_nodes_) {
    Probe probe{.test = Test::within_node};
    for (const int gpu : nodes_.at(node).gpus) probe.devices.push_back({node, gpu});
    if (do_gpus_work_ && probe.devices.size() > 1) probes.push_back(probe);
  }
  return probes;
}

std::set<int> Examination::common_gpus(const std::set<int>& nodes) const {
  std::map<int, std::size_t> holders;
  for (const int node : nodes) {
    for (const int gpu : nodes_.at(node).gpus) ++holders[gpu];
  }
  std::set<int> common;
  for (const auto& [gpu, count] : holders) {
    if (count == nodes.size()) common.insert(gpu);
  }
  return common;
}

std::vector<Probe> Examination::next_probes() const {
  std::vector<Probe> probes = devices_.next_probes();
  if (probes.empty()) probes = within_nodes_.next_probes();
  if (probes.empty()) probes = links_.next_probes();
  return probes;
}

}  // namespace muster::preflight
