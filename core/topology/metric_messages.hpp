// How the metrics of workers other than the leader's first travel to the leader.
#pragma once

#include "topology/roster.hpp"

namespace muster {

/// Who has written a metric. Of several writers of one name, the lowest counts.
struct MetricWriter {
  int replica = 0;  // Trainers come in the order of their ranks, and then the other roles.
  int process = 0;  // Workers come in the order of their ranks, and then services.
  int rank = 0;     // Among the ranks that a launcher has started, which share one file.

  auto operator<=>(const MetricWriter&) const = default;
  /// Whether it is rank 0, which is the leader's first worker unless that node is unfit.
  [[nodiscard]] bool is_first() const { return *this == MetricWriter{}; }
  static auto fields(auto& self) { return std::tie(self.replica, self.process, self.rank); }
};

namespace message {

struct MetricValue {
  MetricWriter writer;
  std::string name;
  double value = 0;
  std::int64_t step = 0;
  static auto fields(auto& self) { return std::tie(self.writer, self.name, self.value, self.step); }
};

/// From a replica, by way of the coordinator, to the leader's own replica.
struct MetricBatch {
  Replica sender;
  Round round;
  std::vector<MetricValue> values;
  bool is_last = false;  // The job has ended there.
  static auto fields(auto& self) { return std::tie(self.sender, self.round, self.values, self.is_last); }
};

/// The answer to a MetricBatch, which goes back the same way.
struct MetricReceipt {
  Replica sender;  // Of the batch.
  Round round;
  int values = 0;     // How many the batch had.
  Strings outranked;  // A lower replica writes these names in this round, so they need not be sent again.
  static auto fields(auto& self) { return std::tie(self.sender, self.round, self.values, self.outranked); }
};

}  // namespace message
}  // namespace muster
