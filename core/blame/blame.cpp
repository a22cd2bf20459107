// In a hang every rank but the guilty one waits, so the culprit is the one that the others wait for. The rules below
// are tried in order, from the surest evidence to the weakest, and the first that names somebody decides. Take these
// counts:
//
//            entered   waits in
//   rank 0      6      all-reduce 6
//   rank 1      5      nothing
//   rank 2      6      all-reduce 6
//
// Rank 1 has not entered the collective that the others wait in. Had it been waiting in another group, for rank 3, it
// would only have passed the blame on. Without counts, the stacks say who is inside a call that waits. The load on a
// core is never evidence, since MPI spins while it waits.
#include "blame/blame.hpp"

#include <map>
#include <set>

#include "base/format.hpp"

namespace muster {
namespace {

using State = WorkerSnapshot::State;

std::string capitalised(const std::string& text) { return upper(text.substr(0, 1)) + text.substr(1); }

Workers those(Workers workers, const auto& fits) {
  std::erase_if(workers, [&](const WorkerSnapshot* worker) { return !fits(*worker); });
  return workers;
}

const GroupProgress* progress_in(const WorkerSnapshot& worker, const std::string& group) {
  const auto found = std::ranges::find(worker.groups, group, &GroupProgress::group);
  return found == worker.groups.end() ? nullptr : &*found;
}

// Those that wait in the same collective of the group as the first does, by what they have called.
std::map<std::string, Workers> camps_in(const std::string& group, const Workers& waiters) {
  const std::int64_t number = progress_in(*waiters.front(), group)->waits_in;
  std::map<std::string, Workers> camps;
  for (const WorkerSnapshot* worker : waiters) {
    const GroupProgress& own = *progress_in(*worker, group);
    if (own.waits_in == number)
      camps[own.sizes.empty() ? own.operation : cat(own.operation, " of ", own.sizes)].push_back(worker);
  }
  return camps;
}

class Judge {
 public:
  Judge(const JobSnapshot& job, Duration least_wait) : least_wait_(least_wait) {
    for (const WorkerSnapshot& worker : job.workers) {
      all_.push_back(&worker);
      for (const GroupProgress& progress : worker.groups) {
        if (is_stuck(progress)) stalled_[progress.group].push_back(&worker);
      }
    }
    waiting_ = those(all_, [this](const WorkerSnapshot& worker) { return waits(worker); });
  }

  [[nodiscard]] Blame decide() const {
    for (const auto rule :
         {&Judge::by_silence, &Judge::by_exception, &Judge::by_state, &Judge::by_counts, &Judge::by_operation,
          &Judge::by_waiting_calls, &Judge::by_last_left, &Judge::by_odd_stack}) {
      Blame blame = (this->*rule)();
      if (blame.culprits.empty()) continue;
      const std::set<const WorkerSnapshot*> culprits(blame.culprits.begin(), blame.culprits.end());
      blame.waiting = those(waiting_, [&](const WorkerSnapshot& worker) { return !culprits.contains(&worker); });
      return blame;
    }
    return {.waiting = waiting_, .evidence = why_nobody()};
  }

 private:
  [[nodiscard]] bool is_stuck(const GroupProgress& progress) const {
    return progress.waits_in > 0 && progress.waited >= least_wait_;
  }
  [[nodiscard]] bool waits_by_counts(const WorkerSnapshot& worker) const {
    return std::ranges::any_of(worker.groups, [this](const GroupProgress& progress) { return is_stuck(progress); });
  }
  static bool has_lost_peers(const WorkerSnapshot& worker) {
    return worker.error.loss != PeerLoss::none && (worker.has_ended() || worker.state == State::failing);
  }
  [[nodiscard]] bool waits(const WorkerSnapshot& worker) const {
    const bool waits_by_stack = worker.is_waiting && !worker.is_moving && worker.still_for >= least_wait_;
    return waits_by_counts(worker) || waits_by_stack || has_lost_peers(worker);
  }
  // It may be on its way into or out of a collective, and so is no culprit.
  [[nodiscard]] bool may_wait(const WorkerSnapshot& worker) const { return waits(worker) || worker.is_waiting; }

  [[nodiscard]] Blame by_silence() const {
    const Workers silent = those(all_, [](const WorkerSnapshot& worker) { return worker.state == State::unreachable; });
    // If several nodes are silent, and most of the job with them, the fault may be the leader's own.
    const bool is_one_node = !silent.empty() && silent.front()->node == silent.back()->node;
    if (!is_one_node && 2 * silent.size() > all_.size()) return {};
    return {.culprits = silent,
            .evidence = "Muster's own process there did not answer the leader, so the node is frozen or cut off."};
  }

