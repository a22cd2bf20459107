// Runs two jobs side by side. It stops the first, and prints who is to blame for the failure of the second.
#include <future>
#include <iostream>
#include <muster/muster.hpp>

namespace {

using namespace std::chrono_literals;

// Rank 1 fails on the fourth line, while rank 0 works on.
constexpr const char* faulty_program = R"(
import os, time
if os.environ["RANK"] == "1":
    import no_such_package
time.sleep(600)
)";

void describe(const std::string& name, const muster::Job::Outcome& outcome) {
  std::cout << name << " ended with status " << outcome.status << '\n';
  if (!outcome.culprit) return;
  const muster::Job::Culprit& culprit = *outcome.culprit;
  std::cout << "  the culprit is rank " << culprit.rank.value_or(-1) << ", at line " << culprit.line << '\n'
            << "  error: " << culprit.error << '\n'
            << "  cause: " << outcome.cause << '\n';
}

}  // namespace

int main() try {
  std::promise<void> has_started;
  const auto notice_start = [&](const muster::Job::Event& event) {
    if (event.kind == "start") has_started.set_value();
  };
  muster::Job endless(
      {.command = {"sleep", "600"}, .procs_per_node = 2, .output = "endless.log", .on_event = notice_start});
  muster::Job faulty({.command = {"python3", "-c", faulty_program}, .procs_per_node = 2, .output = "faulty.log"});

  has_started.get_future().wait_for(1min);
  std::cout << "the endless job has " << endless.status().workers.size() << " workers\n";
  endless.stop();
  describe("the endless job", endless.wait());

  const std::optional<muster::Job::Outcome> outcome = faulty.wait(1min);
  if (!outcome) return 1;  // Its destructor stops it.
  describe("the faulty job", *outcome);
  return 0;
} catch (const muster::Error& error) {
  std::cerr << error.what() << '\n';
  return error.status();
}
