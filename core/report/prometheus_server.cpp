#include "report/prometheus_server.hpp"

#include "io/tcp.hpp"

namespace muster {
namespace {

constexpr std::size_t most_clients = 32;
constexpr std::size_t longest_request = 16 << 10;
constexpr Duration longest_visit = 15s;
constexpr Duration life_of_page = 250ms;  // That of a large job takes milliseconds to make.

std::string http_answer(const char* status, const std::string& body, bool with_body = true) {
  return cat("HTTP/1.1 ", status,
             "\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: ", body.size(),
             "\r\nConnection: close\r\n\r\n", with_body ? body : "");
}

}  // namespace

PrometheusServer::PrometheusServer(EventLoop& loop, const Endpoint& address, std::function<std::string()> make_page)
    : loop_(loop),
      make_page_(std::move(make_page)),
      listener_(listen_only_at(loop, address, "--prometheus")),
      accepting_(accept_all(loop, listener_, [this](Fd socket) { accept(std::move(socket)); })) {}

void PrometheusServer::accept(Fd socket) {
  if (clients_.size() == most_clients) clients_.erase(clients_.begin());
  const std::uint64_t id = ++last_client_;
  Client& client = clients_[id];
  client.stream = std::make_unique<Stream>(
      loop_, std::move(socket), [this, &client](std::string_view& received) { serve(client, received); },
      [this, id](const std::string& /*reason*/) { clients_.erase(id); });
  client.deadline = loop_.after(longest_visit, [this, id] { clients_.erase(id); });
}

// A request begins such as "GET /metrics HTTP/1.1", and ends with an empty line.
void PrometheusServer::serve(Client& client, std::string_view& received) {
  if (client.is_answered || received.size() > longest_request) throw input_error("the client says too much");
  if (!contains(received, "\r\n\r\n") && !contains(received, "\n\n")) return;
  const Strings words = split(received.substr(0, received.find('\n')), " ?");
  received = {};
  client.is_answered = true;
  if (words.size() < 2 || (words[0] != "GET" && words[0] != "HEAD")) {
    client.stream->send(http_answer("400 Bad Request", "expected GET /metrics\n"));
  } else if (words[1] != "/metrics") {
    client.stream->send(http_answer("404 Not Found", "see /metrics\n", words[0] == "GET"));
  } else {
    client.stream->send(http_answer("200 OK", page(), words[0] == "GET"));
  }
  client.stream->end_when_sent();
}

const std::string& PrometheusServer::page() {
  if (loop_.now() >= page_expiry_) {
    page_ = make_page_();
    page_expiry_ = loop_.now() + life_of_page;
  }
  return page_;
}

}  // namespace muster
