#pragma once

#include "rendezvous/leader_context.hpp"

namespace muster {

/// Keeps the nodes that an elastic job does not need ready to step in. They set up meanwhile, learn what the workers
/// import, and are told of each round, so that they can tell a new leader.
class Reserves {
 public:
  explicit Reserves(LeaderContext& context) : context_(context) {}

  /// Those that have not heard of the running round yet.
  void brief(bool again = false);
  /// Has the idle ones check their health again, from time to time.
  void tick();
  void pass_on(const message::Imports& imports);

 private:
  LeaderContext& context_;
  Time last_check_{};
  std::optional<message::Imports> imports_;
};

}  // namespace muster
