#include "rendezvous/prompt_router.hpp"

namespace muster {

void PromptRouter::handle(const Seat& visitor, message::ToPrompt request) {
  request.visit.visitor = visitor.replica();
  if (request.kind == message::ToPrompt::Kind::attach) attach(request);
  const auto holder = holders_.find(request.visit);
  if (holder == holders_.end()) return;
  context_.send_to(holder->second, request);
  if (request.kind == message::ToPrompt::Kind::detach) holders_.erase(holder);
}

void PromptRouter::attach(const message::ToPrompt& request) {
  const auto is_wanted = [&](int rank) { return request.rank == message::any_rank || rank == request.rank; };
  for (const auto& [replica, seat] : context_.seating.all()) {
    const auto rank = std::ranges::find_if(seat.debugged_ranks, is_wanted);
    if (rank == seat.debugged_ranks.end()) continue;
    if (context_.policy.has_proved_peers) {
      holders_[request.visit] = replica;
    } else {
      refuse(request.visit,
             cat("rank ", *rank, " waits on ", seat.hello.host, ", so attach there; a prompt crosses the ",
                 "network only in a job that has a MUSTER_TOKEN, or MUNGE"));
    }
    return;
  }
  const bool is_any = request.rank == message::any_rank;
  refuse(request.visit,
         is_any ? "no rank waits at a breakpoint" : cat("rank ", request.rank, " does not wait at a breakpoint"));
}

void PromptRouter::refuse(message::Visit visit, const std::string& reason) {
  context_.send_to(visit.visitor, message::FromPrompt{message::FromPrompt::Kind::refusal, visit, reason});
}

void PromptRouter::handle(const Seat& holder, const message::FromPrompt& answer) {
  const auto known = holders_.find(answer.visit);
  if (known == holders_.end() || known->second != holder.replica()) return;
  context_.send_to(answer.visit.visitor, answer);
  if (answer.kind != message::FromPrompt::Kind::output) holders_.erase(known);
}

void PromptRouter::lost(const Seat& seat) {
  std::erase_if(holders_, [&](const auto& entry) {
    const auto& [visit, holder] = entry;
    if (holder == seat.replica()) refuse(visit, seat.name() + " was lost");
    if (visit.visitor == seat.replica())
      context_.send_to(holder, message::ToPrompt{message::ToPrompt::Kind::detach, visit});
    return holder == seat.replica() || visit.visitor == seat.replica();
  });
}

}  // namespace muster
