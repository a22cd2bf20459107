// What replicas tell each other once the handshake is done. No message carries a command or a variable, apart from what
// is typed at a debugger's prompt.
#pragma once

#include "base/wire.hpp"
#include "launch/launch_messages.hpp"
#include "preflight/probe.hpp"
#include "rendezvous/policy.hpp"
#include "topology/metric_messages.hpp"
#include "topology/prompt_messages.hpp"
#include "topology/snapshot.hpp"
#include "worlds/world_news.hpp"

namespace muster {

/// What all replicas of a job must agree on.
struct Terms {
  std::string job_id;
  std::string trial;
  std::string program;  // Such as "train.py", where neither an id nor a token tells this job from another.
  int trainers = 1;
  int servers = 0;  // the parameter servers to wait for
  int stages = 1;
  bool has_setup = false;  // Or a health check.
  std::string framework;
  int framework_ports = 0;  // what each replica offers, besides a port for each worker

  [[nodiscard]] int ports_needed(const Offer& offer) const { return framework_ports + offer.workers; }

  bool operator==(const Terms&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.job_id, self.trial, self.program, self.trainers, self.servers, self.stages, self.has_setup,
                    self.framework, self.framework_ports);
  }
};

/// A replica answers a survey within this time, if need be with less than was asked for.
constexpr Duration time_to_look(Depth depth) { return depth == Depth::evidence ? 2700ms : 700ms; }

/// How a session has ended, as one side sees it.
enum class Parting : std::uint8_t {
  certain,   // The other side has said goodbye, or its process has ended.
  likely,    // Its process seems to have ended, but the signs of that can deceive.
  presumed,  // The other side may be alive, and only out of reach.
};

namespace message {

// From a replica to the leader.

struct Software {
  std::string name;
  std::string version;
  bool must_match = false;
  bool is_script = false;  // Its version is a hash of its text.
  static auto fields(auto& self) { return std::tie(self.name, self.version, self.must_match, self.is_script); }
};

struct Hello {
  Terms terms;
  Offer offer;
  std::string host;
  std::string leader_address;     // the leader's end of this connection
  std::uint64_t incarnation = 0;  // random for each process
  int next_attempt = 0;           // the last one seen, plus one
  int stage = 0;                  // the last one that it has seen start
  int restarts = 0;
  int replicas_on_node = 1;
  Duration time_to_join{};  // what is left of its --join-timeout
  Duration age{};           // of its process, for --time-limit
  std::vector<Software> software;
  std::vector<int> gpus_to_probe;  // By their numbers on the node.
  std::uint64_t arguments = 0;     // A hash of those of Terms::program.
  bool has_workers = false;        // It is still stopping those of an earlier attempt.
  bool is_unfit = false;           // A leader has left it out.
  Duration old_leaders_time{};     // For how long the workers of a leader that fell silent may still be saving.
  Duration old_followers_time{};   // Likewise, those of the followers of a leader that has gone.

  static auto fields(auto& self) {
    return std::tie(self.terms, self.offer, self.host, self.leader_address, self.incarnation, self.next_attempt,
                    self.stage, self.restarts, self.replicas_on_node, self.time_to_join, self.age, self.software,
                    self.gpus_to_probe, self.arguments, self.has_workers, self.is_unfit, self.old_leaders_time,
                    self.old_followers_time);
  }
};

/// It has no workers running, and holds these ports for the next round.
struct Idle {
  std::vector<int> ports;
  static auto fields(auto& self) { return std::tie(self.ports); }
};

/// Its workers have all succeeded, or one has failed.
struct Result {
  Round round;
  Outcome outcome;
  std::vector<Pace> paces;
  static auto fields(auto& self) { return std::tie(self.round, self.outcome, self.paces); }
};

/// It was signalled, and is stopping its workers.
struct Leaving {
  Outcome outcome;
  static auto fields(auto& self) { return std::tie(self.outcome); }
};

/// The all-gather in which the trainers wait for each other's setup and health check to pass.
constexpr const char* checks_passed = "setup";

/// Its share of an all-gather among the trainers in `parties`, or all of them if that is empty.
struct Contribute {
  Round round;
  std::string key;
  std::vector<int> parties;
  std::string bytes;
  static auto fields(auto& self) { return std::tie(self.round, self.key, self.parties, self.bytes); }
};

/// Its workers have shown progress, they still import modules or its setup commands still run, or it is still passing
/// on its last output.
struct Active {
  bool is_setting_up = false;
  bool has_collective = false;  // One has completed.
  static auto fields(auto& self) { return std::tie(self.is_setting_up, self.has_collective); }
};

/// What its workers use. It comes every few seconds.
struct Readings {
  Round round;
  std::vector<WorkerSnapshot> workers;
  MemoryUse memory;
  static auto fields(auto& self) { return std::tie(self.round, self.workers, self.memory); }
};

/// It sees trouble coming. Many replicas may see the same, so the leader passes on the round's first of each topic.
struct Alert {
  enum class Topic : std::uint8_t { memory, loss };

