#include "status/attach_client.hpp"

#include <poll.h>
#include <sys/socket.h>

#include "base/wire.hpp"
#include "io/network.hpp"
#include "status/status_client.hpp"
#include "topology/prompt_messages.hpp"

namespace muster {
namespace {

using message::FromPrompt;

constexpr int milliseconds_to_answer = 5000;
constexpr int milliseconds_for_a_command = 60'000;  // Those from a pipe may still run when it has ended.
constexpr std::string_view pdb_prompt = "(Pdb) ";

std::string read_some(int fd) {
  std::array<char, 1 << 14> chunk;
  const ssize_t count = TEMP_FAILURE_RETRY(::read(fd, chunk.data(), chunk.size()));
  return {chunk.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

class Visit {
 public:
  Visit(const fs::path& replica, std::optional<int> rank, const char* reach) : socket_(connect_unix(replica)) {
    send(wire::frame(Strings{"attach", cat(rank.value_or(message::any_rank)), reach}));
  }

  /// Returns the message that has ended it.
  FromPrompt run() {
    while (!end_) {
      const bool reads_input = is_attached_ && has_input_;
      std::array<pollfd, 2> watched = {{{socket_.get(), POLLIN, 0}, {reads_input ? STDIN_FILENO : -1, POLLIN, 0}}};
      int patience = milliseconds_to_answer;
      if (is_attached_) patience = owed_prompts_ > 0 && ::isatty(STDIN_FILENO) == 0 ? milliseconds_for_a_command : 0;
      if (TEMP_FAILURE_RETRY(::poll(watched.data(), watched.size(), reads_input ? -1 : patience)) == 0) {
        if (is_attached_) return {.kind = FromPrompt::Kind::end, .text = "detached; the rank stays in the debugger"};
        return {.kind = FromPrompt::Kind::refusal, .text = "the job does not answer"};
      }
      if (watched[0].revents != 0) take_answers();
      if (watched[1].revents != 0) take_input();
    }
    return *end_;
  }

 private:
  void send(const std::string& bytes) const { ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); }

  void take_input() {
    const std::string typed = read_some(STDIN_FILENO);
    has_input_ = !typed.empty();
    owed_prompts_ += std::ranges::count(typed, '\n');
    send(typed);
  }

  void take_answers() {
    constexpr std::size_t largest_answer = std::size_t{16} << 20U;
    const std::string more = read_some(socket_.get());
    if (more.empty()) end_ = {.kind = FromPrompt::Kind::end, .text = "the job has ended"};
    received_ += more;
    std::string_view rest = received_;
    while (const auto frame = wire::unframe(rest, largest_answer)) {
      const auto answer = wire::decode<FromPrompt>(*frame);
      if (answer.kind != FromPrompt::Kind::output) {
        end_ = answer;
        return;
      }
      is_attached_ = true;
      for (auto at = answer.text.find(pdb_prompt); at != std::string::npos; at = answer.text.find(pdb_prompt, at + 1))
        --owed_prompts_;
      std::ignore = std::fwrite(answer.text.data(), 1, answer.text.size(), stdout);
      std::ignore = std::fflush(stdout);
    }
    received_.erase(0, received_.size() - rest.size());
  }

  Fd socket_;
  std::string received_;
  bool is_attached_ = false;
  bool has_input_ = true;
  std::ptrdiff_t owed_prompts_ = 1;  // The first, and one for each line of input.
  std::optional<FromPrompt> end_;
};

}  // namespace

// Several of the job's replicas may be on this machine, as in a rehearsal. Asking each needs no network, and no token.
std::string attach_to_prompt(pid_t pid, std::optional<int> rank) {
  const std::vector<fs::path> replicas = find_replicas(pid);
  FromPrompt end;
  for (const fs::path& replica : replicas) {
    end = Visit(replica, rank, "here").run();
    if (end.kind != FromPrompt::Kind::not_here) break;
  }
  if (end.kind == FromPrompt::Kind::not_here) end = Visit(replicas.front(), rank, "anywhere").run();
  if (end.kind == FromPrompt::Kind::refusal) throw Error(exit_status::unavailable, end.text);
  return end.text;
}

}  // namespace muster
