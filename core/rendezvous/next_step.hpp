// What follows a round. With two stages and --max-restarts 1:
//
//   attempt 0, stage 1   succeeds       NextStage
//   attempt 0, stage 2   loses a node   Resize, if enough nodes are left or the platform brings it back
//   attempt 1, stage 1   fails          Restart, which uses the one restart up
//   attempt 2, stage 1   fails          End, with that failure
#pragma once

#include "rendezvous/messages.hpp"

namespace muster {

/// How far a job has come.
struct History {
  int stages = 1;
  Round round;  // The one that runs, or that is being gathered for.
  int restarts = 0;
  int first_unused_attempt = 0;                       // By what the replicas have seen under other leaders.
  std::optional<message::Result> evaluators_failure;  // It is the job's, once the trainers have succeeded.
};

struct RoundEnd {
  enum class Reason : std::uint8_t {
    success,
    failure,  // The program has failed or hung.
    loss,     // A member has gone, is leaving, or has had its workers killed by its lease.
    unfit,    // A node is at fault, and is left out from now on.
    growth,   // More nodes are ready.
  };

  Reason reason = Reason::success;
  Outcome outcome;
};

namespace step {

struct NextStage {
  Round round;
};

/// A new attempt, which uses up one of --max-restarts.
struct Restart {
  Round round;
};

/// A new attempt on whichever nodes are there by then, which uses up no restart.
struct Resize {
  Round round;
};

struct End {
  Outcome outcome;
  std::string rule;  // The option that has ruled a restart out, if one has.
};

}  // namespace step

using Step = std::variant<step::NextStage, step::Restart, step::Resize, step::End>;

/// `has_quorum` says that there are enough replicas for another attempt, or that the platform will bring them back.
Step next_step(const Policy& policy, const History& history, const RoundEnd& end, bool has_quorum);

/// Whether the running round may be given up for a larger one. No stage is done twice for that.
bool may_grow(const Policy& policy, const History& history);

/// How a job ends that would need that attempt after `loss`, if --max-attempts forbids it.
std::optional<Outcome> refuse_attempt(const Policy& policy, int attempt, Outcome loss);

}  // namespace muster
