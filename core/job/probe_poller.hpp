#pragma once

#include "io/stream.hpp"
#include "plan/plan.hpp"

namespace muster {

/// Asks a plan's readiness probe until it passes or `timeout` has passed.
class ProbePoller {
 public:
  /// `done` gets "" when the probe has passed, else the reason why it has not.
  ProbePoller(EventLoop& loop, ReadinessProbe probe, Duration timeout, std::function<void(const std::string&)> done);

 private:
  void ask();
  void send_request(Fd socket);
  void read_answer();
  void finish(const std::string& reason);

  EventLoop& loop_;
  ReadinessProbe probe_;
  std::function<void(const std::string&)> done_;
  Subscription deadline_;
  Subscription pending_;
  std::unique_ptr<Stream> stream_;
  std::string answer_;
  std::int64_t count_ = 0;
};

}  // namespace muster
