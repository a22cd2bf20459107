// What a worker appends to MUSTER_METRICS.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <unordered_set>

#include "base/environment.hpp"
#include "base/time.hpp"
#include "muster/topology.hpp"
#include "report/metrics_files.hpp"

namespace muster {

struct Metric {
  std::string name;
  double value = 0;
  std::int64_t step = 0;
  double time = 0;  // seconds since 1970
};

using Metrics = std::vector<Metric>;
using Warn = std::function<void(const std::string&)>;

/// Those of one line, as far as they can be read. Without a step of its own, the line has -1.
Metrics metrics_in(std::string_view line);

/// Reads growing files of lines such as {"step": 3, "loss": 0.2}.
///
/// The ranks that a launcher starts share one file, so all but rank 0 begin their lines with {"muster_rank": N. A
/// reader is used either through next(), which leaves those lines out, or through offer_next().
class MetricsReader {
 public:
  enum class Mode : std::uint8_t {
    whole,
    skim,  // Far faster. Of a backlog it gives the last lines, and before those little more than each metric's latest.
  };

  MetricsReader(const MetricsFiles& files, Warn warn) : files_(files), warn_(std::move(warn)) {}

  /// Is given a line's rank and one of its metrics, and says whether it wants that.
  using Take = std::function<bool(int rank, const Metric& metric)>;

  /// The metrics of the next lines, if there are any yet. With `to_the_end`, the last line needs no line break. It
  /// reads only the first `limit` bytes of all the files.
  std::optional<Metrics> next(Mode mode, bool to_the_end, std::int64_t limit = INT64_MAX);
  /// Offers the metrics of the next 64 KiB at most, and returns false if there are no lines yet. Once nothing of a line
  /// was wanted, lines that differ from it only in their numbers are skipped, until forget_unwanted().
  bool offer_next(const Take& take, bool to_the_end);
  void forget_unwanted() { unwanted_shapes_.clear(); }

  [[nodiscard]] std::int64_t unread_bytes() const;
  [[nodiscard]] bool has_skipped() const { return has_skipped_; }

 private:
  using Lines = std::vector<std::string_view>;

  struct Position {
    std::int64_t offset = 0;
    std::string before;  // The bytes that end there.
  };

  [[nodiscard]] std::int64_t bytes_read() const;
  std::string next_lines(bool to_the_end, std::int64_t limit);
  std::string read_from(int file, Position& position, bool to_the_end, std::size_t most);
  void skim(const Lines& lines, Metrics& metrics);
  bool read_line(std::string_view line, std::int64_t number, Metrics& metrics) const;
  void read_unfinished(std::string_view line, std::int64_t number, Metrics& metrics) const;

  const MetricsFiles& files_;
  Warn warn_;
  std::vector<Position> positions_;  // One for each file.
  std::int64_t lines_ = 0;
  bool has_skipped_ = false;
  std::map<int, std::int64_t> lines_by_rank_;
  std::unordered_set<std::uint64_t> unwanted_shapes_;
};

/// A sink's server may well take the same metrics later.
class ServerUnavailable : public Error {
 public:
  /// `retry_after` is how long it has asked to be left alone, or 0.
  explicit ServerUnavailable(const std::string& message, Duration retry_after = 0s)
      : Error(exit_status::unavailable, message), retry_after_(retry_after) {}
  [[nodiscard]] Duration retry_after() const { return retry_after_; }

 private:
  Duration retry_after_;
};

/// A place that metrics go to. It has a thread to itself, and may block there.
class MetricSink {
 public:
  virtual ~MetricSink() = default;
  /// How long metrics may collect.
  [[nodiscard]] virtual Duration period() const = 0;
  [[nodiscard]] virtual std::size_t largest_write() const { return SIZE_MAX; }
  [[nodiscard]] virtual MetricsReader::Mode reading() const { return MetricsReader::Mode::whole; }
  /// Called once a period at least, if need be with nothing. After an Error it is called again.
  virtual void write(std::span<const Metric> metrics) = 0;
  /// Called after the last write. It may throw as that does.
  virtual void finish() {}
};

/// By their names in messages.
using NamedSinks = std::map<std::string, std::unique_ptr<MetricSink>>;
/// Makes those that the platform asks for, and one for event files unless `events_folder` is empty.
using SinkMaker = NamedSinks (*)(const Topology& topology, const Environment& env, const fs::path& events_folder,
                                 const Warn& warn);

}  // namespace muster
