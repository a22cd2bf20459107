#pragma once

#include <map>

#include "base/files.hpp"
#include "io/stream.hpp"
#include "muster/endpoint.hpp"

namespace muster {

/// As much of MLflow's REST API as a trial needs to report. It appends each metric to `record` as {"NAME": VALUE}.
class TrackingServer {
 public:
  TrackingServer(EventLoop& loop, const Endpoint& address, fs::path record);

 private:
  void serve(int client, std::string_view& received);

  fs::path record_;
  Fd listener_;
  Subscription accepting_;
  std::map<int, std::unique_ptr<Stream>> clients_;
  int last_client_ = 0;
};

}  // namespace muster
