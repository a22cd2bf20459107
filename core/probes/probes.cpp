#include "probes/probes.hpp"

#include <sys/socket.h>

#include "base/wire.hpp"
#include "process/capture.hpp"

namespace muster::preflight {
namespace {

Reading run_test(const Request& request, const Announce& announce) {
  try {
    if (request.task.test == Test::products) return test_products(request);
    if (request.task.test == Test::tcp_link) return test_tcp(request, announce);
    return test_all_reduce(request, announce);
  } catch (const std::exception& error) {
    return {.fault = Fault::error, .error = error.what()};
  }
}

}  // namespace

// The backend's own deadline comes after the leader's, so that a hang is reported as one.
std::shared_ptr<backend::Instance> open_device(const Task& task) {
  return backend::open_kind(task.gpu == cpu ? "cpu" : "cuda", {.rank = task.rank,
                                                               .world_size = task.size,
                                                               .local_rank = std::max(task.gpu, 0),
                                                               .threads = 1,
                                                               .timeout_ms = (task.timeout + 1min).count()});
}

void serve_probe(int socket) {
  const Fd replica(socket);
  const auto request = wire::decode<Request>(read_until_closed(replica, 1min).value_or(""));
  const auto send = [&](const Answer& answer) {
    const std::string bytes = wire::frame(answer);
    ::send(replica.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  };
  send(run_test(request, send));
  ::_exit(0);  // The libraries' exit handlers may wait for a GPU that has failed.
}

}  // namespace muster::preflight
