// What the Job handle promises its caller. Each case prints what it has seen, and the first argument picks one.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>
#include <iostream>
#include <muster/muster.hpp>
#include <thread>

namespace {

using namespace muster;
using namespace std::chrono_literals;

constexpr const char* saves_when_stopped =
    "trap 'sleep 0.3; touch saved; exit' TERM; touch up; while :; do sleep 0.01; done";

void print(const Job::Outcome& outcome) {
  std::cout << "kind " << static_cast<int>(outcome.kind) << ", status " << outcome.status << ": " << outcome.summary
            << (outcome.culprit ? "; blames " + outcome.culprit->replica : "") << '\n';
}

void await_file(const char* name) {
  while (::access(name, F_OK) != 0) std::this_thread::sleep_for(10ms);
}

void events() {
  const char* script = R"(echo '{"step": 1, "loss": 0.5}' >> $MUSTER_METRICS; [ $MUSTER_ATTEMPT = 1 ])";
  const auto show = [](const Job::Event& event) {
    std::cout << event.kind << ' ' << event.attempt << event.record["values"]["loss"].text() << '\n';
  };
  print(Job({.command = {"sh", "-c", script}, .max_restarts = 1, .on_event = show}).wait());
}

void options() {
  Job job({.command = {"sh", "-c", "echo $RANK $MINE ${MUSTER_EVENT_FILE-unset} $(cat made) $(ls /proc/self/fd)"},
           .setup = {{"sh", "-c", "echo \"it's $0\" > made", "$HOME"}},
           .procs_per_node = 2,
           .env = {{"MINE", "mine"}},
           .folder = "work",
           .output = "job.log"});
  print(job.wait());
}

void mistakes() {
  print(Job({.command = {"true"}, .procs_per_node = 0}).wait());
  print(Job({.command = {"no-such-program"}}).wait());
  try {
    const Job job({.command = {"true"}, .folder = "absent"});
  } catch (const Error& error) {
    std::cout << "caught " << error.what() << '\n';
  }
}

void outlives_its_thread() {
  Job job = std::async(std::launch::async, [] { return Job({.command = {"sh", "-c", saves_when_stopped}}); }).get();
  await_file("up");
  std::cout << job.status().phase << (job.wait(200ms) ? " and over" : " and on") << '\n';
  job.stop();
  print(job.wait(Job::Duration::max()).value());
  job.stop();
  std::cout << job.status().phase << '\n';
}

void destroyed() {
  const Job job({.command = {"sh", "-c", saves_when_stopped}});
  await_file("up");
}

void entrypoint() { print(Job({.command = {"sh", "-c", saves_when_stopped}}).wait()); }

void killed() {
  const Job job({.command = {"sh", "-c", saves_when_stopped}});
  await_file("up");
  std::ignore = std::raise(SIGKILL);
}

void stops_early() {
  const auto stop_at_start = [](const Job::Event& event) {
    if (event.kind == "start") event.stop_job();
  };
  print(Job({.command = {"sleep", "600"}, .on_event = stop_at_start}).wait());
  Job job({.command = {"sleep", "600"}});
  job.kill();
  print(job.wait());
}

// It ignores SIGCHLD, has no standard input, and forks.
void odd_caller() {
  std::ignore = std::signal(SIGCHLD, SIG_IGN);
  ::close(STDIN_FILENO);
  Job job({.command = {"sh", "-c", "until [ -e forked ]; do sleep 0.01; done; exit 3"}});
  const pid_t child = ::fork();
  if (child == 0) return;
  ::waitpid(child, nullptr, 0);
  const std::ofstream sign("forked");
  print(job.wait());
}

void callback_throws() {
  Job({.command = {"sleep", "600"}, .on_event = [](const Job::Event& /*event*/) { throw failure("mine"); }}).wait();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)()> cases = {
      {"events", events},         {"options", options},
      {"mistakes", mistakes},     {"outlives-its-thread", outlives_its_thread},
      {"destroyed", destroyed},   {"entrypoint", entrypoint},
      {"killed", killed},         {"stops-early", stops_early},
      {"odd-caller", odd_caller}, {"callback-throws", callback_throws}};
  cases.at(argv[argc - 1])();
  return 0;
} catch (const std::exception& error) {
  std::cout << "caught " << error.what() << '\n';
  return 1;
}
