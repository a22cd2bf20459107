#include "process/lease_timer.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>
#include <ctime>

#include "base/files.hpp"
#include "process/spawn.hpp"

namespace muster {
namespace {

int highest_descriptor() {
  int highest = STDERR_FILENO;
  for (const fs::path& link : entries_like("/proc/self/fd", "*"))
    highest = std::max(highest, static_cast<int>(parse_integer(link.filename().native()).value_or(0)));
  return highest;
}

// This follows a fork of a process with threads, so it makes only system calls. It ends when the renewals are closed.
[[noreturn]] void run_timer(int renewals, int lifeline, int highest) {
  ::setsid();
  ::prctl(PR_SET_NAME, "muster-lease");
  // A socket or a pipe that stayed open here would hide the supervisor's death from its other end.
  for (int fd = 0; fd <= highest; ++fd) {
    if (fd != renewals && fd != lifeline) ::close(fd);
  }
  sigevent expiry{};
  expiry.sigev_notify = SIGEV_SIGNAL;
  expiry.sigev_signo = SIGKILL;
  int timer = 0;
  // A sandbox may have timers only on the clock that leaves out the machine's sleep, so times are relative.
  if (::syscall(SYS_timer_create, CLOCK_BOOTTIME, &expiry, &timer) != 0)
    ::syscall(SYS_timer_create, CLOCK_MONOTONIC, &expiry, &timer);
  BootClock::time_point deadline;
  while (TEMP_FAILURE_RETRY(::read(renewals, &deadline, sizeof deadline)) == sizeof deadline) {
    const std::chrono::nanoseconds left = std::max(deadline - BootClock::now(), 1ms);
    const itimerspec setting{.it_value = {.tv_sec = left / 1s, .tv_nsec = (left % 1s).count()}};
    ::syscall(SYS_timer_settime, timer, 0, &setting, nullptr);
  }
  ::_exit(0);
}

}  // namespace

LeaseTimer::LeaseTimer(BootClock::time_point deadline) {
  Pipe renewals;
  Pipe lifeline;
  renewals_ = std::move(renewals.write);
  lifeline_ = std::move(lifeline.read);
  ::fcntl(renewals_.get(), F_SETFL, O_NONBLOCK);
  renew(deadline);
  const int highest = std::max(highest_descriptor(), renewals_.get());
  pid_ = ::fork();
  if (pid_ < 0) throw failure("cannot start a process: ", errno_text());
  if (pid_ == 0) run_timer(renewals.read.get(), lifeline.write.get(), highest);
}

LeaseTimer::~LeaseTimer() {
  for (const auto& [group, tripwire] : armed_) tripwire.disarm();
  // Once it has expired, its number may be another process's.
  if (!has_expired()) ::kill(pid_, SIGKILL);
}

void LeaseTimer::renew(BootClock::time_point deadline) const {
  std::ignore = ::write(renewals_.get(), &deadline, sizeof deadline);
}

void LeaseTimer::cover(pid_t group) {
  if (armed_.contains(group)) return;
  if (unused_.empty()) {
    // Each group needs the pipe opened anew, since a copy of the descriptor would share its target.
    const std::string path = cat("/proc/self/fd/", lifeline_.get());
    Fd reader(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!reader) return;
    unused_.emplace_back(std::move(reader));
  }
  if (!unused_.back().arm(group)) return;
  armed_.emplace(group, std::move(unused_.back()));
  unused_.pop_back();
}

void LeaseTimer::uncover(pid_t group) {
  auto entry = armed_.extract(group);
  if (entry.empty()) return;
  entry.mapped().disarm();
  unused_.push_back(std::move(entry.mapped()));
}

bool LeaseTimer::has_expired() const {
  pollfd lifeline{lifeline_.get(), POLLIN, 0};
  return ::poll(&lifeline, 1, 0) > 0;
}

}  // namespace muster
