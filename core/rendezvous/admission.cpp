#include "rendezvous/admission.hpp"

#include "base/format.hpp"
#include "rendezvous/handshake.hpp"

namespace muster {
namespace {

// The name of a program comes quoted.
std::string job_name(const Terms& terms) {
  constexpr std::size_t longest_program = 200;
  std::string name = "job " + excerpt(terms.job_id);
  if (terms.job_id.empty()) name = "a job without an id";
  if (!terms.trial.empty()) name += ", trial " + excerpt(terms.trial);
  if (!terms.program.empty()) name += " that runs " + printable(terms.program.substr(0, longest_program));
  return name;
}

std::string shape(const Terms& terms) {
  return cat(terms.trainers, " trainers, ", terms.servers, " parameter servers, ", terms.stages, " stages",
             terms.has_setup ? " after --setup or --health-check" : "", " and framework ", excerpt(terms.framework));
}

bool within(int value, int count) { return value >= 0 && value < count; }

bool is_plausible(const message::Hello& hello) {
  constexpr int far_too_many = 1 << 24;
  constexpr Duration far_too_long = 24h * 10000;
  const auto is_time = [&](Duration time) { return time >= 0s && time < far_too_long; };
  const Offer& offer = hello.offer;
  const int replicas = offer.replica.is_trainer() ? hello.terms.trainers : max_replicas;
  const bool has_identity = offer.replica.role <= Role::evaluator && within(offer.replica.index, replicas);
  const bool has_workers = offer.workers > 0 && offer.workers <= max_workers_per_replica;
  const bool has_history = within(hello.next_attempt, far_too_many) && within(hello.restarts, far_too_many) &&
                           within(hello.stage, hello.terms.stages) && is_time(hello.age) &&
                           is_time(hello.old_leaders_time) && is_time(hello.old_followers_time);
  const bool has_procs = offer.procs > 0 && offer.procs <= max_replicas;
  return has_identity && has_workers && has_procs && within(offer.gpus, max_workers_per_replica) && has_history;
}

// Every stranger is told the same, and only what it has said itself.
Refusal of_stranger(const message::Hello& hello, const std::string& reason) {
  const std::string claim = cat(hello.offer.replica.name(), " of ", job_name(hello.terms));
  return {
      .for_replica = cat("it has no seat for ", claim, ", with ", count_of(hello.terms.trainers, "trainer"),
                         ". Its own log says why. Another job may be using its port; if not, give all replicas one ",
                         handshake::token_variable),
      .for_leader = cat(claim, ", on ", excerpt(hello.host), ": ", reason)};
}

}  // namespace

Refusal Refusal::of_taken_seat(Replica seat) {
  const std::string reason = "there already is a " + seat.name();
  return {.for_replica = reason, .for_leader = reason};
}

std::optional<Refusal> find_refusal(const Terms& terms, const Policy& policy, const message::Hello& hello) {
  if (!is_plausible(hello)) return Refusal{"its greeting makes no sense", "its greeting makes no sense"};
  const Terms& theirs = hello.terms;
  const Replica replica = hello.offer.replica;
  if (theirs.job_id != terms.job_id || theirs.trial != terms.trial || theirs.program != terms.program) {
    if (!policy.has_token) return of_stranger(hello, "this is " + job_name(terms));
    const std::string reason = cat("it belongs to ", job_name(theirs), ", but the leader runs ", job_name(terms));
    return Refusal{reason, reason};
  }
  if (!policy.has_token && theirs.trainers != terms.trainers)
    return of_stranger(hello, cat("it expects ", theirs.trainers, " trainers, and this job has ", terms.trainers));
  if (!policy.has_token && replica.index >= policy.declared.of(replica.role))
    return of_stranger(hello, "the platform has told the leader of no such replica");
  if (theirs == terms) return std::nullopt;
  const std::string reason =
      cat(replica.name(), " on ", hello.host, " expects ", shape(theirs), ", but the leader has ", shape(terms));
  return Refusal{reason, reason, true};
}

}  // namespace muster
