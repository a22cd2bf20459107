#include "launch/launch_matcher.hpp"

#include <utility>

namespace muster {
namespace {

constexpr Duration wait_before_notice = 10s;

bool is_same(const message::AskLaunch& one, const message::AskLaunch& other) {
  return one.outline == other.outline && one.arguments == other.arguments;
}

}  // namespace

LaunchMatcher::LaunchMatcher(std::shared_ptr<const Roster> roster, Duration join_timeout)
    : roster_(std::move(roster)), join_timeout_(join_timeout) {}

void LaunchMatcher::ask(Replica trainer, const message::AskLaunch& launch, Time now) {
  const Waiting launcher{trainer, launch, now, now + wait_before_notice};
  if (launch.state == message::AskLaunch::State::held) {
    if (launch.has_sibling) {
      awaited_siblings_.insert(trainer);
    } else {
      awaited_siblings_.erase(trainer);
    }
    refuse_if_mismatched(launcher);
    waiting_.push_back(launcher);
  } else if (launch.worlds_joined >= most_worlds_joined_) {
    note_alone(launcher);
  }
}

LaunchMatcher::Decisions LaunchMatcher::decide(Time now) {
  // Another worker is joining a world that this one has not come to yet, and so is not on its way to this launcher.
  for (std::size_t position = waiting_.size(); position > 0; --position) {
    if (waiting_[position - 1].launch.worlds_joined < most_worlds_joined_) answer(position - 1, Verdict::side_job);
  }
  if (!decisions_.failure) match_equals();
  if (!decisions_.failure && !waiting_.empty()) judge_unmatched(now);
  return std::exchange(decisions_, {});
}

void LaunchMatcher::match_equals() {
  if (waiting_.size() < roster_->trainers.size()) return;
  for (const Waiting& heads : std::vector(waiting_)) {
    if (!roster_->is_head(heads.trainer)) continue;
    start_together([&](const message::AskLaunch& launch) { return is_same(launch, heads.launch); });
  }
}

bool LaunchMatcher::match_by_outline() {
  return std::ranges::any_of(std::vector(waiting_), [this](const Waiting& one) {
    return start_together([&](const message::AskLaunch& launch) { return launch.outline == one.launch.outline; });
  });
}

// If a node comes to the very launcher that another has already run with it, the earlier meeting was a mistake.
void LaunchMatcher::refuse_if_mismatched(const Waiting& launcher) {
  const auto is_its_own = [&](const Waiting& earlier) {
    return earlier.trainer == launcher.trainer && is_same(earlier.launch, launcher.launch);
  };
  const auto earlier =
      std::ranges::find_if(met_unequal_, [&](const Waiting& other) { return is_same(other.launch, launcher.launch); });
  if (earlier == met_unequal_.end() || std::ranges::any_of(met_unequal_, is_its_own)) return;
  fail(
      launcher, exit_status::bad_input,
      cat("has already run on ", name_of(earlier->trainer), ", in one world with a launcher that had other arguments; ",
          "move a launcher that is meant for one node into --setup"));
}

// Takes each trainer's first launcher that fits, if all have one.
bool LaunchMatcher::start_together(const std::function<bool(const message::AskLaunch&)>& fits) {
  std::map<Replica, std::size_t> chosen;
  for (std::size_t position = 0; position < waiting_.size(); ++position) {
    if (fits(waiting_[position].launch)) chosen.try_emplace(waiting_[position].trainer, position);
  }
  if (chosen.size() < roster_->trainers.size()) return false;
  const Waiting& heads = waiting_[chosen.at(roster_->head().replica)];
  if (std::ssize(roster_->trainers) > roster_->node_count()) {
    fail(heads, exit_status::bad_input,
         "is a launcher, and the platform has already started several replicas on a node; have it start one on each "
         "node, or run the script without the launcher");
    return true;
  }
  // The first gets the port in MASTER_PORT. A later one may start while that is still in use.
  const int port = started_together_ == 0 ? roster_->head().ports.front() : heads.launch.free_port;
  ++started_together_;
  std::set<std::size_t, std::greater<>> last_first;
  const bool are_equal = std::ranges::all_of(
      chosen, [&](const auto& entry) { return is_same(waiting_[entry.second].launch, heads.launch); });
  for (const auto& [trainer, position] : chosen) {
    last_first.insert(position);
    if (!are_equal) met_unequal_.push_back(waiting_[position]);
  }
  for (const std::size_t position : last_first) answer(position, Verdict::together, port);
  return true;
}

void LaunchMatcher::judge_unmatched(Time now) {
  if (!finished_.empty()) {
    run_alone(0, name_of(*finished_.begin()) + " has finished without it");
    return;
  }
  if (all_are_waiting() && awaited_siblings_.empty()) {
    end_deadlock();
    return;
  }
  Waiting& first = waiting_.front();
  if (now - first.since >= join_timeout_) {
    fail(first, exit_status::unavailable,
         cat("waited for ", first_absent(first), ", which did not come to it within ", duration_text(join_timeout_),
             " (--join-timeout); if it is meant for one node, move it into --setup"));
  } else if (now >= first.next_notice) {
    first.next_notice = now + notice_interval;
    decisions_.notices.push_back(cat('`', first.launch.title, "` on ", name_of(first.trainer), " waits for ",
                                     first_absent(first),
                                     " to come to it too; if it is meant for one node, move it into --setup"));
  }
}

// Launchers that all ask for several nodes belong together, even if they run different programs. Otherwise one must go
// first. Steps for one node mostly fall to node 0, so the lowest node is chosen.
void LaunchMatcher::end_deadlock() {
  if (match_by_outline()) return;
  if (start_together([](const message::AskLaunch& launch) { return launch.wants_peers; })) return;
  const auto first = std::ranges::min_element(
      waiting_, {}, [](const Waiting& launcher) { return std::pair(launcher.launch.wants_peers, launcher.trainer); });
  run_alone(static_cast<std::size_t>(first - waiting_.begin()), first_absent(*first) + " runs another");
}

void LaunchMatcher::run_alone(std::size_t position, const std::string& reason) {
  const Waiting launcher = waiting_[position];
  if (launcher.launch.wants_peers) {
    fail(launcher, exit_status::bad_input,
         cat("asks for several nodes, but ", reason, "; have every node's script run it"));
    return;
  }
  note_alone(launcher);
  if (decisions_.failure) return;
  decisions_.warnings.push_back(
      cat('`', launcher.launch.title, "` runs on ", name_of(launcher.trainer), " alone, since ", reason));
  answer(position, Verdict::alone);
}

void LaunchMatcher::note_alone(const Waiting& launcher) {
  const Waiting& first = ran_alone_.try_emplace(launcher.launch.title, launcher).first->second;
  const Replica other = first.trainer;
  if (other == launcher.trainer && first.launch.copy == launcher.launch.copy) return;
  const std::string where = other == launcher.trainer ? "in another worker there" : "on " + name_of(other);
  const char* cure = launcher.launch.state == message::AskLaunch::State::unhooked
                         ? "Muster could not correct it, so make it the command itself, or pass --per-node, or keep "
                           "Muster's entry in PYTHONPATH (mpirun is not needed with --framework mpi)"
                         : "pass --per-node, and have every node's script come to it in the same way";
  fail(launcher, exit_status::bad_input,
       cat("also runs ", where, ", and each would train a world of its own; ", cure,
           ". If that is what you want, pass --independent"));
}

void LaunchMatcher::answer(std::size_t position, Verdict verdict, int port) {
  const Waiting& launcher = waiting_[position];
  decisions_.answers.emplace_back(launcher.trainer,
                                  message::AnswerLaunch{roster_->round, launcher.launch.id, verdict, port});
  waiting_.erase(waiting_.begin() + static_cast<std::ptrdiff_t>(position));
}

void LaunchMatcher::fail(const Waiting& launcher, int status, const std::string& problem) {
  Outcome outcome = Outcome::of(Outcome::Kind::cannot_start, status,
                                cat('`', launcher.launch.title, "` on ", name_of(launcher.trainer), ' ', problem));
  outcome.replica = launcher.trainer.name();
  outcome.node = roster_->find(launcher.trainer)->platforms_node;
  decisions_.failure = outcome;
}

bool LaunchMatcher::all_are_waiting() const {
  std::set<Replica> trainers;
  for (const Waiting& launcher : waiting_) trainers.insert(launcher.trainer);
  return trainers.size() == roster_->trainers.size();
}

std::string LaunchMatcher::name_of(Replica trainer) const {
  const bool has_own_node = std::ssize(roster_->trainers) == roster_->node_count();
  return has_own_node ? cat("node ", roster_->find(trainer)->platforms_node) : trainer.name();
}

std::string LaunchMatcher::first_absent(const Waiting& launcher) const {
  std::set<Replica> present;
  for (const Waiting& other : waiting_) {
    if (other.launch.outline == launcher.launch.outline) present.insert(other.trainer);
  }
  const auto absent = std::ranges::find_if(roster_->trainers,
                                           [&](const Member& trainer) { return !present.contains(trainer.replica); });
  return absent == roster_->trainers.end() ? "another node" : name_of(absent->replica);
}

}  // namespace muster
