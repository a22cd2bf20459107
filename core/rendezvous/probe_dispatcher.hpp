#pragma once

#include "rendezvous/leader_context.hpp"

namespace muster {

/// Has the replicas of some idle nodes run probes, and collects what those measure.
class ProbeDispatcher {
 public:
  ProbeDispatcher(LeaderContext& context, const NodeSet& nodes);

  void start(const std::vector<preflight::Probe>& probes);
  void handle(const Seat& seat, const message::Probed& answer);
  /// A probe that is past its deadline has hung.
  void tick();
  /// For a node that has gone. Its partners' readings with it say nothing about them, and are dropped too.
  void forget(int node);
  void stop_all();

  [[nodiscard]] bool is_busy() const { return !running_.empty(); }
  [[nodiscard]] const preflight::Nodes& nodes() const { return nodes_; }
  [[nodiscard]] const preflight::Measurements& measurements() const { return measurements_; }

 private:
  struct Running {
    preflight::Probe probe;
    Duration age{};
    bool has_meeting = false;
    std::map<int, preflight::Reading> readings;  // By rank.
  };

  void assign(std::uint64_t id, int rank, const std::string& meeting);
  void conclude(std::uint64_t id, const preflight::Reading& reading);
  void stop(std::uint64_t id);
  [[nodiscard]] bool has_silent_party(const preflight::Probe& probe);

  LeaderContext& context_;
  Time last_tick_;
  preflight::Nodes nodes_;
  std::map<preflight::DeviceId, Replica> owners_;
  std::map<std::uint64_t, Running> running_;
  preflight::Measurements measurements_;
};

}  // namespace muster
