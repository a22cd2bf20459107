#include "worlds/world_judge.hpp"

namespace muster {
namespace {

using Company = message::WorldNews::Company;

bool is_as_given(const Testimony& join) { return join.news.used == join.news.given; }

// A world of one is no more than a library's way to run on one device. But only one of them can have the job's port.
bool is_private_world_of_one(const message::WorldNews& join) {
  return join.used.size == 1 && (join.is_launched || join.used.port != join.given.port);
}

}  // namespace

WorldJudge::WorldJudge(std::shared_ptr<const Roster> roster, bool hosts_mpi)
    : roster_(std::move(roster)), hosts_mpi_(hosts_mpi) {
  for (const Member& trainer : roster_->trainers) addresses_.insert(trainer.address);
}

WorldJudge::WorkerId WorldJudge::worker_of(const Testimony& one) { return {one.news.is_launched, one.news.given.rank}; }

std::optional<Outcome> WorldJudge::hear(const Testimony& testimony) {
  const Kind kind = testimony.news.kind;
  if (kind == Kind::joins) return joins(testimony);
  if (kind == Kind::finishes) return finishes(testimony);
  if (kind == Kind::has_joined) {
    has_joined(testimony);
    return std::nullopt;
  }
  if (kind == Kind::leaves) {
    leaves(testimony);
    return std::nullopt;
  }
  note_loner(testimony);
  const auto loners = two_loners(kind);
  if (!loners) return std::nullopt;
  if (kind == Kind::serves_rendezvous) return refusal::of_own_worlds(loners->second, loners->first);
  // Where MPI is not hosted, a program may import it, and yet go on to join the job's world.
  const bool is_certain = kind == Kind::trains || (kind == Kind::is_alone_in_mpi && hosts_mpi_);
  if (is_certain) return refusal::of_training_apart(loners->second, loners->first);
  return std::nullopt;
}

std::optional<Outcome> WorldJudge::joins(const Testimony& join) {
  const message::WorldNews& news = join.news;
  leaves(join);                                                       // A process is in one world at a time.
  if (news.used.size < 1 || news.used.rank < 0) return std::nullopt;  // The library itself will complain.
  if (news.used.rank >= news.used.size) return refusal::of_missing_rank(join);
  if (is_private_world_of_one(news)) return std::nullopt;
  if (is_as_given(join) && news.given.size > 1) is_jobs_world_joined_ = true;

  Worlds& worlds = venues_[venue_of(join)];
  std::vector<std::shared_ptr<Claim>>& claims = worlds.claims_by_rank[news.used.rank];
  const bool is_side_job = is_jobs_world_joined_ && news.used.size != news.given.size;
  if (!claims.empty() && news.used.has_address() && !is_side_job) {
    const Claim& rival = *claims.back();
    if (!rival.has_left && worker_of(rival.join) != worker_of(join)) {
      const bool is_rival_right = rival.join.news.used.rank == rival.join.news.given.rank;
      return is_rival_right ? refusal::of_same_rank(join, rival.join) : refusal::of_same_rank(rival.join, join);
    }
  }

  const std::size_t nth = claims.size();
  claims.push_back(std::make_shared<Claim>(Claim{join, nth}));
  latest_claims_[{join.replica, news.pid}] = claims.back();
  if (nth == worlds.ranks_claimed.size()) worlds.ranks_claimed.push_back(0);
  ++worlds.ranks_claimed[nth];
  waiting_like(join).erase(news.given.rank);
  if (worlds.ranks_claimed[nth] == news.used.size) return filled(worlds, nth, join);
  if (news.company != Company::none) return std::nullopt;
  waiting_like(join)[news.given.rank] = claims.back();
  for (const Testimony& finish : finishes_) {
    if (auto failure = judge_desertion(*claims.back(), finish)) return failure;
  }
  return judge_wait(join);
}

void WorldJudge::leaves(const Testimony& testimony) {
  const auto entry = latest_claims_.extract({testimony.replica, testimony.news.pid});
  if (!entry) return;
  Claim& claim = *entry.mapped();
  claim.has_left = true;
  waiting_like(claim.join).erase(claim.join.news.given.rank);
}

// Its world may have ranks of which nothing is heard, such as those that run without the hook.
void WorldJudge::has_joined(const Testimony& testimony) {
  const auto entry = latest_claims_.find({testimony.replica, testimony.news.pid});
  if (entry != latest_claims_.end()) entry->second->is_inside = true;
}

std::optional<Outcome> WorldJudge::finishes(const Testimony& finish) {
  finishes_.push_back(finish);
  for (const auto& [rank, claim] : waiting_copies_) {
    if (auto failure = judge_desertion(*claim, finish)) return failure;
  }
  return std::nullopt;
}

std::optional<Outcome> WorldJudge::judge_desertion(const Claim& claim, const Testimony& finish) const {
  const Testimony& join = claim.join;
  if (claim.is_inside || join.news.is_launched || !is_as_given(join)) return std::nullopt;
  for (const auto& [rank, claims] : venues_.at(venue_of(join)).claims_by_rank) {
    if (claim.nth < claims.size() && worker_of(claims[claim.nth]->join) == worker_of(finish)) return std::nullopt;
  }
  return refusal::of_desertion(finish, join);
}

std::optional<Outcome> WorldJudge::filled(const Worlds& worlds, std::size_t nth, const Testimony& last_join) {
  const message::WorldNews& news = last_join.news;
  std::set<WorkerId> workers;
  for (const auto& [rank, claims] : worlds.claims_by_rank) {
    const std::shared_ptr<Claim>& claim = claims.at(nth);
    const WorkerId worker = worker_of(claim->join);
    workers.insert(worker);
    Waiting& waiting = waiting_like(claim->join);
    if (waiting.contains(worker.rank) && waiting.at(worker.rank) == claim) waiting.erase(worker.rank);
  }
  if (workers.size() > 1 && std::ssize(workers) >= news.given.size) is_jobs_world_joined_ = true;
  if (is_jobs_world_joined_ || news.is_beside_launcher || news.used.size == 1) return std::nullopt;

  const auto is_in_this_world = [&](const WorkerId& worker) { return workers.contains(worker); };
  for (const OwnWorld& other : own_worlds_) {
    const bool is_alike = other.join.news.is_launched == news.is_launched;
    if (is_alike && std::ranges::none_of(other.workers, is_in_this_world))
      return refusal::of_own_worlds(last_join, other.join);
  }
  if (std::ranges::count(own_worlds_, workers, &OwnWorld::workers) == 0) own_worlds_.push_back({last_join, workers});
  return std::nullopt;
}

// If every worker waits, and none has another process, nobody is left to fill any of their worlds.
std::optional<Outcome> WorldJudge::judge_wait(const Testimony& last_join) {
  const message::WorldNews& news = last_join.news;
  const Waiting& waiting = waiting_like(last_join);
  if (std::ssize(waiting) < news.given.size) return std::nullopt;
  // A job of one worker may well be a part of a world that its user puts together by hand.
  if (news.given.size == 1 && news.used.port != news.given.port) return std::nullopt;
  // One name may seem to mean different machines on different nodes.
  if (std::ranges::all_of(waiting, [](const auto& entry) { return is_as_given(entry.second->join); }))
    return std::nullopt;

  const auto misses_leader = [this](const Testimony& join) {
    return join.news.is_own_host && machine_of(join.replica) != machine_of(roster_->head().replica);
  };
  const auto guilt = [&](const auto& entry) {
    const Testimony& join = entry.second->join;
    const auto& [used, given] = std::tie(join.news.used, join.news.given);
    return std::tuple(used.size != given.size, misses_leader(join), used.rank != given.rank, used != given);
  };
  const Testimony& culprit = std::ranges::max_element(waiting, {}, guilt)->second->join;
  return refusal::of_endless_wait(culprit, misses_leader(culprit));
}

void WorldJudge::note_loner(const Testimony& testimony) {
  const message::WorldNews& news = testimony.news;
  if (news.is_beside_launcher) return;
  Loners& loners = loners_[news.kind];
  if (!loners.first_two.empty() && loners.first_two.front().news.is_launched != news.is_launched) loners = {};
  const bool is_new = loners.first_two.empty() || worker_of(loners.first_two.front()) != worker_of(testimony);
  if (is_new && loners.first_two.size() < 2) loners.first_two.push_back(testimony);
  if (news.contact == Contact::none) loners.without_contact = testimony;
  if (news.contact == Contact::connected) loners.is_any_connected = true;
}

// Workers may meet by other means, but not with one that has no contact. That one comes second.
std::optional<std::pair<Testimony, Testimony>> WorldJudge::two_loners(Kind kind) const {
  if (is_jobs_world_joined_ || !loners_.contains(kind)) return std::nullopt;
  const std::optional<Testimony>& without_contact = loners_.at(kind).without_contact;
  for (const Testimony& other : loners_.at(kind).first_two) {
    if (without_contact && worker_of(other) != worker_of(*without_contact)) return std::pair(other, *without_contact);
  }
  return std::nullopt;
}

std::optional<Outcome> WorldJudge::closing_failure() const {
  const auto loners = two_loners(Kind::is_alone_in_mpi);
  if (!loners) return std::nullopt;
  return refusal::of_training_apart(loners->second, loners->first);
}

// Workers that only listened at their first step may have connected later. And gradients alone prove nothing, since
// they also explain a trained model's answers.
std::string WorldJudge::closing_warning() const {
  if (!is_jobs_world_joined_ && loners_.contains(Kind::trains)) {
    const Loners& trainers = loners_.at(Kind::trains);
    if (trainers.first_two.size() == 2 && !trainers.is_any_connected)
      return warning_of_listeners(trainers.first_two.front(), trainers.first_two.back());
  }
  const auto loners = two_loners(Kind::computes_gradients);
  return loners ? warning_of_gradients(loners->first, loners->second) : "";
}

// No name is resolved. One that is not known is taken for the leader's, since that is where rank 0 is.
WorldJudge::Venue WorldJudge::venue_of(const Testimony& join) const {
  const WorldPlace& used = join.news.used;
  std::string machine = machine_of(roster_->head().replica);
  if (join.news.is_own_host) machine = machine_of(join.replica);
  if (addresses_.contains(used.host) && !roster_->on_loopback()) machine = used.host;
  if (used.size == 1) machine = machine_of(join.replica);
  return {machine, used.port, used.file, used.size};
}

std::string WorldJudge::machine_of(Replica trainer) const {
  return roster_->on_loopback() ? "" : roster_->find(trainer)->address;
}

}  // namespace muster
