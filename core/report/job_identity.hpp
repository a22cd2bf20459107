#pragma once

#include "muster/json.hpp"
#include "muster/topology.hpp"

namespace muster {

/// What tells a job's records from those of other jobs in its log folder.
struct JobIdentity {
  std::string job_id;  // The platform's, if it gives one.
  std::string trial;
  std::string leader;  // HOST:PORT, or "" in a job of one replica.
  std::string run;     // New with each leader. It is "" on a replica that has had no roster.

  static JobIdentity of(const Topology& topology);
  /// From an object that add_to() has filled. Keys that it lacks give "".
  static JobIdentity read(const Json& record);
  void add_to(Json& record) const;

  /// Whether the platform gives both one name.
  [[nodiscard]] bool has_id_of(const JobIdentity& other) const;
  /// Whether both meet at one port, which two jobs cannot do at the same time.
  [[nodiscard]] bool has_leader_of(const JobIdentity& other) const;
};

/// A run's id, such as "3fa81c07". It is a digest of the roster's secret, which it does not give away.
std::string run_id(std::uint64_t secret);

}  // namespace muster
