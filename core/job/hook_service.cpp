#include "job/hook_service.hpp"

#include <fcntl.h>

#include <csignal>

#include "io/network.hpp"

namespace muster {
namespace {

constexpr Duration between_hook_ticks = 500ms;

}  // namespace

HookService::HookService(Context context, const LauncherArbiter::Situation& situation,
                         const std::map<pid_t, int>& copies)
    : context_(std::move(context)),
      is_independent_(situation.policy == LauncherPolicy::independent),
      watch_(context_.loop, context_.signs, copies, situation.cluster.port,
             [this](const ScanFindings& findings) { arbiter_.found(findings); }),
      arbiter_(situation, *this, context_.log),
      witness_({situation.roster, situation.cluster.node, situation.expects_launcher}, *this),
      piped_runs_({.is_alive = [this](pid_t pid) { return is_alive(pid); },
                   .status_of = [this](pid_t pid) { return kept_status(pid); }}),
      ticker_(context_.loop.every(between_hook_ticks, [this] {
        watch_.pause(arbiter_.are_all_in_world());
        arbiter_.tick();
        witness_.tick();
        piped_runs_.tick(context_.loop.now());
      })) {
  for (const auto& [pid, copy] : copies) pids_[copy] = pid;
}

void HookService::serve(const channel::Request& request, const std::function<void(const Strings&)>& reply) {
  // A script may have changed its rank's variable.
  const int copy = pids_.contains(request.rank) ? request.rank : pids_.begin()->first;
  if (request.kind == channel::launcher) {
    arbiter_.hold(copy, wire::decode<LauncherRequest>(request.bytes),
                  [reply](const LauncherAnswer& answer) { reply({wire::encode(answer)}); });
    return;
  }
  if (request.kind == channel::report) {
    saw(copy, read_hook_report(request.bytes));
  } else if (request.kind == channel::note) {
    context_.log.info(request.bytes);
  } else {
    context_.refuse(copy, request.bytes);
  }
  reply({});
}

void HookService::saw(int copy, const HookReport& report) {
  const std::optional<message::WorldNews>& news = report.news;
  if (news && news->kind == message::WorldNews::Kind::joins && !news->is_launched)
    arbiter_.joining(copy, {report.pid, news->used.size, news->used.port, report.reads_size});
  piped_runs_.saw(copy, report, context_.loop.now());
  witness_.saw(copy, report);
}

std::optional<PipedRuns::Failure> HookService::hidden_failure(int copy) {
  piped_runs_.tick(context_.loop.now());
  return piped_runs_.hidden_failure(copy);
}

void HookService::exited(int copy, bool has_succeeded) {
  arbiter_.finished(copy);
  if (has_succeeded) witness_.succeeded(copy, pids_.at(copy));
}

void HookService::tell_leader(const message::WorldNews& news) {
  if (!is_independent_) context_.tell_leader(news);
}

// The process's forks may each have added a byte before its own.
std::optional<int> HookService::kept_status(pid_t pid) const {
  const fs::path file = context_.workers_folder / cat("exit-", pid);
  // The worker may be another user's, and have put anything there.
  const Fd statuses(::open(file.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!statuses) return 0;  // The folder has been cleaned, so nothing is known against it.
  unsigned char status = 0;
  if (::lseek(statuses.get(), -1, SEEK_END) < 0 || ::read(statuses.get(), &status, 1) != 1) return std::nullopt;
  return status;
}

int HookService::free_port() { return PortReservation(1).ports().front(); }

bool HookService::is_alive(pid_t pid) { return ::kill(pid, 0) == 0; }

}  // namespace muster
