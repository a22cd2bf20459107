#pragma once

#include "frameworks/plan.hpp"
#include "io/stream.hpp"

namespace muster {

/// Polls a plan's gate until it opens or `timeout` has passed.
class GateKeeper {
 public:
  /// `done` gets "" when the gate has opened, else the reason why it has not.
  GateKeeper(EventLoop& loop, Gate gate, Duration timeout, std::function<void(const std::string&)> done);

 private:
  void ask();
  void read_answer();
  void finish(const std::string& reason);

  EventLoop& loop_;
  Gate gate_;
  std::function<void(const std::string&)> done_;
  Subscription deadline_;
  Subscription pending_;
  std::unique_ptr<Stream> stream_;
  std::string answer_;
  std::int64_t count_ = 0;
};

}  // namespace muster
