// The receiver asks for a chunk, and times it from the question to its last byte. A process that is not scheduled can
// make that time longer and never shorter, so the best of many chunks counts. On a very busy machine none gets through
// undisturbed, so each end also tells how long it has waited for a processor.
#include "io/tcp.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "io/network.hpp"
#include "probes/probes.hpp"

namespace muster::preflight {
namespace {

constexpr std::size_t chunk_bytes = 4 << 20;  // A traffic shaper lets far less through in one burst.
constexpr double seconds_each_way = 0.3;
constexpr double most_seconds_of_a_chunk = 1;
constexpr Duration time_to_connect = 10s;

Fd blocking(Fd socket) {
  ::fcntl(socket.get(), F_SETFL, 0);
  return socket;
}

Fd accept_one(const Fd& listener) {
  EventLoop loop;
  Fd accepted;
  const Subscription watch = accept_all(loop, listener, [&](Fd socket) {
    accepted = std::move(socket);
    loop.stop();
  });
  loop.run();
  return blocking(std::move(accepted));
}

Fd dial_one(const Endpoint& target) {
  EventLoop loop;
  Fd connected;
  const Subscription attempt = dial(loop, target, time_to_connect, [&](Fd socket, const std::string& reason) {
    if (!socket) throw failure("cannot connect to ", target.text(), ": ", reason);
    connected = std::move(socket);
    loop.stop();
  });
  loop.run();
  return blocking(std::move(connected));
}

// Until the receiver closes the connection, which it may do in the middle of a chunk.
void send_chunks(const Fd& socket) {
  const std::vector<char> chunk(chunk_bytes);
  char question = 0;
  while (::recv(socket.get(), &question, 1, 0) == 1) {
    if (::send(socket.get(), chunk.data(), chunk.size(), MSG_NOSIGNAL) < 0) return;
  }
}

double rate_of_one_chunk(const Fd& socket, std::vector<char>& buffer) {
  const auto start = Clock::now();
  ::send(socket.get(), "?", 1, MSG_NOSIGNAL);
  std::size_t received = 0;
  while (received < chunk_bytes && seconds_since(start) < most_seconds_of_a_chunk) {
    const ssize_t count = ::recv(socket.get(), buffer.data(), buffer.size(), 0);
    if (count <= 0) throw failure("the connection broke: ", count == 0 ? "the other end closed it" : errno_text());
    received += count;
  }
  return static_cast<double>(received) / seconds_since(start);
}

double best_rate_of_chunks(const Fd& socket) {
  std::vector<char> buffer(chunk_bytes / 16);
  const auto start = Clock::now();
  double best = 0;
  while (seconds_since(start) < seconds_each_way) best = std::max(best, rate_of_one_chunk(socket, buffer));
  return best;
}

// The second number is the nanoseconds on a run queue. A sandbox may keep no such figure.
double seconds_waited_for_cpu() {
  const Strings numbers = split(read_file("/proc/self/schedstat").value_or("0 0"), " ");
  return parse_number(numbers.at(1)).value_or(0) / 1e9;
}

class CpuWait {
 public:
  [[nodiscard]] double share_so_far() const { return (seconds_waited_for_cpu() - earlier_) / seconds_since(start_); }

 private:
  Clock::time_point start_ = Clock::now();
  double earlier_ = seconds_waited_for_cpu();
};

Reading send_then_receive(const Fd& listener) {
  const Fd outgoing = accept_one(listener);
  const CpuWait wait;
  send_chunks(outgoing);
  const double rate = best_rate_of_chunks(accept_one(listener));
  return {.rate = rate, .share_without_cpu = wait.share_so_far()};
}

Reading receive_then_send(const Endpoint& first) {
  Fd incoming = dial_one(first);
  const CpuWait wait;
  const double rate = best_rate_of_chunks(incoming);
  incoming = {};  // That tells the sender to stop.
  send_chunks(dial_one(first));
  return {.rate = rate, .share_without_cpu = wait.share_so_far()};
}

}  // namespace

// Each direction has a connection of its own, and each end gives the rate at which it has received.
Reading test_tcp(const Request& request, const Announce& announce) {
  if (request.task.rank == 0) {
    EventLoop loop;
    const Fd listener = listen_tcp(loop, {request.first_address, 0});
    announce(cat(local_port(listener)));
    return send_then_receive(listener);
  }
  return receive_then_send({request.first_address, integer_in("the port", request.task.meeting, 1, max_port)});
}

}  // namespace muster::preflight
