#pragma once

#include "io/stream.hpp"
#include "rendezvous/messages.hpp"
#include "status/prompt_holder.hpp"

namespace muster {

/// A replica's part in debugging: it has the PromptHolder, serves those who run `muster attach` here, and takes their
/// words to that holder or by way of the leader to another. A prompt runs code, so it crosses the network only between
/// replicas that have proved who they are.
class PromptVisits {
 public:
  struct Context {
    EventLoop& loop;
    std::string socket_path;
    Replica replica;
    std::string host;
    bool has_proved_peers = false;
    /// Returns false if there is no leader.
    std::function<bool(const Message&)> tell_leader;
  };

  explicit PromptVisits(Context context);

  PromptHolder& holder() { return holder_; }
  void begin_round(Round round);
  /// `client` sends what the user types, and gets each message::FromPrompt in a frame. Unless `may_go_far`, only a
  /// prompt of this replica's will do.
  void serve(Fd client, int rank, bool may_go_far);
  void received(const message::ToPrompt& request);
  void received(const message::FromPrompt& answer);
  void leader_has_gone();

 private:
  struct Client {
    std::unique_ptr<Stream> stream;
    bool is_far = false;
  };

  void pass_to_holder(int number, message::ToPrompt request);
  void pass_to_visitor(const message::FromPrompt& answer);

  Context context_;
  PromptHolder holder_;
  Round round_;
  std::map<int, Client> clients_;  // By the number of their visit.
  int last_visit_ = 0;
};

}  // namespace muster
