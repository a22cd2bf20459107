#include "rendezvous/seating.hpp"

namespace muster {
namespace {

// Every trainer is there, so a gap means that the replicas' environments contradict each other.
void refuse_empty_nodes(const std::vector<Offer>& offers) {
  std::map<int, Replica> first_on_node;
  for (const Offer& offer : offers) {
    if (offer.replica.is_trainer()) first_on_node.try_emplace(offer.node, offer.replica);
  }
  int expected = 0;
  for (const auto& [node, replica] : first_on_node) {
    if (node != expected)
      throw input_error(replica.name(), " is on node ", node, ", but no trainer is on node ", expected);
    ++expected;
  }
}

const char* business_of(const Seat& seat) {
  return seat.duty == Duty::reserve ? " (setting up)" : " (stopping its workers)";
}

}  // namespace

Outcome Seat::outcome(Outcome::Kind kind, int status, const std::string& what) const {
  Outcome blamed = Outcome::of(kind, status, cat(name(), ' ', what));
  blamed.replica = replica().name();
  blamed.host = hello.host;
  if (replica().is_trainer()) blamed.node = hello.offer.node;
  return blamed;
}

void Seating::take(LinkId link, message::Hello hello, Time now) {
  const Replica replica = hello.offer.replica;
  by_link_[link] = replica;
  seats_[replica] = Seat{.link = link, .hello = std::move(hello), .heard = now, .rival = {}};
  seats_[replica].has_workers = seats_[replica].hello.has_workers;
  if (seats_[replica].hello.is_unfit) seats_[replica].duty = Duty::unfit;
}

Seat Seating::vacate(Replica replica) {
  set_idle(seats_.at(replica), false);
  Seat seat = std::move(seats_.extract(replica).mapped());
  by_link_.erase(seat.link);
  return seat;
}

Seat* Seating::find(Replica replica) {
  const auto found = seats_.find(replica);
  return found == seats_.end() ? nullptr : &found->second;
}

Seat* Seating::find(LinkId link) {
  const auto found = by_link_.find(link);
  return found == by_link_.end() ? nullptr : find(found->second);
}

std::vector<LinkId> Seating::begin_round(const Roster& roster) {
  departed_.clear();
  std::vector<LinkId> starters;
  for (auto& [replica, seat] : seats_) {
    seat.finished = false;
    seat.is_briefed = false;
    seat.debugged_ranks.clear();
    seat.is_winding_down = false;
    if (roster.opens_attempt) seat.is_newcomer = roster.round.attempt > 0 && !seat.is_member();
    if (roster.find(replica) != nullptr) {
      seat.duty = Duty::member;
    } else if (seat.duty == Duty::member) {
      seat.duty = Duty::none;
    }
    if (seat.is_waiting()) continue;
    if (seat.idle) starters.push_back(seat.link);
    seat.has_workers = seat.idle;
    set_idle(seat, false);
  }
  return starters;
}

std::optional<Outcome> Seating::first_departure() const {
  if (departed_.empty()) return std::nullopt;
  return departed_.begin()->second.cause;
}

const Seat& Seating::seat_in_round(Replica member) const {
  return has_departed(member) ? departed_.at(member).seat : seats_.at(member);
}

bool Seating::all_seated() const {
  const auto seated = std::ranges::count_if(seats_, [this](const auto& entry) { return awaits(entry.first); });
  return seated == terms_.trainers + terms_.servers;
}

void Seating::set_idle(Seat& seat, bool idle) {
  if (seat.idle != idle && awaits(seat.replica())) idle_ += idle ? 1 : -1;
  seat.idle = idle;
}

void Seating::set_unfit(int node, bool is_unfit) {
  for (auto& [replica, seat] : seats_) {
    if (seat.is_on(node) && (is_unfit || seat.duty == Duty::unfit)) seat.duty = is_unfit ? Duty::unfit : Duty::none;
  }
}

int Seating::count_unfit_nodes() const {
  NodeSet nodes;
  for (const auto& [replica, seat] : seats_) {
    if (seat.duty == Duty::unfit) nodes.insert(seat.node());
  }
  return static_cast<int>(nodes.size());
}

bool Seating::is_leader_unfit() const {
  const auto leader = seats_.find(Replica{});
  return leader != seats_.end() && leader->second.duty == Duty::unfit && !leader->second.leaving;
}

std::vector<WholeNode> Seating::whole_nodes() const {
  std::map<int, std::vector<const Seat*>> by_node;
  for (const auto& [replica, seat] : seats_) {
    if (replica.is_trainer() && !seat.leaving && seat.duty != Duty::unfit)
      by_node[seat.hello.offer.node].push_back(&seat);
  }
  std::vector<WholeNode> nodes;
  for (const auto& [number, seats] : by_node) {
    if (std::ssize(seats) < seats.front()->hello.replicas_on_node) continue;
    WholeNode& node = nodes.emplace_back(WholeNode{.number = number});
    for (const Seat* seat : seats) {
      node.duty = std::min(node.duty, seat->duty);
      node.is_idle = node.is_idle && seat->idle;
      node.is_ready_spare = node.is_ready_spare && seat->duty == Duty::reserve && seat->has_set_up;
      node.has_leader = node.has_leader || seat->replica().is_leader();
    }
  }
  return nodes;
}

NodeSet Seating::idle_nodes() const {
  NodeSet nodes;
  for (const WholeNode& node : whole_nodes()) {
    if (node.is_idle) nodes.insert(node.number);
  }
  return nodes;
}

bool Seating::are_members_idle() const {
  return std::ranges::all_of(seats_, [](const auto& entry) { return !entry.second.is_member() || entry.second.idle; });
}

bool Seating::has_workers() const {
  return std::ranges::any_of(seats_, [](const auto& entry) { return entry.second.has_workers; });
}

bool Seating::are_servers_seated() const {
  const auto is_server = [this](const auto& entry) { return entry.first.role == Role::ps && awaits(entry.first); };
  return std::ranges::count_if(seats_, is_server) == terms_.servers;
}

bool Seating::are_servers_idle() const {
  const auto is_idle_server = [this](const auto& entry) {
    return entry.first.role == Role::ps && awaits(entry.first) && entry.second.idle;
  };
  return std::ranges::count_if(seats_, is_idle_server) == terms_.servers;
}

std::string Seating::missing() const { return names_of_missing(true); }

std::string Seating::absent() const { return names_of_missing(false); }

std::vector<Replica> Seating::absent_evaluators(int declared) const {
  std::vector<Replica> absent;
  for (Replica evaluator{Role::evaluator, 0}; evaluator.index < declared; ++evaluator.index) {
    if (!seats_.contains(evaluator)) absent.push_back(evaluator);
  }
  return absent;
}

std::string Seating::names_of_missing(bool with_busy) const {
  constexpr std::size_t most_named = 16;
  Strings names;
  for (const auto& [role, expected] :
       {std::pair{Role::trainer, terms_.trainers}, std::pair{Role::ps, terms_.servers}}) {
    for (Replica replica{role, 0}; replica.index < expected; ++replica.index) {
      const auto seat = seats_.find(replica);
      if (seat == seats_.end()) {
        names.push_back(replica.name());
      } else if (with_busy && !seat->second.idle) {
        names.push_back(replica.name() + business_of(seat->second));
      }
    }
  }
  if (names.size() <= most_named) return join(names, ", ");
  const std::size_t unnamed = names.size() - most_named;
  names.resize(most_named);
  return cat(join(names, ", "), " and ", unnamed, " more");
}

// The leader does not know which of its addresses its peers can reach, but each of them tells which it dialled.
std::string Seating::leader_address() const {
  std::string address = "127.0.0.1";
  for (const auto& [replica, seat] : seats_) {
    if (!replica.is_leader() && is_loopback(address)) address = seat.hello.leader_address;
  }
  return address;
}

Roster Seating::roster(const std::optional<NodeSet>& nodes, const StandIns& stand_ins) const {
  const std::string reached = leader_address();
  std::vector<Offer> offers;
  for (const auto& [replica, seat] : seats_) {
    const bool is_left_out = nodes && replica.is_trainer() && !nodes->contains(seat.hello.offer.node);
    if (!awaits(replica) || is_left_out) continue;
    Offer offer = seat.hello.offer;
    // A replica on the leader's node came over loopback, which would be of no use to those on other nodes.
    const bool is_beside_leader = is_loopback(offer.address) && !is_loopback(reached);
    if (replica.is_leader() || is_beside_leader) offer.address = reached;
    offers.push_back(std::move(offer));
  }
  if (!nodes) refuse_empty_nodes(offers);
  return make_roster(std::move(offers), stand_ins);
}

}  // namespace muster
