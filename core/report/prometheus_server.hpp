#pragma once

#include <map>

#include "io/stream.hpp"
#include "muster/endpoint.hpp"

namespace muster {

/// Answers `GET /metrics`, once on each connection. It runs on the job's own loop, so it never waits for a client, and
/// no client gets more than a fixed share of memory, descriptors or time.
class PrometheusServer {
 public:
  /// Throws an input error if it cannot listen there.
  PrometheusServer(EventLoop& loop, const Endpoint& address, std::function<std::string()> make_page);

 private:
  struct Client {
    std::unique_ptr<Stream> stream;
    Subscription deadline;
    bool is_answered = false;
  };

  void accept(Fd socket);
  void serve(Client& client, std::string_view& received);
  const std::string& page();

  EventLoop& loop_;
  std::function<std::string()> make_page_;
  std::string page_;
  Clock::time_point page_expiry_;
  Fd listener_;
  Subscription accepting_;
  std::map<std::uint64_t, Client> clients_;  // The oldest comes first.
  std::uint64_t last_client_ = 0;
};

}  // namespace muster
