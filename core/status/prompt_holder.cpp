#include "status/prompt_holder.hpp"

#include <csignal>
#include <span>

#include "base/format.hpp"
#include "process/process_tree.hpp"

namespace muster {
namespace {

constexpr std::size_t most_kept = 1 << 16;

}  // namespace

using message::FromPrompt;
using message::ToPrompt;

PromptHolder::PromptHolder(EventLoop& loop, const std::string& path, std::string host, Effects effects)
    : loop_(loop),
      host_(std::move(host)),
      effects_(std::move(effects)),
      listener_(loop, path, [this](Fd socket) { accept(std::move(socket)); }, nullptr, UnixListener::Users::any) {}

void PromptHolder::accept(Fd socket) {
  if (!is_from_own_job(socket)) return;
  const int id = ++last_id_;
  prompts_[id].stream = std::make_unique<Stream>(
      loop_, std::move(socket), [this, id](std::string_view& bytes) { receive(id, bytes); },
      [this, id](const std::string& /*reason*/) { release(id); });
}

void PromptHolder::receive(int id, std::string_view& bytes) {
  Prompt& prompt = prompts_.at(id);
  if (!prompt.rank) {
    const std::size_t end = bytes.find('\n');
    if (end == std::string_view::npos && bytes.size() > most_kept) throw input_error("a worker's greeting is too long");
    if (end == std::string_view::npos) return;
    const std::string line(bytes.substr(0, end));
    bytes.remove_prefix(end + 1);
    greet(id, line);
    return;
  }
  for (const char letter : bytes) {
    if (letter != runs && letter != stops) continue;
    prompt.is_running = letter == runs;
    prompt.deadline.reset();
    if (prompt.is_running || prompt.visit || prompt.has_terminal) {
      tell("");
    } else {
      announce(id, "a breakpoint");
    }
  }
  std::string text(std::exchange(bytes, {}));
  std::erase_if(text, [](char letter) { return letter == runs || letter == stops; });
  show(id, text);
}

void PromptHolder::show(int id, std::string_view text) {
  Prompt& prompt = prompts_.at(id);
  prompt.unanswered += text;
  if (prompt.unanswered.size() > most_kept) prompt.unanswered.erase(0, prompt.unanswered.size() - most_kept);
  if (prompt.visit) effects_.answer({FromPrompt::Kind::output, *prompt.visit, std::string(text)});
}

void PromptHolder::greet(int id, std::string_view line) {
  constexpr int largest = std::numeric_limits<int>::max();
  const Strings words = split(line, " ");
  if (words.size() < 4) throw input_error("a worker's greeting makes no sense");
  const int rank = integer_in("a rank", words[0], -1, largest);
  if (!is_round_running_ || unvisited_ranks_.contains(rank)) {
    prompts_.erase(id);
    return;
  }
  Prompt& prompt = prompts_.at(id);
  prompt.rank = rank;
  prompt.has_terminal = words[1] == "1";
  prompt.pid = integer_in("a pid", words[2], 1, largest);
  prompt.stream->send("!");
  announce(id, "the breakpoint at " + printable(join(std::span(words).subspan(3), " ")));
}

void PromptHolder::announce(int id, const std::string& place) {
  const Prompt& prompt = prompts_.at(id);
  const std::string news = cat(prompt.name(), " on ", host_, " has stopped at ", place);
  if (prompt.has_terminal) {
    tell(news + ", and waits for the job's own input");
    return;
  }
  await_visitor(id);
  const std::string rank = prompt.rank >= 0 ? cat(' ', prompt.rank.value_or(0)) : "";
  tell(cat(news, ", and waits ", duration_text(patience), " for `muster attach", rank, '`'));
}

bool PromptHolder::interrupt() const {
  const auto waits_at_terminal = [](const auto& entry) {
    return entry.second.has_terminal && !entry.second.is_running;
  };
  const auto found = std::ranges::find_if(prompts_, waits_at_terminal);
  if (found == prompts_.end() || !is_at_or_below(found->second.pid, ::getpid())) return false;
  return ::kill(found->second.pid, SIGINT) == 0;
}

void PromptHolder::await_visitor(int id) {
  prompts_.at(id).visit.reset();
  if (prompts_.at(id).is_running) return;
  prompts_.at(id).deadline = loop_.after(patience, [this, id] {
    const Prompt& prompt = prompts_.at(id);
    unvisited_ranks_.insert(prompt.rank.value_or(-1));
    release(id, cat("nobody has attached to ", prompt.name(), " within ", duration_text(patience),
                    ", so it goes on, and passes over its further breakpoints"));
  });
}

bool PromptHolder::has_prompt_of(int rank) const {
  return std::ranges::any_of(prompts_, [rank](const auto& entry) { return entry.second.is_of(rank); });
}

void PromptHolder::handle(const ToPrompt& request) {
  if (request.kind == ToPrompt::Kind::attach) {
    attach(request);
    return;
  }
  const auto visited =
      std::ranges::find_if(prompts_, [&](const auto& entry) { return entry.second.visit == request.visit; });
  if (visited == prompts_.end()) return;
  if (request.kind == ToPrompt::Kind::detach) {
    await_visitor(visited->first);
  } else {
    visited->second.unanswered.clear();
    visited->second.stream->send(request.text);
  }
}

void PromptHolder::attach(const ToPrompt& request) {
  Prompt* chosen = nullptr;
  std::string obstacle = "that rank has gone on";
  for (auto& [id, prompt] : prompts_) {
    if (!prompt.is_of(request.rank)) continue;
    if (prompt.has_terminal || prompt.visit) {
      obstacle = cat("the prompt of ", prompt.name(),
                     prompt.visit ? " is in use by another `muster attach`" : " is on the job's own terminal");
    } else if (chosen == nullptr || prompt.rank < chosen->rank) {
      chosen = &prompt;
    }
  }
  if (chosen == nullptr) {
    effects_.answer({FromPrompt::Kind::refusal, request.visit, obstacle});
    return;
  }
  chosen->visit = request.visit;
  chosen->deadline.reset();
  const std::string greeting = cat("attached to ", chosen->name(), " on ", host_, "; Ctrl-D leaves it waiting\n");
  effects_.answer({FromPrompt::Kind::output, request.visit, greeting + chosen->unanswered});
}

void PromptHolder::detach_all_but(Replica visitor) {
  for (const auto& [id, prompt] : prompts_) {
    if (prompt.visit && prompt.visit->visitor != visitor) await_visitor(id);
  }
}

void PromptHolder::release(int id, const std::string& news) {
  const Prompt prompt = std::move(prompts_.extract(id).mapped());
  if (prompt.visit) effects_.answer({FromPrompt::Kind::end, *prompt.visit, prompt.name() + " has left the debugger"});
  if (prompt.rank) tell(news);
}

void PromptHolder::tell(std::string news) const {
  std::vector<int> ranks;
  for (const auto& [id, prompt] : prompts_) {
    if (prompt.rank && !prompt.is_running) ranks.push_back(*prompt.rank);
  }
  effects_.changed(std::move(ranks), std::move(news));
}

void PromptHolder::begin_round() {
  is_round_running_ = true;
  unvisited_ranks_.clear();
}

void PromptHolder::end_round() {
  is_round_running_ = false;
  while (!prompts_.empty()) release(prompts_.begin()->first);
}

}  // namespace muster
