#include "process/tether.hpp"

#include <csignal>

#include "base/socket_pair.hpp"

namespace muster {
namespace {

constexpr Duration between_tether_looks = 50ms;
// A large tree takes long to read, and looking may use only this part of one core.
constexpr int pause_per_look = 200;
constexpr Duration longest_tether_pause = 5s;

std::chrono::nanoseconds own_cpu_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// A process that has only just been started has not made its group yet.
bool is_group_gone(pid_t group) {
  const auto is_absent = [](pid_t target) { return ::kill(target, 0) != 0 && errno == ESRCH; };
  return is_absent(-group) && is_absent(group);
}

}  // namespace

Tether::Tether(Supervisor& supervisor, std::function<std::set<pid_t>()> lasting_sessions)
    : supervisor_(supervisor),
      lasting_sessions_(std::move(lasting_sessions)),
      next_look_(supervisor.loop().after(between_tether_looks, [this] { look(); })) {}

void Tether::tie(pid_t group) {
  tie_to_life(group);
  if (lease_) lease_->cover(group);
}

void Tether::tie_to_life(pid_t group) {
  if (ties_.contains(group)) return;
  try {
    SocketPair sockets;
    Tie tie{Tripwire(std::move(sockets.ours)), Tripwire(std::move(sockets.theirs))};
    if (tie.one.arm(group) && tie.other.arm(group)) ties_.emplace(group, std::move(tie));
  } catch (const Error&) {
    return;  // Descriptors are short. The init still ends the group, unless it is killed too.
  }
}

void Tether::lease_until(BootClock::time_point deadline) {
  if (lease_) {
    lease_->renew(deadline);
  } else {
    lease_.emplace(deadline);
  }
}

std::set<pid_t> Tether::spared_sessions() const {
  std::set<pid_t> sessions = lasting_sessions_();
  if (lease_) sessions.insert(lease_->pid());
  return sessions;
}

void Tether::look() {
  const auto start = own_cpu_time();
  const std::set<pid_t> spared = spared_sessions();
  const Descendants& descendants = supervisor_.descendants();
  std::set<pid_t> leased;
  for (const ProcessInfo& process : descendants.outside(spared)) leased.insert(process.group);
  for (const ProcessInfo& process : descendants.all()) {
    if (process.has_ended() || process.group == ::getpgrp()) continue;
    if (leased.contains(process.group)) {
      tie(process.group);
      continue;
    }
    tie_to_life(process.group);
    if (lease_) lease_->uncover(process.group);
  }
  std::erase_if(ties_, [this](const auto& entry) {
    const bool is_gone = is_group_gone(entry.first);
    if (is_gone && lease_) lease_->uncover(entry.first);
    return is_gone;
  });
  const Duration pause = std::chrono::ceil<Duration>(pause_per_look * (own_cpu_time() - start));
  next_look_ =
      supervisor_.loop().after(std::clamp(pause, between_tether_looks, longest_tether_pause), [this] { look(); });
}

}  // namespace muster
