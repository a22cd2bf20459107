#pragma once

#include "rendezvous/messages.hpp"

namespace muster {

using LinkId = std::uint64_t;

/// By the platform's numbers.
using NodeSet = std::set<int>;

/// What a replica is to the last attempt that started. Of those who could join the next, the later here are preferred.
enum class Duty : std::uint8_t {
  unfit,    // Its node is left out: see NodeJudge.
  none,     // It has come since, or is never awaited.
  reserve,  // A spare, or a latecomer, that has been told to set up.
  member,   // It is in the roster.
};

/// A node whose trainers are all there, and mean to stay.
struct WholeNode {
  int number = 0;
  Duty duty = Duty::member;
  bool is_idle = true;
  bool is_ready_spare = true;  // It is a reserve that has set up, and may be checking its health again.
  bool has_leader = false;
};

/// The place of one replica at the leader, while a process holds it.
struct Seat {
  /// A second process that claims the seat. It gets it if the holder fails to answer a ping, or has left.
  struct Rival {
    LinkId link = 0;
    message::Hello hello;
    Time deadline{};
  };

  LinkId link = 0;
  message::Hello hello;
  Time heard{};
  Duty duty = Duty::none;
  bool is_briefed = false;   // As a reserve, of the running round.
  bool has_set_up = false;   // As a reserve.
  bool is_newcomer = false;  // It had no part in the attempt before this one.
  bool idle = false;
  bool has_workers = false;      // From its start until it says that they have all gone.
  bool is_winding_down = false;  // The stage has succeeded, and it has been told so before the others.
  bool leaving = false;
  bool finished = false;  // With this round.
  MemoryUse memory;       // Of its container, as last told.
  std::vector<int> debugged_ranks;
  std::optional<Rival> rival;

  [[nodiscard]] Replica replica() const { return hello.offer.replica; }
  [[nodiscard]] int node() const { return hello.offer.node; }
  [[nodiscard]] bool is_on(int platforms_node) const { return replica().is_trainer() && node() == platforms_node; }
  [[nodiscard]] bool is_member() const { return duty == Duty::member; }
  /// Whether it is a trainer that has no part in the attempt.
  [[nodiscard]] bool is_waiting() const { return replica().is_trainer() && !is_member(); }
  /// Such as "trainer 1 on gpu-7".
  [[nodiscard]] std::string name() const { return cat(replica().name(), " on ", hello.host); }
  /// One that blames this replica. `what` ends the sentence that begins with its name.
  [[nodiscard]] Outcome outcome(Outcome::Kind kind, int status, const std::string& what) const;
};

/// Who is at the leader, and who should be.
class Seating {
 public:
  explicit Seating(Terms terms) : terms_(std::move(terms)) {}

  [[nodiscard]] const Terms& terms() const { return terms_; }
  [[nodiscard]] bool awaits(Replica replica) const {
    return replica.index < Counts{terms_.trainers, terms_.servers, 0}.of(replica.role);
  }
  void take(LinkId link, message::Hello hello, Time now);
  Seat vacate(Replica replica);
  [[nodiscard]] Seat* find(Replica replica);
  [[nodiscard]] Seat* find(LinkId link);
  std::map<Replica, Seat>& all() { return seats_; }
  [[nodiscard]] const std::map<Replica, Seat>& all() const { return seats_; }

  /// Gives each seat its duty in that round, and returns the links of those who are to start.
  std::vector<LinkId> begin_round(const Roster& roster);
  /// For a member that has gone after its workers had succeeded. It is remembered until the next round begins.
  void note_departure(const Seat& seat, const Outcome& cause) { departed_[seat.replica()] = {seat, cause}; }
  [[nodiscard]] bool has_departed(Replica member) const { return departed_.contains(member); }
  /// The cause of one, if there has been any.
  [[nodiscard]] std::optional<Outcome> first_departure() const;
  /// Of a member of the running round, even if it has departed.
  [[nodiscard]] const Seat& seat_in_round(Replica member) const;

  [[nodiscard]] bool all_seated() const;
  void set_idle(Seat& seat, bool idle);
  [[nodiscard]] bool all_idle() const { return idle_ == terms_.trainers + terms_.servers; }
  /// The awaited replicas that are absent or not idle, such as "trainer 1, trainer 3". At most a few are named.
  [[nodiscard]] std::string missing() const;
  /// Likewise, but only the absent.
  [[nodiscard]] std::string absent() const;
  [[nodiscard]] std::vector<Replica> absent_evaluators(int declared) const;

  /// It lasts for as long as the node's replicas do. One that the platform starts anew may be on another machine.
  void set_unfit(int node, bool is_unfit);
  [[nodiscard]] int count_unfit_nodes() const;
  /// The leader goes on leading without workers then.
  [[nodiscard]] bool is_leader_unfit() const;

  /// In the order of their numbers.
  [[nodiscard]] std::vector<WholeNode> whole_nodes() const;
  /// The whole ones that are idle.
  [[nodiscard]] NodeSet idle_nodes() const;
  [[nodiscard]] bool are_members_idle() const;
  [[nodiscard]] bool has_workers() const;
  [[nodiscard]] bool are_servers_seated() const;
  [[nodiscard]] bool are_servers_idle() const;

  /// Of the servers, and the trainers on those nodes or else on all. Each of them must have said Idle.
  /// Throws an input error if the replicas' places contradict each other.
  [[nodiscard]] Roster roster(const std::optional<NodeSet>& nodes, const StandIns& stand_ins) const;

 private:
  struct Departure {
    Seat seat;
    Outcome cause;
  };

  [[nodiscard]] std::string names_of_missing(bool with_busy) const;
  [[nodiscard]] std::string leader_address() const;

  Terms terms_;
  std::map<Replica, Seat> seats_;
  std::map<LinkId, Replica> by_link_;
  std::map<Replica, Departure> departed_;
  int idle_ = 0;  // of the awaited
};

}  // namespace muster
