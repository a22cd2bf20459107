#include "process/traffic.hpp"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "base/fd.hpp"
#include "base/files.hpp"

namespace muster {
namespace {

using BytesBySocket = std::map<std::uint64_t, std::uint64_t>;

// The file begins "rchar: 302996\nwchar: 3\n". gVisor spells the first name differently, so the places are used.
enum class IoCounter : std::uint8_t { read = 1, written = 3 };

std::optional<std::uint64_t> io_counter(const fs::path& folder, IoCounter counter) {
  const Strings words = split(read_file(folder / "io").value_or(""), " \n");
  const auto place = static_cast<std::size_t>(counter);
  if (words.size() <= place) return std::nullopt;
  return parse_integer(words[place]);
}

std::uint64_t bytes_read_by_threads(pid_t pid) {
  std::uint64_t bytes = 0;
  for (const fs::path& thread : entries_like(cat("/proc/", pid, "/task"), "*"))
    bytes += io_counter(thread, IoCounter::read).value_or(0);
  return bytes;
}

// A socket's link is such as "socket:[48213]".
void add_sockets_of(pid_t pid, std::set<std::uint64_t>& inodes) {
  for (const fs::path& link : entries_like(cat("/proc/", pid, "/fd"), "*")) {
    std::error_code gone;
    const Strings parts = split(fs::read_symlink(link, gone).native(), "[]");
    if (parts.size() == 2 && parts[0] == "socket:") inodes.insert(parse_integer(parts[1]).value_or(0));
  }
}

// An older kernel's structure is shorter than ours.
template <class T>
T structure_at(std::string_view bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

std::string_view after(std::string_view bytes, std::size_t length) {
  return bytes.substr(std::min<std::size_t>(NLMSG_ALIGN(length), bytes.size()));
}

// One socket's description is followed by attributes, of which one is its tcp_info. See sock_diag(7).
void read_socket(std::string_view message, BytesBySocket& sent) {
  const std::uint64_t inode = structure_at<inet_diag_msg>(message).idiag_inode;
  for (std::string_view rest = after(message, sizeof(inet_diag_msg)); rest.size() >= sizeof(rtattr);) {
    const auto attribute = structure_at<rtattr>(rest);
    if (attribute.rta_len < sizeof(rtattr)) return;
    const std::string_view content = after(rest.substr(0, attribute.rta_len), sizeof(rtattr));
    if (attribute.rta_type == INET_DIAG_INFO) sent[inode] = structure_at<tcp_info>(content).tcpi_bytes_acked;
    rest = after(rest, attribute.rta_len);
  }
}

void add_tcp_sockets(std::uint8_t family, BytesBySocket& sent) {
  constexpr unsigned established = 1U << 1U;
  struct Request {
    nlmsghdr header;
    inet_diag_req_v2 question;
  };
  const Request request{
      {.nlmsg_len = sizeof(Request), .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
      {.sdiag_family = family,
       .sdiag_protocol = IPPROTO_TCP,
       .idiag_ext = 1U << (INET_DIAG_INFO - 1U),
       .idiag_states = established}};
  const Fd kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG));
  if (!kernel || ::send(kernel.get(), &request, sizeof request, 0) < 0) return;
  std::array<char, 32768> chunk{};
  for (ssize_t count = 0; (count = ::recv(kernel.get(), chunk.data(), chunk.size(), 0)) > 0;) {
    for (std::string_view rest(chunk.data(), count); rest.size() >= sizeof(nlmsghdr);) {
      const auto header = structure_at<nlmsghdr>(rest);
      if (header.nlmsg_type != SOCK_DIAG_BY_FAMILY || header.nlmsg_len < sizeof header) return;
      read_socket(after(rest.substr(0, header.nlmsg_len), sizeof header), sent);
      rest = after(rest, header.nlmsg_len);
    }
  }
}

BytesBySocket bytes_sent_by(const std::vector<ProcessInfo>& processes) {
  std::set<std::uint64_t> inodes;
  for (const ProcessInfo& process : processes) add_sockets_of(process.pid, inodes);
  BytesBySocket sent;
  if (inodes.empty()) return sent;
  add_tcp_sockets(AF_INET, sent);
  add_tcp_sockets(AF_INET6, sent);
  std::erase_if(sent, [&](const auto& entry) { return !inodes.contains(entry.first); });
  return sent;
}

// A sum over threads falls when one of them ends.
template <class T>
T rise(T before, T now) {
  return now - std::min(before, now);
}

}  // namespace

std::optional<std::uint64_t> bytes_written_by(pid_t pid) { return io_counter(cat("/proc/", pid), IoCounter::written); }

Traffic TrafficMeter::measure(const std::vector<ProcessInfo>& processes) {
  std::map<pid_t, Traffic> counters;
  for (const ProcessInfo& process : processes) {
    counters[process.pid] = {.written = bytes_written_by(process.pid).value_or(0),
                             .read = bytes_read_by_threads(process.pid),
                             .cpu_time = process.cpu_time};
  }
  auto earlier = std::exchange(by_process_, std::move(counters));
  BytesBySocket sent_earlier = std::exchange(sent_by_socket_, bytes_sent_by(processes));
  Traffic traffic;
  if (!earlier) return traffic;
  for (const auto& [pid, now] : *by_process_) {
    const Traffic& before = (*earlier)[pid];
    traffic.written += rise(before.written, now.written);
    traffic.read += rise(before.read, now.read);
    traffic.cpu_time += rise(before.cpu_time, now.cpu_time);
  }
  for (const auto& [socket, bytes] : sent_by_socket_) traffic.sent += rise(sent_earlier[socket], bytes);
  return traffic;
}

}  // namespace muster
