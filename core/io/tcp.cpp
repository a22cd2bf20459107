#include "io/tcp.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>

namespace muster {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

// Takes ownership of a socket. Workers must not inherit it, and small messages must not wait for Nagle's algorithm.
Fd adopt(int fd) {
  const int on = 1;
  ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  ::setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return Fd(fd);
}

// Sets `error` if `host` is a name that needs resolving. `localhost` needs none, so it works without /etc/hosts.
asio::ip::address parse_address(const std::string& host, ErrorCode& error) {
  return asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, error);
}

ErrorCode open_listener(tcp::acceptor& acceptor, const tcp::endpoint& local) {
  ErrorCode error;
  acceptor.close(error);
  acceptor.open(local.protocol(), error);
  if (error) return error;
  if (local.address().is_v6()) acceptor.set_option(asio::ip::v6_only(false), error);
  acceptor.set_option(tcp::acceptor::reuse_address(true), error);
  acceptor.bind(local, error);
  if (error) return error;
  acceptor.listen(tcp::acceptor::max_listen_connections, error);
  return error;
}

std::string shortage_text(int error) {
  rlimit limit{};
  if (error != EMFILE || ::getrlimit(RLIMIT_NOFILE, &limit) != 0) return errno_text(error);
  return cat(errno_text(error), "; the limit is ", limit.rlim_cur, ", so raise it with `ulimit -n`");
}

class Acceptor : public std::enable_shared_from_this<Acceptor> {
 public:
  Acceptor(EventLoop& loop, int listener, std::function<void(Fd)> accepted, Starved starved)
      : loop_(loop), listener_(listener), accepted_(std::move(accepted)), starved_(std::move(starved)) {}

  void watch() {
    pending_ = loop_.on_readable(listener_, [this] { accept(); });
  }

 private:
  void accept() {
    const auto keep_alive = shared_from_this();  // A callback may drop the subscription.
    const int socket = ::accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    const int error = errno;
    if (socket >= 0) {
      accepted_(adopt(socket));
    } else if (error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM) {
      // The listener stays readable, so without a pause the loop would spin.
      pending_ = loop_.after(100ms, [this] { watch(); });
      if (starved_) starved_(shortage_text(error));
    }
  }

  EventLoop& loop_;
  int listener_;
  std::function<void(Fd)> accepted_;
  Starved starved_;
  Subscription pending_;
};

// One attempt to connect: it resolves the name, and then tries each of its addresses in turn until the deadline.
class Dial : public std::enable_shared_from_this<Dial> {
 public:
  Dial(EventLoop& loop, Dialled dialled)
      : resolver_(loop.context()), socket_(loop.context()), dialled_(std::move(dialled)) {}

  void start(EventLoop& loop, const Endpoint& target, Duration timeout) {
    deadline_ = loop.after(timeout, [this, timeout] { finish({}, "no answer within " + duration_text(timeout)); });
    ErrorCode not_an_address;
    const auto address = parse_address(target.host, not_an_address);
    if (not_an_address) {
      resolve(target);
    } else {
      connect({tcp::endpoint(address, static_cast<std::uint16_t>(target.port))});
    }
  }

 private:
  void resolve(const Endpoint& target) {
    auto resolved = [weak = weak_from_this()](const ErrorCode& error, const tcp::resolver::results_type& found) {
      const auto self = weak.lock();
      if (!self) return;
      if (error) {
        self->finish({}, "the name does not resolve: " + error.message());
      } else {
        // The address that answers becomes MASTER_ADDR, and scripts put that into URLs without IPv6's brackets.
        std::vector<tcp::endpoint> candidates(found.begin(), found.end());
        std::ranges::stable_partition(candidates, [](const tcp::endpoint& one) { return one.address().is_v4(); });
        self->connect(std::move(candidates));
      }
    };
    resolver_.async_resolve(target.host, cat(target.port), tcp::resolver::numeric_service, std::move(resolved));
  }