  [[nodiscard]] Blame by_exception() const {
    const Workers failing = those(
        all_, [](const WorkerSnapshot& worker) { return worker.state == State::failing && !has_lost_peers(worker); });
    return {.culprits = failing, .evidence = "An exception has ended the program, but its process has not exited."};
  }

  [[nodiscard]] Blame by_state() const {
    const Workers stopped = those(all_, [](const WorkerSnapshot& worker) { return worker.state == State::stopped; });
    if (!stopped.empty())
      return {.culprits = stopped, .evidence = "The kernel says that a signal or a debugger has stopped it."};
    // Any read from a disk is in this state for a moment, so it counts only if nothing more exact is known.
    const Workers blocked = those(all_, [this](const WorkerSnapshot& worker) {
      return worker.state == State::blocked && !worker.is_moving && !may_wait(worker);
    });
    if (!stalled_.empty() || blocked.size() == all_.size()) return {};
    return {.culprits = blocked,
            .evidence = "At every look the kernel had it waiting for a disk, a mount or a device."};
  }

  [[nodiscard]] Blame by_counts() const {
    for (const auto& [group, waiters] : stalled_) {
      const GroupProgress& awaited = *progress_in(*waiters.front(), group);
      const Workers behind = those(all_, [&, &group = group](const WorkerSnapshot& worker) {
        const GroupProgress* own = progress_in(worker, group);
        return own != nullptr && own->entered < awaited.waits_in && !waits_by_counts(worker) && !has_lost_peers(worker);
      });
      if (behind.empty()) continue;
      // One that is in a call without a count, such as recv, most likely waits for another of them.
      Workers culprits = those(behind, [](const WorkerSnapshot& worker) { return !worker.is_waiting; });
      if (culprits.empty() && has_suspect_without_counts()) continue;
      if (culprits.empty()) culprits = behind;
      return {.culprits = culprits,
              .evidence = cat(capitalised(names_of(waiters)), verb(waiters, " waits", " wait"), " for ",
                              verb(culprits, "it", "them"), " in ", awaited.operation, ' ', awaited.waits_in,
                              ", which ", verb(culprits, "it has", "they have"), " not entered.")};
    }
    return {};
  }

  [[nodiscard]] bool has_suspect_without_counts() const {
    return std::ranges::any_of(all_, [this](const WorkerSnapshot* worker) {
      return worker->groups.empty() && !worker->stack.empty() && !may_wait(*worker);
    });
  }

  // A rank that an exception has sent into its `finally` is the odd one. Otherwise, between equal camps, as with two
  // ranks, the one is wrong that has left the group's habit.
  [[nodiscard]] Blame by_operation() const {
    for (const auto& [group, waiters] : stalled_) {
      const std::int64_t number = progress_in(*waiters.front(), group)->waits_in;
      const std::map<std::string, Workers> camps = camps_in(group, waiters);
      if (camps.size() != 2) continue;
      const auto weight = [&, &group = group](const auto& camp) {
        const WorkerSnapshot& first = *camp.second.front();
        return std::tuple(first.handled_exception.empty(), camp.second.size(),
                          progress_in(first, group)->has_precedent);
      };
      const auto& odd = *std::ranges::min_element(camps, {}, weight);
      const auto& usual = *std::ranges::max_element(camps, {}, weight);
      if (weight(odd) == weight(usual)) continue;
      const bool is_unwinding = std::get<0>(weight(odd)) != std::get<0>(weight(usual));
      const bool is_tie = !is_unwinding && odd.second.size() == usual.second.size();
      return {.culprits = odd.second,
              .evidence = cat(is_tie ? "This is a guess, since collective " : "Collective ", number, " is ", odd.first,
                              " there, but ", usual.first, " on ", names_of(usual.second),
                              is_tie ? ", as earlier ones were." : ".")};
    }
    return {};
  }

