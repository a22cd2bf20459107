#include "embed/deferred_sigterm.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

#include "muster/error.hpp"

namespace muster {
namespace {

using Handler = void (*)(int);

std::mutex deferral_mutex;
std::atomic<pid_t> deferring_process = 0;  // A forked child has the handler, but none of the jobs.
std::atomic<int> deferrals = 0;
std::atomic<bool> has_sigterm_come = false;

Handler sigterm_handler() {
  struct sigaction action{};
  ::sigaction(SIGTERM, nullptr, &action);
  return action.sa_handler;
}

void set_sigterm_handler(Handler handler) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGTERM, &action, nullptr);
}

[[noreturn]] void die_of_sigterm() {
  set_sigterm_handler(SIG_DFL);
  ::kill(::getpid(), SIGTERM);
  ::_exit(exit_status::after_signal(SIGTERM));  // PID 1 survives that.
}

void note_sigterm(int /*signal*/) {
  has_sigterm_come = true;
  if (deferrals == 0 || deferring_process != ::getpid()) die_of_sigterm();
}

}  // namespace

DeferredSigterm::DeferredSigterm() {
  const std::scoped_lock lock(deferral_mutex);
  if (deferring_process.exchange(::getpid()) != ::getpid()) {
    deferrals = 0;
    has_sigterm_come = false;
  }
  ++deferrals;
  if (sigterm_handler() == SIG_DFL) set_sigterm_handler(note_sigterm);
}

DeferredSigterm::~DeferredSigterm() {
  const std::scoped_lock lock(deferral_mutex);
  --deferrals;
  if (deferrals > 0) return;
  if (has_sigterm_come) die_of_sigterm();
  if (sigterm_handler() == note_sigterm) set_sigterm_handler(SIG_DFL);
}

bool DeferredSigterm::has_come() { return has_sigterm_come; }

}  // namespace muster
