// What a worker appends to MUSTER_METRICS.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/time.hpp"
#include "muster/error.hpp"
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

/// Reads growing files of lines such as {"step": 3, "loss": 0.2}.
class MetricsReader {
 public:
  enum class Mode : std::uint8_t {
    whole,
    skim,  // Far faster. Of a backlog it gives the last lines, and before those little more than each metric's latest.
  };

  MetricsReader(const MetricsFiles& files, Warn warn) : files_(files), warn_(std::move(warn)) {}

  /// The metrics of the next lines, if there are any yet. With `to_the_end`, the last line needs no line break.
  std::optional<Metrics> next(Mode mode, bool to_the_end);
  [[nodiscard]] std::int64_t unread_bytes() const;
  [[nodiscard]] bool has_skipped() const { return has_skipped_; }

 private:
  using Lines = std::vector<std::string_view>;

  struct Position {
    std::int64_t offset = 0;
    std::string before;  // The bytes that end there.
  };

  std::string next_lines(bool to_the_end);
  std::string read_from(int file, Position& position, bool to_the_end);
  void skim(const Lines& lines, Metrics& metrics);
  bool read_line(std::string_view line, std::int64_t number, Metrics& metrics) const;
  void read_unfinished(std::string_view line, std::int64_t number, Metrics& metrics) const;
  bool read_object(std::string_view text, std::int64_t number, Metrics& metrics) const;

  const MetricsFiles& files_;
  Warn warn_;
  std::vector<Position> positions_;  // One for each file.
  std::int64_t lines_ = 0;
  bool has_skipped_ = false;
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

}  // namespace muster
