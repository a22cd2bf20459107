#pragma once

#include "rendezvous/messages.hpp"

namespace muster {

using LinkId = std::uint64_t;

/// The place of one replica at the leader, while a process holds it.
struct Seat {
  /// A second process that claims the seat. It gets it if the holder fails to answer a ping.
  struct Rival {
    LinkId link = 0;
    message::Hello hello;
    Time deadline{};
  };

  LinkId link = 0;
  message::Hello hello;
  Time heard{};
  bool idle = false;
  bool leaving = false;
  bool finished = false;  // with this round, or once the job is ending, with the job
  std::optional<Rival> rival;

  [[nodiscard]] Replica replica() const { return hello.offer.replica; }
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
  /// Why this is no replica of this job, or "".
  [[nodiscard]] std::string stranger(const message::Hello& hello) const;
  /// How this replica of the job contradicts the leader, or "".
  [[nodiscard]] std::string disagreement(const message::Hello& hello) const;

  void take(LinkId link, message::Hello hello, Time now);
  Seat vacate(Replica replica);
  [[nodiscard]] Seat* find(Replica replica);
  [[nodiscard]] Seat* find(LinkId link);
  std::map<Replica, Seat>& all() { return seats_; }

  [[nodiscard]] bool all_seated() const;
  void set_idle(Seat& seat, bool idle);
  [[nodiscard]] bool all_idle() const { return idle_ == terms_.trainers + terms_.servers; }
  /// The awaited replicas that are absent or not idle, such as "trainer 1, trainer 3". At most a few are named.
  [[nodiscard]] std::string missing() const;
  /// Needs all_idle(). Throws an input error if the replicas' places contradict each other.
  [[nodiscard]] Roster roster() const;

 private:
  [[nodiscard]] std::string leader_address() const;

  Terms terms_;
  std::map<Replica, Seat> seats_;
  std::map<LinkId, Replica> by_link_;
  int idle_ = 0;  // of the awaited
};

}  // namespace muster
