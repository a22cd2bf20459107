#pragma once

#include "base/files.hpp"
#include "io/stream.hpp"
#include "io/unix_listener.hpp"
#include "rendezvous/messages.hpp"

namespace muster {

/// What `muster status` and a replica say over the socket of this name in the replica's scratch folder. Each message is
/// a list of strings, and the replica makes the text, so that the two need not be of one release.
///
///   "who"                     ->  a name that all replicas of the job share, and this replica's own
///   "status", FORMAT, DEPTH   ->  the text; FORMAT is "text" or "json", and DEPTH "states" or "stacks"
///   "attach", RANK, REACH     ->  the connection goes to PromptVisits; REACH is "here" or "anywhere"
constexpr const char* status_socket = "status";

class StatusServer {
 public:
  using Answer = std::function<void(const JobSnapshot&)>;
  struct Sources {
    /// Returns false if there is no leader to ask.
    std::function<bool(const message::AskStatus&)> ask_leader;
    /// What this replica knows by itself. It may never answer.
    std::function<void(Depth, Answer)> look_here;
    std::function<void(Fd client, int rank, bool may_go_far)> attach;
  };

  StatusServer(EventLoop& loop, const fs::path& scratch, const Topology& topology, Sources sources);

  /// Listens anew if the scratch folder has been cleaned.
  void restore();
  void answered(const message::AnswerStatus& answer) { reply(answer.id, answer.job); }

 private:
  struct Client {
    std::unique_ptr<Stream> stream;
    bool wants_json = false;
    bool wants_stacks = false;
    bool is_waiting = false;
    Subscription fallback;
    Subscription deadline;
  };

  void accept(Fd socket);
  void serve(int id, const Strings& request);
  void reply(int id, const JobSnapshot& job);

  EventLoop& loop_;
  Strings identity_;
  Sources sources_;
  Fd folder_;  // `muster status` finds the socket through this, in /proc.
  UnixListener listener_;
  std::map<int, Client> clients_;
  int last_client_ = 0;
};

}  // namespace muster
