#pragma once

#include <map>

#include "io/event_loop.hpp"
#include "report/metrics.hpp"
#include "topology/metric_messages.hpp"

namespace muster {

/// In the workers' folder: the file of a replica's first worker. The others' are named metrics-NAME.jsonl.
constexpr const char* first_metrics_file = "metrics.jsonl";

/// Reads the metrics files of this replica's processes, and sends the leader what no lower rank is known to write.
///
/// Most often every rank logs the same names at every step. A replica then sends one batch in a round, learns from the
/// receipt that it is outranked, and from there on skips those lines without parsing them. The files are in the
/// workers' folder, so the event loop reads them itself, for a few milliseconds at a time.
class MetricsForwarder {
 public:
  /// Returns false if there is no leader to take the batch.
  using Send = std::function<bool(const message::MetricBatch&)>;

  MetricsForwarder(EventLoop& loop, fs::path folder, Replica replica, Send send, Warn warn);
  MetricsForwarder(const MetricsForwarder&) = delete;
  MetricsForwarder& operator=(const MetricsForwarder&) = delete;
  ~MetricsForwarder() = default;

  void begin_round(const Roster& roster);
  void received(const message::MetricReceipt& receipt);

  /// Calls back, often at once, when all that has been written is sent, the leader does not answer, or it is
  /// `deadline`. With `to_the_end`, a last line needs no line break. It replaces an earlier call's callback.
  void flush(bool to_the_end, Clock::time_point deadline, Callback done);
  /// Brings the deadline of a flush forward.
  void hurry(Clock::time_point deadline);
  /// Tells the leader that no more will come. Returns false if some metrics were left unsent.
  bool close();

 private:
  struct Source {
    Source(const fs::path& file, const Warn& warn) : files(file), reader(files, warn) {}
    MetricsFiles files;
    MetricsReader reader;
  };

  struct Flush {
    bool to_the_end = false;
    Clock::time_point deadline;
    Callback done;
  };

  enum class State : std::uint8_t { caught_up, behind, waiting_for_receipt, without_leader };

  void work();
  State read_for_a_moment();
  void begin_pass();
  void read(int process, Source& source);
  [[nodiscard]] bool is_wanted(const MetricWriter& writer, const std::string& name) const;
  bool send_batch();

  EventLoop& loop_;
  fs::path folder_;
  Send send_;
  Warn warn_;
  Round round_;
  int place_ = 0;  // As in MetricWriter::replica.

  std::map<std::string, int> processes_;  // By their files' names, as in MetricWriter::process.
  std::map<int, Source> sources_;         // By their processes.
  std::optional<int> next_process_;       // Set during a pass, which reads a piece of each file.
  bool has_backlog_ = false;              // That pass has left some lines unread.
  State state_ = State::caught_up;

  std::map<std::string, MetricWriter> lowest_;  // By the metric's name, in this round.
  message::MetricBatch batch_;
  int unanswered_values_ = 0;
  Clock::time_point last_exchange_;
  std::optional<Flush> flush_;
  Subscription timer_;
};

}  // namespace muster