  Round round;
  Topic topic = Topic::memory;
  std::string text;
  static auto fields(auto& self) { return std::tie(self.round, self.topic, self.text); }
};

/// The answer to a Survey.
struct Surveyed {
  int id = 0;
  ReplicaSnapshot snapshot;
  static auto fields(auto& self) { return std::tie(self.id, self.snapshot); }
};

/// Somebody has run `muster status` on its node.
struct AskStatus {
  int id = 0;
  Depth depth = Depth::states;
  static auto fields(auto& self) { return std::tie(self.id, self.depth); }
};

/// It is a reserve, and its setup or health check has failed.
struct Unfit {
  Outcome outcome;
  static auto fields(auto& self) { return std::tie(self.outcome); }
};

/// Its lease has run out, so it has killed the workers of that round.
struct Fenced {
  Round round;
  Outcome cause;
  static auto fields(auto& self) { return std::tie(self.round, self.cause); }
};

/// From its part in a probe: first rank 0's `meeting`, if there are other ranks, and then the reading.
struct Probed {
  std::uint64_t probe = 0;
  int rank = 0;
  std::string meeting;
  preflight::Reading reading;
  static auto fields(auto& self) { return std::tie(self.probe, self.rank, self.meeting, self.reading); }
};

/// It has stopped its workers and flushed its report.
struct Done {
  bool is_of_failure = false;  // That report was.
  Outcome loss;                // Output or an upload that it has lost, or else a success.
  static auto fields(auto& self) { return std::tie(self.is_of_failure, self.loss); }
};

// From the leader.

/// If the job can go on without this replica, its workers may run only for `lease` after each heartbeat that the leader
/// has answered. The leader waits as long after the last one that it has heard, so two attempts never overlap.
struct Welcome {
  Duration lease{};  // 0 if there is none.
  static auto fields(auto& self) { return std::tie(self.lease); }
};

/// It has lost its seat.
struct Dropped {};

/// Its node is unfit. It tells any later leader so, unless it is given work again.
struct LeftOut {};

struct Refused {
  std::string reason;
  static auto fields(auto& self) { return std::tie(self.reason); }
};

struct Notice {
  std::string text;
  bool is_warning = false;
  static auto fields(auto& self) { return std::tie(self.text, self.is_warning); }
};

struct Start {
  std::shared_ptr<const Roster> roster;
  static auto fields(auto& self) { return std::tie(self.roster); }
};

/// It has no part in this round. It is to set up as if it were in this roster, and then to say Idle.
struct Reserve {
  std::shared_ptr<const Roster> roster;
  static auto fields(auto& self) { return std::tie(self.roster); }
};

/// A preflight of the members of this roster begins. It stays idle meanwhile.
struct Examine {
  std::shared_ptr<const Roster> roster;
  static auto fields(auto& self) { return std::tie(self.roster); }
};

struct RunProbe {
  preflight::Task task;
  static auto fields(auto& self) { return std::tie(self.task); }
};

struct StopProbe {
  std::uint64_t probe = 0;
  static auto fields(auto& self) { return std::tie(self.probe); }
};

struct Gathered {
  Round round;
  std::string key;
  std::shared_ptr<const Strings> parts;  // in the roster's order
  static auto fields(auto& self) { return std::tie(self.round, self.key, self.parts); }
};

/// It is to look at its workers.
struct Survey {
  int id = 0;
  Depth depth = Depth::states;
  static auto fields(auto& self) { return std::tie(self.id, self.depth); }
};

struct AnswerStatus {
  int id = 0;
  JobSnapshot job;
  static auto fields(auto& self) { return std::tie(self.id, self.job); }
};

/// The round is over and another will follow: stop the workers, then say Idle.
struct Stop {
  Outcome cause;
  static auto fields(auto& self) { return std::tie(self.cause); }
};

/// The job is over: stop the workers, report, then say Done. A success may be followed by one more, with a loss.
struct End {
  Outcome outcome;
  static auto fields(auto& self) { return std::tie(self.outcome); }
};

/// It may exit.
struct Release {};

// Either way.

/// The workers of a replica that is leaving have gone, so a collective that waits for them can no longer complete.
struct PeerGone {};

/// With a token of 0 it is a heartbeat. The leader uses other tokens to learn that a replica is alive right now.
struct Ping {
  std::uint64_t token = 0;
  Duration sent{};  // The sender's uptime.
  static auto fields(auto& self) { return std::tie(self.token, self.sent); }
};

/// It repeats the Ping.
struct Pong {
  std::uint64_t token = 0;
  Duration sent{};
  static auto fields(auto& self) { return std::tie(self.token, self.sent); }
};

/// What each worker of the roster's last trainer has imported in that stage, for the reserves' standby interpreters.
/// A reserve never takes the leader's place, and scripts often treat rank 0 differently.
struct Imports {
  int stage = 0;
  Strings records;
  static auto fields(auto& self) { return std::tie(self.stage, self.records); }
};

using Any = std::variant<Hello, Idle, Result, Leaving, Contribute, Active, Done, Welcome, Refused, Notice, Start,
                         Gathered, Stop, End, Release, Ping, Pong, Fenced, Dropped, AskLaunch, JoinedWorld, WorldNews,
                         AnswerLaunch, Survey, Surveyed, AskStatus, AnswerStatus, Reserve, Unfit, Imports, MetricBatch,
                         MetricReceipt, Readings, Alert, LeftOut, PeerGone, Examine, RunProbe, StopProbe, Probed,
                         Debugging, ToPrompt, FromPrompt>;

}  // namespace message

using Message = message::Any;

/// A line for the debug log, such as "Start(attempt 0, stage 1, 8 trainers)". It holds none of the workers' data.
std::string describe(const Message& message);

/// How a job ends that has run out of time. Its workers are stopped as at a preemption, so that they save.
Outcome end_of_time(const Policy& policy);

/// With the status of --final-status, if another try would be useless.
Outcome as_final(const Policy& policy, Outcome outcome);

/// Whether it only shows that the sender is alive. These come every second, and are left out of the debug log.
bool is_heartbeat(const Message& message);

}  // namespace muster