  // asio::async_connect would do this loop for us, but it touches the socket between two candidates, and by then a
  // caller who cancelled the attempt has destroyed the socket.
  void connect_to_next(const ErrorCode& last_error) {
    if (candidates_.empty()) {
      finish({}, last_error.message());
      return;
    }
    ErrorCode ignored;
    socket_.close(ignored);
    const tcp::endpoint target = candidates_.front();
    socket_.async_connect(target, [weak = weak_from_this(), target](const ErrorCode& error) {
      if (const auto self = weak.lock()) self->connected(target, error);
    });
    candidates_.erase(candidates_.begin());
  }

  void connect(std::vector<tcp::endpoint> candidates) {
    candidates_ = std::move(candidates);
    connect_to_next(asio::error::host_not_found);
  }

  void connected(const tcp::endpoint& target, ErrorCode error) {
    // Dialling a closed local port can pick that same port as the source, and so connect to itself.
    if (!error) {
      const tcp::endpoint local = socket_.local_endpoint(error);
      const tcp::endpoint remote = socket_.remote_endpoint(error);
      if (local == remote) error = asio::error::connection_refused;
    }
    if (error == asio::error::connection_refused && target.address().is_v4()) refused_v4_ = target;
    if (error) {
      connect_to_next(error);
    } else if (refused_v4_ && target.address().is_v6() && !is_second_pass_) {
      // The server may have begun to listen between the two tries.
      is_second_pass_ = true;
      connect({*refused_v4_, target});
    } else {
      finish(adopt(socket_.release()), "");
    }
  }

  void finish(Fd socket, const std::string& reason) {
    deadline_.reset();
    // The callback is taken out first, so that it runs only once and may destroy this attempt.
    const Dialled dialled = std::exchange(dialled_, nullptr);
    if (dialled) dialled(std::move(socket), reason);
  }

  tcp::resolver resolver_;
  tcp::socket socket_;
  std::vector<tcp::endpoint> candidates_;
  std::optional<tcp::endpoint> refused_v4_;
  bool is_second_pass_ = false;
  Dialled dialled_;
  Subscription deadline_;
};

}  // namespace

Fd listen_tcp(EventLoop& loop, const Endpoint& advertised) {
  const auto port = static_cast<std::uint16_t>(advertised.port);
  tcp::acceptor acceptor(loop.context());
  ErrorCode error;
  if (is_loopback(advertised.host)) {
    const auto address = parse_address(advertised.host, error);
    if (!error) error = open_listener(acceptor, {address, port});
  } else {
    // An IPv6 socket serves both families. IPv4 alone is for machines that have IPv6 turned off.
    error = open_listener(acceptor, {tcp::v6(), port});
    if (error && error != asio::error::address_in_use) error = open_listener(acceptor, {tcp::v4(), port});
  }
  if (error == asio::error::address_in_use) {
    throw input_error("port ", port, " is already in use on this machine, so the replicas cannot meet on it; end the ",
                      "program that holds it, or give every replica another with --port");
  }
  if (error) throw input_error("cannot listen on ", advertised.text(), ": ", error.message());
  return adopt(acceptor.release());
}

Fd listen_only_at(EventLoop& loop, const Endpoint& address, std::string_view option) {
  tcp::acceptor acceptor(loop.context());
  ErrorCode error;
  const auto numeric = parse_address(address.host, error);
  if (error)
    throw input_error(option, " has the host ", excerpt(address.host), "; expected an address, such as 0.0.0.0");
  error = open_listener(acceptor, {numeric, static_cast<std::uint16_t>(address.port)});
  if (error) throw input_error("cannot listen on ", address.text(), " for ", option, ": ", error.message());
  return adopt(acceptor.release());
}

Subscription accept_all(EventLoop& loop, const Fd& listener, std::function<void(Fd)> accepted, Starved starved) {
  const auto acceptor = std::make_shared<Acceptor>(loop, listener.get(), std::move(accepted), std::move(starved));
  acceptor->watch();
  return acceptor;
}

Subscription dial(EventLoop& loop, const Endpoint& target, Duration timeout, Dialled dialled) {
  const auto attempt = std::make_shared<Dial>(loop, std::move(dialled));
  attempt->start(loop, target, timeout);
  return attempt;
}

}  // namespace muster
