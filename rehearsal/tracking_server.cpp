#include "rehearsal/tracking_server.hpp"

#include <fstream>

#include "base/parse_json.hpp"
#include "io/tcp.hpp"

namespace muster {
namespace {

// MLflow's client ignores keys that it does not expect, so one answer serves every call.
constexpr std::string_view run_json =
    R"({"run":{"info":{"run_id":"trial","run_uuid":"trial","experiment_id":"0","status":"RUNNING","start_time":1,)"
    R"("lifecycle_stage":"active"}},"run_info":{"run_id":"trial","run_uuid":"trial","experiment_id":"0",)"
    R"("status":"RUNNING","start_time":1,"lifecycle_stage":"active"}})";

std::size_t content_length(std::string_view head) {
  constexpr std::string_view name = "CONTENT-LENGTH:";
  for (const std::string& line : split(upper(std::string(head)), "\n")) {
    if (line.starts_with(name)) return integer_in("Content-Length", line.substr(name.size()), 0, max_json_bytes);
  }
  return 0;
}

// A call of log-metric has one metric as its body, and a call of log-batch has a list of them:
//
//   POST /api/2.0/mlflow/runs/log-metric   {"key": "loss", "value": 0.2, "step": 3}
//   POST /api/2.0/mlflow/runs/log-batch    {"metrics": [{"key": "loss", "value": 0.2, "step": 3}]}
std::vector<Json> metrics_in_request(std::string_view head, const Json& body) {
  if (contains(head, "/runs/log-metric ")) return std::vector<Json>(1, body);
  return body["metrics"].items();
}

void record_metrics(const fs::path& file, const std::vector<Json>& metrics) {
  std::ofstream record(file, std::ios::app);
  for (const Json& metric : metrics) {
    const Json line = Json::object({{metric["key"].text(), metric["value"]}});
    record << line.dump() << '\n';
  }
}

}  // namespace

TrackingServer::TrackingServer(EventLoop& loop, const Endpoint& address, fs::path record)
    : record_(std::move(record)), listener_(listen_tcp(loop, address)) {
  accepting_ = accept_all(loop, listener_, [this, &loop](Fd socket) {
    ++last_client_;
    const int client = last_client_;
    const auto consume = [this, client](std::string_view& received) { serve(client, received); };
    const auto closed = [this, client](const std::string& /*reason*/) { clients_.erase(client); };
    clients_[client] = std::make_unique<Stream>(loop, std::move(socket), consume, closed);
  });
}

void TrackingServer::serve(int client, std::string_view& received) {
  constexpr std::string_view end_of_head = "\r\n\r\n";
  const auto head_size = received.find(end_of_head);
  if (head_size == std::string_view::npos) {
    if (received.size() > max_json_bytes) throw input_error("a request is too long");
    return;
  }
  const std::string_view head = received.substr(0, head_size);
  const std::string_view rest = received.substr(head_size + end_of_head.size());
  const std::size_t size = content_length(head);
  if (rest.size() < size) return;

  const Json body = parse_json_or_null(rest.substr(0, size));
  record_metrics(record_, metrics_in_request(head, body));
  const std::string response_head =
      cat("HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: ", run_json.size());
  clients_.at(client)->send(cat(response_head, end_of_head, run_json));
  received = rest.substr(size);
}

}  // namespace muster
