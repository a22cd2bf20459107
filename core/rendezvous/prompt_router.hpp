#pragma once

#include "rendezvous/leader_context.hpp"

namespace muster {

/// Passes a debugger's prompt between the replica that holds it and another, at which somebody has attached.
class PromptRouter {
 public:
  explicit PromptRouter(LeaderContext& context) : context_(context) {}

  void handle(const Seat& visitor, message::ToPrompt request);
  void handle(const Seat& holder, const message::FromPrompt& answer);
  void lost(const Seat& seat);

 private:
  void attach(const message::ToPrompt& request);
  void refuse(message::Visit visit, const std::string& reason);

  LeaderContext& context_;
  std::map<message::Visit, Replica> holders_;
};

}  // namespace muster
