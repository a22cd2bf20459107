// What a trainer's LauncherArbiter and the leader's LaunchMatcher tell each other.
#pragma once

#include "topology/roster.hpp"

namespace muster::message {

/// Its command has come to a launcher.
struct AskLaunch {
  /// Only one that is held needs an answer. The others run alone already.
  enum class State : std::uint8_t { held, released, unhooked };

  Round round;
  State state = State::held;
  int id = 0;                   // Counts this replica's launchers.
  std::string title;            // Such as "torchrun train.py".
  std::uint64_t outline = 0;    // A hash of that, its kind of cluster, and the names of its program's options.
  std::uint64_t arguments = 0;  // A hash of its program's arguments.
  int copy = 0;                 // Which of the replica's copies of the command has started it.
  int worlds_joined = 0;        // By that copy so far.
  bool wants_peers = false;     // Its own flags ask for several nodes.
  bool has_sibling = false;     // The replica is about to tell of another, which was started with it.
  int free_port = 0;
  static auto fields(auto& self) {
    return std::tie(self.round, self.state, self.id, self.title, self.outline, self.arguments, self.copy,
                    self.worlds_joined, self.wants_peers, self.has_sibling, self.free_port);
  }
};

/// One of its workers is joining a world by itself, for the `count`th time in this round.
struct JoinedWorld {
  Round round;
  int count = 0;
  static auto fields(auto& self) { return std::tie(self.round, self.count); }
};

struct AnswerLaunch {
  enum class Verdict : std::uint8_t {
    together,  // Every node has come to it, so it gets the job's cluster.
    alone,     // No other node will.
    side_job,  // The workers are in a world already.
  };

  Round round;
  int id = 0;
  Verdict verdict = Verdict::alone;
  int port = 0;  // On the leader, if together.
  static auto fields(auto& self) { return std::tie(self.round, self.id, self.verdict, self.port); }
};

}  // namespace muster::message
