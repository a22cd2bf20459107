#include "status/prompt_visits.hpp"

namespace muster {

using message::FromPrompt;
using message::ToPrompt;

PromptVisits::PromptVisits(Context context)
    : context_(std::move(context)),
      holder_(context_.loop, context_.socket_path, context_.host,
              {.changed =
                   [this](std::vector<int> ranks, std::string news) {
                     context_.tell_leader(message::Debugging{round_, std::move(ranks), std::move(news)});
                   },
               .answer = [this](const FromPrompt& answer) { pass_to_visitor(answer); }}) {}

void PromptVisits::begin_round(Round round) {
  round_ = round;
  holder_.begin_round();
}

void PromptVisits::serve(Fd client, int rank, bool may_go_far) {
  const int number = ++last_visit_;
  const auto typed = [this, number](std::string_view& bytes) {
    pass_to_holder(number, {.kind = ToPrompt::Kind::input, .text = std::string(std::exchange(bytes, {}))});
  };
  const auto left = [this, number](const std::string& /*reason*/) {
    pass_to_holder(number, {.kind = ToPrompt::Kind::detach});
    clients_.erase(number);
  };
  const bool is_here = holder_.has_prompt_of(rank);
  clients_[number] = {std::make_unique<Stream>(context_.loop, std::move(client), typed, left), !is_here};
  if (is_here || may_go_far) {
    pass_to_holder(number, {.kind = ToPrompt::Kind::attach, .rank = rank});
  } else {
    received(FromPrompt{FromPrompt::Kind::not_here, {context_.replica, number}});
  }
}

void PromptVisits::pass_to_holder(int number, ToPrompt request) {
  request.visit = {context_.replica, number};
  if (!clients_.at(number).is_far) {
    holder_.handle(request);
  } else if (!context_.tell_leader(request)) {
    received(FromPrompt{FromPrompt::Kind::refusal, request.visit,
                        "the leader does not answer; attach on the rank's own node"});
  }
}

void PromptVisits::pass_to_visitor(const FromPrompt& answer) {
  if (answer.visit.visitor == context_.replica) {
    received(answer);
  } else {
    context_.tell_leader(answer);
  }
}

// The leader refuses such a visit too, but it might be the stranger.
void PromptVisits::received(const ToPrompt& request) {
  if (context_.has_proved_peers && request.visit.visitor != context_.replica) holder_.handle(request);
}

void PromptVisits::received(const FromPrompt& answer) {
  const auto client = clients_.find(answer.visit.number);
  if (client != clients_.end()) client->second.stream->send(wire::frame(answer));
}

void PromptVisits::leader_has_gone() {
  holder_.detach_all_but(context_.replica);
  for (const auto& [number, client] : clients_) {
    if (client.is_far)
      received(FromPrompt{FromPrompt::Kind::refusal, {context_.replica, number}, "the leader was lost"});
  }
}

}  // namespace muster
