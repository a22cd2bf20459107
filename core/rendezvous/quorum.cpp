#include "rendezvous/quorum.hpp"

namespace muster {
namespace {

// A leader that has been started again learns from the others how far the job had come, so they get time to dial.
// Also, the last nodes should be the spares, as people expect, and not whichever were a moment slower to start.
constexpr Duration wait_for_all_nodes = 2s;

// Those that have trained come first, and then those that have set up.
NodeSet best_of(std::vector<WholeNode> nodes, int most) {
  std::ranges::stable_sort(nodes, std::greater{}, &WholeNode::duty);
  NodeSet best;
  for (const WholeNode& node : nodes) {
    if (node.has_leader) best.insert(node.number);
  }
  for (const WholeNode& node : nodes) {
    if (std::ssize(best) < most) best.insert(node.number);
  }
  return best;
}

bool is_led(const Seating& seating, const std::vector<WholeNode>& nodes) {
  return seating.is_leader_unfit() || std::ranges::any_of(nodes, &WholeNode::has_leader);
}

}  // namespace

bool can_go_on(const Seating& seating, const Policy& policy) {
  const int unfit = seating.count_unfit_nodes();
  if (unfit > 0 && policy.nodes - unfit < policy.least_nodes()) return false;
  if (policy.replicas_return) return true;
  const auto is_needed_and_leaving = [&](const auto& entry) {
    const auto& [replica, seat] = entry;
    return seat.leaving && seating.awaits(replica) && !(policy.is_elastic() && replica.is_trainer());
  };
  if (std::ranges::any_of(seating.all(), is_needed_and_leaving)) return false;
  if (!policy.is_elastic()) return seating.all_seated();
  const std::vector<WholeNode> nodes = seating.whole_nodes();
  return seating.are_servers_seated() && std::ssize(nodes) >= policy.least_nodes() && is_led(seating, nodes);
}

std::optional<NodeSet> Quorum::choose(const Seating& seating, int last_size, Time now, bool is_out_of_time) {
  std::vector<WholeNode> ready = seating.whole_nodes();
  std::erase_if(ready, [](const WholeNode& node) { return !node.is_idle; });
  const bool has_enough = std::ssize(ready) >= least_ && is_led(seating, ready);
  if (!has_enough || !seating.are_servers_idle()) {
    call_began_.reset();
    return std::nullopt;
  }
  call_began_ = call_began_.value_or(now);
  NodeSet chosen = best_of(std::move(ready), most_);
  if (is_out_of_time) return chosen;
  // One that is still stopping its workers is about to be ready too.
  if (!seating.are_members_idle()) return std::nullopt;

  const bool is_first = last_size == 0;
  Duration patience = 0s;
  // An unfit node is not worth waiting for.
  const int most_that_can_come = nodes_ - seating.count_unfit_nodes();
  if (std::ssize(chosen) < std::min(is_first ? most_ : last_size, most_that_can_come)) patience = last_call_;
  if (is_first && !seating.all_idle()) patience = std::max(patience, wait_for_all_nodes);
  if (now < *call_began_ + patience) return std::nullopt;
  return chosen;
}

std::optional<int> Quorum::larger_size(const Seating& seating, int size, Time now) {
  if (size >= most_) return std::nullopt;
  std::vector<WholeNode> ready = seating.whole_nodes();
  std::erase_if(ready, [](const WholeNode& node) { return !node.is_ready_spare; });
  const auto newcomers = static_cast<int>(ready.size());
  if (newcomers == 0) {
    call_began_.reset();
    return std::nullopt;
  }
  call_began_ = call_began_.value_or(now);
  if (size + newcomers < most_ && now < *call_began_ + last_call_) return std::nullopt;
  // One that is checking its health again could not be chosen.
  if (!std::ranges::all_of(ready, &WholeNode::is_idle)) return std::nullopt;
  return std::min(size + newcomers, most_);
}

std::optional<Time> Quorum::end_of_last_call() const {
  if (!call_began_) return std::nullopt;
  return *call_began_ + last_call_;
}

}  // namespace muster
