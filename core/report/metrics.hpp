// What a worker appends to MUSTER_METRICS.
#pragma once

#include <functional>
#include <memory>

#include "base/files.hpp"
#include "base/time.hpp"
#include "muster/text.hpp"

namespace muster {

struct Metric {
  std::string name;
  double value = 0;
  std::int64_t step = 0;
  double time = 0;  // seconds since 1970
};

using Warn = std::function<void(const std::string&)>;

/// Reads a growing file of lines such as {"step": 3, "loss": 0.2}.
class MetricsReader {
 public:
  MetricsReader(fs::path file, Warn warn) : file_(std::move(file)), warn_(std::move(warn)) {}

  /// The metrics of the next lines, if there are any yet. With `to_the_end`, the last line needs no line break.
  std::optional<std::vector<Metric>> next(bool to_the_end);

 private:
  void read_line(std::string_view line, std::vector<Metric>& metrics);

  fs::path file_;
  Warn warn_;
  std::streamoff offset_ = 0;
  std::int64_t lines_ = 0;
};

/// A place that metrics go to. It has a thread to itself, and may block there.
class MetricSink {
 public:
  virtual ~MetricSink() = default;
  /// How long metrics may collect.
  [[nodiscard]] virtual Duration period() const = 0;
  /// Called once a period at least, if need be with nothing. After an Error it is called again with the same metrics.
  virtual void write(const std::vector<Metric>& metrics) = 0;
};

}  // namespace muster
