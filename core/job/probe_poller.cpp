#include "job/gate_keeper.hpp"

#include "base/parse_json.hpp"
#include "io/tcp.hpp"

namespace muster {
namespace {
constexpr Duration poll_interval = 100ms;
constexpr Duration answer_timeout = 5s;
}  // namespace

GateKeeper::GateKeeper(EventLoop& loop, Gate gate, Duration timeout, std::function<void(const std::string&)> done)
    : loop_(loop), gate_(std::move(gate)), done_(std::move(done)) {
  deadline_ = loop.after(timeout, [this, timeout] {
    finish(cat("only ", count_, " of ", gate_.count, ' ', gate_.key, " joined within ", duration_text(timeout),
               " (--join-timeout)"));
  });
  ask();
}

void GateKeeper::ask() {
  stream_.reset();
  answer_.clear();
  pending_ = dial(loop_, gate_.server, answer_timeout, [this](Fd socket, const std::string& /*reason*/) {
    pending_ = loop_.after(socket ? answer_timeout : poll_interval, [this] { ask(); });
    if (!socket) return;
    const auto collect = [this](std::string_view& received) {
      if (answer_.size() < max_json_bytes) answer_ += received;
      received = {};
    };
    stream_ = std::make_unique<Stream>(loop_, std::move(socket), collect,
                                       [this](const std::string& /*reason*/) { read_answer(); });
    stream_->send(cat("GET ", gate_.path, " HTTP/1.0\r\n\r\n"));
  });
}

void GateKeeper::read_answer() {
  // A server that is starting may answer with an error page.
  const Json body =
      parse_json_or_null(std::string_view(answer_).substr(std::min(answer_.find("\r\n\r\n"), answer_.size())));
  count_ = parse_integer(body[gate_.key].text()).value_or(0);
  if (count_ >= gate_.count) return finish("");
  pending_ = loop_.after(poll_interval, [this] { ask(); });
}

void GateKeeper::finish(const std::string& reason) {
  deadline_.reset();
  pending_.reset();
  stream_.reset();
  done_(reason);
}

}  // namespace muster
