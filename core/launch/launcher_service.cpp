#include "launch/launcher_service.hpp"

#include <csignal>

#include "io/network.hpp"

namespace muster {
namespace {

constexpr Duration between_arbiter_ticks = 500ms;

std::pair<int, int> two_numbers(const std::string& text) {
  const Strings words = split(text, " ");
  if (words.size() != 2) throw input_error("a worker's request makes no sense");
  constexpr int largest = std::numeric_limits<int>::max();
  return {integer_in("a world's report", words[0], 0, largest), integer_in("a world's report", words[1], 0, largest)};
}

}  // namespace

LauncherService::LauncherService(Context context, LauncherArbiter::Situation situation,
                                 const std::map<pid_t, int>& copies)
    : context_(std::move(context)),
      copies_(situation.copies),
      watch_(context_.loop, context_.signs, copies, situation.cluster.port,
             [this](const ScanFindings& findings) { arbiter_.found(findings); }),
      arbiter_(std::move(situation), *this, context_.log),
      ticker_(context_.loop.every(between_arbiter_ticks, [this, began = context_.loop.now()] {
        watch_.pause(arbiter_.are_all_in_world());
        arbiter_.tick(std::chrono::floor<Time>(context_.loop.now() - began));
      })) {}

void LauncherService::serve(const channel::Request& request, const std::function<void(const Strings&)>& reply) {
  // A script may have changed its rank's variable.
  const int copy = copies_.contains(request.rank) ? request.rank : *copies_.begin();
  if (request.kind == channel::launcher) {
    arbiter_.hold(copy, wire::decode<LauncherRequest>(request.bytes),
                  [reply](const LauncherAnswer& answer) { reply({wire::encode(answer)}); });
    return;
  }
  if (request.kind == channel::joining) {
    const auto [pid, size] = two_numbers(request.bytes);
    arbiter_.joining(copy, pid, size);
  } else if (request.kind == channel::joined) {
    const auto [rank, size] = two_numbers(request.bytes);
    arbiter_.joined(copy, rank, size);
  } else if (request.kind == channel::note) {
    context_.log.info(request.bytes);
  } else {
    context_.refuse(copy, request.bytes);
  }
  reply({});
}

int LauncherService::free_port() { return PortReservation(1).ports().front(); }

bool LauncherService::is_alive(pid_t pid) { return ::kill(pid, 0) == 0; }

}  // namespace muster
