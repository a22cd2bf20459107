#pragma once

#include <memory>
#include <set>

#include "worlds/refusals.hpp"

namespace muster {

/// Holds the worlds that one round's processes join against the roster, on the leader. It has no clock, since it
/// refuses a job only when the evidence is certain, and it does no I/O.
///
/// A rank that differs from RANK is no fault in itself, as a script may number its ranks as it likes. These are:
///
///   two workers take one rank of one world          both join as rank 0 of 2, having read LOCAL_RANK
///   all workers wait, and no world can fill         rank 0 and rank 1 each wait on their own node's localhost
///   a worker finishes, and others wait for it       it failed before its first import, and `| tee` hid that
///   two worlds fill that have no worker in common   each node spawns ranks 0 and 1 of 2
///   two workers train outside any world             Lightning without num_nodes
///
/// The last two do not count once the job's world has been joined, since they are side jobs then.
class WorldJudge {
 public:
  /// With `hosts_mpi`, a process that is alone in MPI has failed to find the job's world.
  WorldJudge(std::shared_ptr<const Roster> roster, bool hosts_mpi);

  /// Returns the job's failure, if this news makes it certain.
  std::optional<Outcome> hear(const Testimony& testimony);

  // For when all workers have succeeded.
  [[nodiscard]] std::optional<Outcome> closing_failure() const;
  [[nodiscard]] std::string closing_warning() const;

 private:
  using Kind = message::WorldNews::Kind;
  using Contact = message::WorldNews::Contact;
  using ProcessId = std::pair<Replica, int>;

  struct WorkerId {
    bool is_launched = false;
    int rank = 0;  // As given.
    auto operator<=>(const WorkerId&) const = default;
  };

  /// What tells one world from another.
  struct Venue {
    std::string machine;
    int port = 0;
    std::string file;
    int size = 0;
    auto operator<=>(const Venue&) const = default;
  };

  struct Claim {
    Testimony join;
    std::size_t nth = 0;     // Of the worlds at its venue.
    bool is_inside = false;  // It no longer waits for the others.
    bool has_left = false;
  };

  /// Worlds may follow each other at one venue. The nth claim on each rank is for the nth world, however late its news
  /// comes.
  struct Worlds {
    std::map<int, std::vector<std::shared_ptr<Claim>>> claims_by_rank;
    std::vector<int> ranks_claimed;
  };

  struct OwnWorld {
    Testimony join;
    std::set<WorkerId> workers;
  };

  /// The workers that have done one thing outside any world.
  struct Loners {
    std::vector<Testimony> first_two;
    std::optional<Testimony> without_contact;
    bool is_any_connected = false;
  };

  /// The claims on worlds that have not filled, by the worker's rank.
  using Waiting = std::map<int, std::shared_ptr<Claim>>;

  static WorkerId worker_of(const Testimony& one);
  Waiting& waiting_like(const Testimony& one) { return one.news.is_launched ? waiting_launched_ : waiting_copies_; }
  std::optional<Outcome> joins(const Testimony& join);
  void leaves(const Testimony& testimony);
  void has_joined(const Testimony& testimony);
  std::optional<Outcome> finishes(const Testimony& finish);
  [[nodiscard]] std::optional<Outcome> judge_desertion(const Claim& claim, const Testimony& finish) const;
  std::optional<Outcome> filled(const Worlds& worlds, std::size_t nth, const Testimony& last_join);
  std::optional<Outcome> judge_wait(const Testimony& last_join);
  void note_loner(const Testimony& testimony);
  [[nodiscard]] std::optional<std::pair<Testimony, Testimony>> two_loners(Kind kind) const;
  [[nodiscard]] Venue venue_of(const Testimony& join) const;
  [[nodiscard]] std::string machine_of(Replica trainer) const;

  std::shared_ptr<const Roster> roster_;
  bool hosts_mpi_;
  std::set<std::string> addresses_;  // The trainers'.
  bool is_jobs_world_joined_ = false;
  std::map<Venue, Worlds> venues_;
  std::map<ProcessId, std::shared_ptr<Claim>> latest_claims_;
  Waiting waiting_copies_;
  Waiting waiting_launched_;
  std::vector<Testimony> finishes_;
  std::vector<OwnWorld> own_worlds_;
  std::map<Kind, Loners> loners_;
};

}  // namespace muster
