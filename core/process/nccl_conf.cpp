#include "process/nccl_conf.hpp"

#include <pwd.h>
#include <unistd.h>

#include "base/files.hpp"

namespace muster {
namespace {

// NCCL takes the home folder from the user's account. A user may well mean HOME, so both count.
std::vector<fs::path> conf_files(const Environment& env) {
  std::vector<fs::path> files = {"/etc/nccl.conf"};
  if (env.contains("NCCL_CONF_FILE")) files.emplace_back(env.at("NCCL_CONF_FILE"));
  if (env.contains("HOME")) files.push_back(fs::path(env.at("HOME")) / ".nccl.conf");
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread looks up accounts
  if (const passwd* account = ::getpwuid(::getuid())) files.push_back(fs::path(account->pw_dir) / ".nccl.conf");
  return files;
}

}  // namespace

// A file is such as:
//   # The storage network is eth0.
//   NCCL_SOCKET_IFNAME=eth1
// NCCL takes all of a line before its first = for the name, blanks included.
bool nccl_conf_sets(std::string_view variable, const Environment& env) {
  return std::ranges::any_of(conf_files(env), [&](const fs::path& file) {
    return contains('\n' + read_file(file).value_or(""), cat('\n', variable, '='));
  });
}

}  // namespace muster
