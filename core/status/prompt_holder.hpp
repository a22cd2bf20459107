#pragma once

#include <set>

#include "io/stream.hpp"
#include "io/unix_listener.hpp"
#include "topology/prompt_messages.hpp"

namespace muster {

/// The name of its socket, beside the workers' channel.
constexpr const char* prompts_socket = "prompts";

/// Holds the prompts of this replica's workers that wait in breakpoint(), and lends each to one visitor at a time.
///
/// A worker first sends a line such as "3 0 4711 train.py:88": its rank, whether it has a terminal of its own, its
/// pid, and its place. It gets one byte if it is to stop. From then on the connection is its debugger's input and
/// output, and closing that makes it go on. A debugger that has further breakpoints stays connected, and sends `runs`
/// and `stops`.
class PromptHolder {
 public:
  static constexpr Duration patience = 10min;

  struct Effects {
    std::function<void(std::vector<int> ranks, std::string news)> changed;
    std::function<void(const message::FromPrompt&)> answer;
  };

  PromptHolder(EventLoop& loop, const std::string& path, std::string host, Effects effects);

  void restore() { listener_.restore(); }
  [[nodiscard]] bool has_prompt_of(int rank) const;
  void handle(const message::ToPrompt& request);
  /// Gives a Ctrl-C to the debugger that waits at the job's own terminal. Returns false if none does.
  [[nodiscard]] bool interrupt() const;
  void detach_all_but(Replica visitor);
  /// From now on workers may stop.
  void begin_round();
  /// The workers go on, so that they can save and exit.
  void end_round();

 private:
  static constexpr char runs = '\x01';
  static constexpr char stops = '\x02';

  struct Prompt {
    std::unique_ptr<Stream> stream;
    std::optional<int> rank;  // It is known after the first line.
    bool has_terminal = false;
    pid_t pid = 0;
    bool is_running = false;
    std::string unanswered;  // What it has written since its last input, which a new visitor is shown.
    std::optional<message::Visit> visit;
    Subscription deadline;

    [[nodiscard]] bool is_of(int wanted) const { return rank && (wanted == message::any_rank || wanted == rank); }
    [[nodiscard]] std::string name() const { return rank >= 0 ? cat("rank ", rank.value_or(0)) : "the worker"; }
  };

  void accept(Fd socket);
  void receive(int id, std::string_view& bytes);
  void greet(int id, std::string_view line);
  void announce(int id, const std::string& place);
  void show(int id, std::string_view text);
  void attach(const message::ToPrompt& request);
  void await_visitor(int id);
  void release(int id, const std::string& news = "");
  void tell(std::string news) const;

  EventLoop& loop_;
  std::string host_;
  Effects effects_;
  UnixListener listener_;
  std::map<int, Prompt> prompts_;
  int last_id_ = 0;
  bool is_round_running_ = false;
  // Nobody came for them, and a breakpoint in a loop must not stop them again and again.
  std::set<int> unvisited_ranks_;
};

}  // namespace muster
