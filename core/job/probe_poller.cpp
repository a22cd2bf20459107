#include "job/probe_poller.hpp"

#include "base/parse_json.hpp"
#include "io/tcp.hpp"

namespace muster {
namespace {
constexpr Duration poll_interval = 100ms;
constexpr Duration answer_timeout = 5s;
}  // namespace

ProbePoller::ProbePoller(EventLoop& loop, ReadinessProbe probe, Duration timeout,
                         std::function<void(const std::string&)> done)
    : loop_(loop), probe_(std::move(probe)), done_(std::move(done)) {
  deadline_ = loop.after(timeout, [this, timeout] {
    finish(cat("only ", count_, " of ", probe_.count, ' ', probe_.key, " joined within ", duration_text(timeout),
               " (--join-timeout)"));
  });
  ask();
}

void ProbePoller::ask() {
  stream_.reset();
  answer_.clear();
  pending_ = dial(loop_, probe_.server, answer_timeout, [this](Fd socket, const std::string& /*reason*/) {
    if (socket) {
      send_request(std::move(socket));
    } else {
      pending_ = loop_.after(poll_interval, [this] { ask(); });
    }
  });
}

// In HTTP/1.0 the server closes the connection after its answer, so no header needs to be read.
void ProbePoller::send_request(Fd socket) {
  pending_ = loop_.after(answer_timeout, [this] { ask(); });
  const auto collect = [this](std::string_view& received) {
    if (answer_.size() < max_json_bytes) answer_ += received;
    received = {};
  };
  stream_ = std::make_unique<Stream>(loop_, std::move(socket), collect,
                                     [this](const std::string& /*reason*/) { read_answer(); });
  stream_->send(cat("GET ", probe_.path, " HTTP/1.0\r\n\r\n"));
}

void ProbePoller::read_answer() {
  // A server that is starting may answer with an error page, which counts as 0.
  const std::size_t end_of_head = std::min(answer_.find("\r\n\r\n"), answer_.size());
  const Json body = parse_json_or_null(std::string_view(answer_).substr(end_of_head));
  count_ = parse_integer(body[probe_.key].text()).value_or(0);
  if (count_ >= probe_.count) {
    finish("");
  } else {
    pending_ = loop_.after(poll_interval, [this] { ask(); });
  }
}

void ProbePoller::finish(const std::string& reason) {
  deadline_.reset();
  pending_.reset();
  stream_.reset();
  done_(reason);
}

}  // namespace muster