  [[nodiscard]] Blame by_waiting_calls() const {
    if (waiting_.empty()) return {};
    // Of a running program without a stack, nothing says that it is not waiting too.
    const Workers outside =
        those(all_, [this](const WorkerSnapshot& worker) { return !may_wait(worker) && !worker.stack.empty(); });
    const Workers finished =
        those(all_, [this](const WorkerSnapshot& worker) { return worker.state == State::finished && !waits(worker); });
    const bool is_any_unknown = std::ranges::any_of(all_, [this](const WorkerSnapshot* worker) {
      return !may_wait(*worker) && worker->stack.empty() && !worker->has_ended();
    });
    const bool have_timed_out =
        std::ranges::all_of(waiting_, [](const WorkerSnapshot* worker) { return has_lost_peers(*worker); });
    const std::string others =
        cat(capitalised(names_of(waiting_)), have_timed_out ? " waited" : verb(waiting_, " waits", " wait"), ' ',
            awaited_call(), ", and ");
    if (outside.empty() && !is_any_unknown)
      return {.culprits = finished, .evidence = cat(others, verb(finished, "this one has", "these have"), " left.")};
    // Many ranks at one line are more likely in a call that waits and that we do not know.
    const bool is_crowd = outside.size() > 1 && outside.size() > waiting_.size() && stalled_.empty();
    if (is_crowd) return {};
    return {.culprits = outside,
            .evidence =
                cat(others, "the stacks show that ", verb(outside, "this one is", "these are"), " in no such call.")};
  }

  [[nodiscard]] std::string awaited_call() const {
    if (stalled_.size() != 1) return "for other ranks";
    const auto& [group, waiters] = *stalled_.begin();
    const GroupProgress& progress = *progress_in(*waiters.front(), group);
    return cat("in ", progress.operation, ' ', progress.waits_in);
  }

  [[nodiscard]] Blame by_last_left() const {
    const Workers left = those(all_, [](const WorkerSnapshot& worker) { return worker.state != State::finished; });
    if (left.size() != 1 || waits(*left.front())) return {};
    return {.culprits = left,
            .evidence = all_.size() == 1 ? "It is the only worker." : "All the others have finished."};
  }

  // Healthy ranks differ too under pipeline parallelism, so this is worded as the guess that it is.
  [[nodiscard]] Blame by_odd_stack() const {
    std::map<std::string, Workers> by_place;
    for (const WorkerSnapshot* worker : all_) {
      if (worker->stack.empty() || !worker->groups.empty()) return {};
      by_place[place_of(*worker)].push_back(worker);
    }
    if (by_place.size() != 2) return {};
    const auto size = [](const auto& entry) { return entry.second.size(); };
    const Workers& odd = std::ranges::min_element(by_place, {}, size)->second;
    const auto& [place, crowd] = *std::ranges::max_element(by_place, {}, size);
    const bool stands_still = std::ranges::all_of(
        crowd, [this](const WorkerSnapshot* worker) { return !worker->is_moving && worker->still_for >= least_wait_; });
    const bool waits_for_crowd = odd.front()->is_waiting && !crowd.front()->is_waiting;
    if (odd.size() > 1 || crowd.size() < 2 || !stands_still || waits_for_crowd) return {};
    return {.culprits = odd,
            .evidence = cat("This is a guess from the stacks, since ", names_of(crowd), " are all ", place, '.')};
  }

  [[nodiscard]] std::string why_nobody() const {
    const auto holds_for_all = [this](const auto& fits) { return those(all_, fits).size() == all_.size(); };
    if (all_.empty()) return "No worker is running.";
    if (!holds_for_all([](const WorkerSnapshot& worker) { return worker.error.loss != PeerLoss::peer; }))
      return "A rank lost its connection only after another had timed out, so it may have come late, or have waited "
             "too.";
    for (const auto& [group, waiters] : stalled_) {
      Strings calls;
      for (const auto& [call, camp] : camps_in(group, waiters)) calls.push_back(cat(call, " on ", names_of(camp)));
      if (calls.size() > 1) return cat("The ranks are in different collectives: ", listed(calls), '.');
    }
    if (waiting_.size() == all_.size())
      return "Every rank waits for the others, so suspect the network, or calls that come in different orders.";
    if (holds_for_all([](const WorkerSnapshot& worker) { return worker.stack.empty(); }))
      return "No Python stack could be read, and the processes' states do not tell who waits for whom.";
    if (!holds_for_all([](const WorkerSnapshot& worker) { return !worker.is_moving; }) && waiting_.empty())
      return "Workers are still moving, so the job may only be quiet.";
    return "Neither the collective counts nor the stacks tell who waits for whom.";
  }

  Duration least_wait_;
  Workers all_;
  Workers waiting_;
  std::map<std::string, Workers> stalled_;  // By group: those that wait in it.
};

}  // namespace

Blame find_blame(const JobSnapshot& job, Duration least_wait) { return Judge(job, least_wait).decide(); }

}  // namespace muster
