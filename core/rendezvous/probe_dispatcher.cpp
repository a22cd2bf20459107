#include "rendezvous/probe_dispatcher.hpp"

#include "base/format.hpp"

namespace muster {
namespace {

// A link is as good as its worse direction, and either end's wait for a processor holds both directions up.
preflight::Reading slowest_of(const std::map<int, preflight::Reading>& readings) {
  preflight::Reading slowest = readings.begin()->second;
  slowest.share_without_cpu = 0;
  for (const auto& [rank, reading] : readings) {
    slowest.rate = std::min(slowest.rate, reading.rate);
    slowest.leaves_rdma_idle = slowest.leaves_rdma_idle || reading.leaves_rdma_idle;
    slowest.share_without_cpu += reading.share_without_cpu;
  }
  return slowest;
}

preflight::Reading made_safe(preflight::Reading reading) {
  const bool has_rate = std::isfinite(reading.rate) && reading.rate > 0;
  if (!reading.has_failed() && !has_rate)
    reading = {.fault = preflight::Fault::error, .error = "its clock gave no usable time"};
  if (reading.has_failed()) reading.rate = 0;
  reading.error = printable(reading.error);
  reading.model = printable(reading.model);
  return reading;
}

}  // namespace

ProbeDispatcher::ProbeDispatcher(LeaderContext& context, const NodeSet& nodes)
    : context_(context), last_tick_(context.now) {
  for (const auto& [replica, seat] : context.seating.all()) {
    if (!replica.is_trainer() || !nodes.contains(seat.node())) continue;
    preflight::Node& node = nodes_[seat.node()];
    node.host = seat.hello.host;
    owners_.try_emplace({seat.node(), preflight::cpu}, replica);
    for (const int gpu : seat.hello.gpus_to_probe) {
      if (owners_.try_emplace({seat.node(), gpu}, replica).second) node.gpus.push_back(gpu);
    }
  }
  const message::Examine examine{std::make_shared<const Roster>(context.roster_of(nodes))};
  context.send_if([&](const Seat& seat) { return seat.replica().is_trainer() && nodes.contains(seat.node()); },
                  examine);
}

void ProbeDispatcher::start(const std::vector<preflight::Probe>& probes) {
  for (const preflight::Probe& probe : probes) {
    const std::uint64_t id = ++context_.last_probe;
    running_[id] = {.probe = probe};
    assign(id, /*rank=*/0, /*meeting=*/"");
  }
}

void ProbeDispatcher::assign(std::uint64_t id, int rank, const std::string& meeting) {
  const preflight::Probe& probe = running_.at(id).probe;
  const preflight::DeviceId device = probe.devices.at(rank);
  context_.send_to(owners_.at(device), message::RunProbe{{.probe = id,
                                                          .test = probe.test,
                                                          .gpu = device.gpu,
                                                          .rank = rank,
                                                          .size = static_cast<int>(probe.devices.size()),
                                                          .first = owners_.at(probe.devices.front()),
                                                          .meeting = meeting,
                                                          .timeout = context_.policy.preflight.timeout}});
}

void ProbeDispatcher::handle(const Seat& seat, const message::Probed& answer) {
  const auto found = running_.find(answer.probe);
  if (found == running_.end()) return;
  Running& running = found->second;
  const std::vector<preflight::DeviceId>& devices = running.probe.devices;
  const bool is_party = answer.rank >= 0 && answer.rank < std::ssize(devices);
  if (!is_party || owners_.at(devices[answer.rank]) != seat.replica()) return;

  if (!answer.meeting.empty()) {
    if (std::exchange(running.has_meeting, true)) return;
    for (int rank = 1; rank < std::ssize(devices); ++rank) assign(answer.probe, rank, answer.meeting);
    return;
  }
  const preflight::Reading reading = made_safe(answer.reading);
  running.readings[answer.rank] = reading;
  if (reading.has_failed()) {
    conclude(answer.probe, reading);
  } else if (running.readings.size() == devices.size()) {
    conclude(answer.probe, slowest_of(running.readings));
  }
}

bool ProbeDispatcher::has_silent_party(const preflight::Probe& probe) {
  return std::ranges::any_of(probe.devices, [&](preflight::DeviceId device) {
    const Seat* owner = context_.seating.find(owners_.at(device));
    return owner == nullptr || context_.now - owner->heard > 2 * context_.policy.heartbeat();
  });
}

// A replica's silence says nothing about its devices, so that time does not count. It ends, or the replica is lost.
void ProbeDispatcher::tick() {
  const Duration gap = context_.now - std::exchange(last_tick_, context_.now);
  std::vector<std::uint64_t> overdue;
  for (auto& [id, running] : running_) {
    if (!has_silent_party(running.probe)) running.age += gap;
    if (running.age >= context_.policy.preflight.timeout) overdue.push_back(id);
  }
  for (const std::uint64_t id : overdue) conclude(id, {.fault = preflight::Fault::hang});
}

void ProbeDispatcher::conclude(std::uint64_t id, const preflight::Reading& reading) {
  measurements_.push_back({running_.at(id).probe, reading});
  stop(id);
}

void ProbeDispatcher::stop(std::uint64_t id) {
  const Running running = std::move(running_.extract(id).mapped());
  for (int rank = 0; rank < std::ssize(running.probe.devices); ++rank) {
    if (!running.readings.contains(rank))
      context_.send_to(owners_.at(running.probe.devices[rank]), message::StopProbe{id});
  }
}

void ProbeDispatcher::stop_all() {
  while (!running_.empty()) stop(running_.begin()->first);
}

void ProbeDispatcher::forget(int node) {
  const auto involves_node = [node](const preflight::Probe& probe) {
    return std::ranges::count(probe.devices, node, &preflight::DeviceId::node) > 0;
  };
  std::vector<std::uint64_t> void_probes;
  for (const auto& [id, running] : running_) {
    if (involves_node(running.probe)) void_probes.push_back(id);
  }
  for (const std::uint64_t id : void_probes) stop(id);
  std::erase_if(measurements_, [&](const preflight::Measurement& one) { return involves_node(one.probe); });
  nodes_.erase(node);
}

}  // namespace muster
