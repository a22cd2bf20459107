#include "rendezvous/launch_matcher.hpp"

#include <utility>

namespace muster {
namespace {

// A script may start two launchers at once, which the nodes then come to in any order.
constexpr Duration wait_for_sibling = 2s;
// A launcher that nobody expected may be a side job whose result the other nodes wait for.
constexpr Duration wait_for_unexpected = 30s;
constexpr Duration wait_before_notice = 10s;

}  // namespace

LaunchMatcher::LaunchMatcher(std::shared_ptr<const Roster> roster, Duration join_timeout)
    : roster_(std::move(roster)), join_timeout_(join_timeout) {}

void LaunchMatcher::ask(Replica trainer, const message::AskLaunch& launch, Time now) {
  const Waiting launcher{trainer, launch, now, now + wait_before_notice};
  if (!launch.runs_already) {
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
  match_by_title();
  if (!decisions_.failure && !waiting_.empty()) judge_unmatched(now);
  return std::exchange(decisions_, {});
}

void LaunchMatcher::match_by_title() {
  if (waiting_.size() < roster_->trainers.size()) return;
  Strings leaders_titles;
  for (const Waiting& launcher : waiting_) {
    if (launcher.trainer.is_leader()) leaders_titles.push_back(launcher.launch.title);
  }
  for (const std::string& title : leaders_titles)
    start_together([&](const message::AskLaunch& launch) { return launch.title == title; });
}

// Takes each trainer's first launcher that fits, if all have one.
bool LaunchMatcher::start_together(const std::function<bool(const message::AskLaunch&)>& fits) {
  std::map<Replica, std::size_t> chosen;
  for (std::size_t position = 0; position < waiting_.size(); ++position) {
    if (fits(waiting_[position].launch)) chosen.try_emplace(waiting_[position].trainer, position);
  }
  if (chosen.size() < roster_->trainers.size()) return false;
  const Waiting& leaders = waiting_[chosen.begin()->second];
  if (std::ssize(roster_->trainers) > roster_->node_count()) {
    fail(leaders, exit_status::bad_input,
         "is a launcher, and the platform has already started several replicas on a node; have it start one on each "
         "node, or run the script without the launcher");
    return true;
  }
  // The first gets the port in MASTER_PORT. A later one may start while that is still in use.
  const int port = started_together_ == 0 ? roster_->leader().ports.front() : leaders.launch.free_port;
  ++started_together_;
  std::set<std::size_t, std::greater<>> last_first;
  for (const auto& [trainer, position] : chosen) last_first.insert(position);
  for (const std::size_t position : last_first) answer(position, Verdict::together, port);
  return true;
}

void LaunchMatcher::judge_unmatched(Time now) {
  if (!finished_.empty()) {
    run_alone(0, name_of(*finished_.begin()) + " has finished without it");
    return;
  }
  const bool is_deadlock = now - waiting_.back().since >= wait_for_sibling && all_are_waiting();
  if (is_deadlock) {
    end_deadlock();
    return;
  }
  Waiting& first = waiting_.front();
  const Duration waited = now - first.since;
  const bool is_for_all = first.launch.is_expected || first.launch.wants_peers;
  if (!is_for_all && waited >= wait_for_unexpected) {
    run_alone(0,
              cat(first_absent(first.launch.title), " has not come to it within ", duration_text(wait_for_unexpected)));
  } else if (waited >= join_timeout_) {
    fail(first, exit_status::unavailable,
         cat("waited for ", first_absent(first.launch.title), ", which did not come to it within ",
             duration_text(join_timeout_), " (--join-timeout)"));
  } else if (now >= first.next_notice) {
    first.next_notice = now + notice_interval;
    decisions_.notices.push_back(
        {cat('`', first.launch.title, "` on ", name_of(first.trainer), " waits for ", first_absent(first.launch.title),
             " to come to it too; if it is meant for one node, move it into --setup")});
  }
}

// Launchers that all ask for several nodes belong together, even if they run different programs. Otherwise one must go
// first. Chores mostly fall to node 0, so the lowest node is chosen.
void LaunchMatcher::end_deadlock() {
  if (start_together([](const message::AskLaunch& launch) { return launch.wants_peers; })) return;
  const auto first = std::ranges::min_element(
      waiting_, {}, [](const Waiting& launcher) { return std::pair(launcher.launch.wants_peers, launcher.trainer); });
  run_alone(static_cast<std::size_t>(first - waiting_.begin()), first_absent(first->launch.title) + " runs another");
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
  decisions_.notices.push_back(
      {.text = cat('`', launcher.launch.title, "` runs on ", name_of(launcher.trainer), " alone, since ", reason),
       .is_warning = true});
  answer(position, Verdict::alone);
}

void LaunchMatcher::note_alone(const Waiting& launcher) {
  const std::pair here(launcher.trainer, launcher.launch.copy);
  const auto [first, is_new] = ran_alone_.try_emplace(launcher.launch.title, here);
  if (first->second == here) return;
  const Replica other = first->second.first;
  const std::string where = other == launcher.trainer ? "in another worker there" : "on " + name_of(other);
  const char* cure = launcher.launch.runs_already
                         ? "Muster could not correct it, so make it the command itself, or keep Muster's entry in "
                           "PYTHONPATH (mpirun is not needed with --framework mpi)"
                         : "pass --per-node, so that the nodes wait for each other";
  fail(launcher, exit_status::bad_input,
       cat("also runs ", where, ", and each would train a world of its own; ", cure,
           ". If that is what you want, pass --raw-args"));
}

void LaunchMatcher::answer(std::size_t position, Verdict verdict, int port) {
  const Waiting& launcher = waiting_[position];
  decisions_.answers.emplace_back(launcher.trainer,
                                  message::AnswerLaunch{roster_->round, launcher.launch.id, verdict, port});
  waiting_.erase(waiting_.begin() + static_cast<std::ptrdiff_t>(position));
}

void LaunchMatcher::fail(const Waiting& launcher, int status, const std::string& problem) {
  Outcome outcome = Outcome::of(Outcome::Kind::setup, status,
                                cat('`', launcher.launch.title, "` on ", name_of(launcher.trainer), ' ', problem));
  outcome.replica = launcher.trainer.name();
  outcome.node = roster_->find(launcher.trainer)->node;
  decisions_.failure = outcome;
}

bool LaunchMatcher::all_are_waiting() const {
  std::set<Replica> trainers;
  for (const Waiting& launcher : waiting_) trainers.insert(launcher.trainer);
  return trainers.size() == roster_->trainers.size();
}

std::string LaunchMatcher::name_of(Replica trainer) const {
  const bool has_own_node = std::ssize(roster_->trainers) == roster_->node_count();
  return has_own_node ? cat("node ", roster_->find(trainer)->node) : trainer.name();
}

std::string LaunchMatcher::first_absent(const std::string& title) const {
  std::set<Replica> present;
  for (const Waiting& launcher : waiting_) {
    if (launcher.launch.title == title) present.insert(launcher.trainer);
  }
  const auto absent = std::ranges::find_if(roster_->trainers,
                                           [&](const Member& trainer) { return !present.contains(trainer.replica); });
  return absent == roster_->trainers.end() ? "another node" : name_of(absent->replica);
}

}  // namespace muster
