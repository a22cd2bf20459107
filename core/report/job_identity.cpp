#include "report/job_identity.hpp"

#include <sodium.h>

#include <array>
#include <boost/algorithm/hex.hpp>

namespace muster {

JobIdentity JobIdentity::of(const Topology& topology) {
  JobIdentity identity{.job_id = topology.job_id, .trial = topology.trial};
  if (topology.leader && topology.counts != Counts{}) identity.leader = topology.leader->text();
  return identity;
}

JobIdentity JobIdentity::read(const Json& record) {
  return {record["job_id"].text(), record["trial"].text(), record["leader"].text(), record["run"].text()};
}

void JobIdentity::add_to(Json& record) const {
  record.set("run", run);
  record.set("job_id", job_id);
  record.set("trial", trial);
  record.set("leader", leader);
}

bool JobIdentity::has_id_of(const JobIdentity& other) const {
  return !job_id.empty() && job_id == other.job_id && trial == other.trial;
}

bool JobIdentity::has_leader_of(const JobIdentity& other) const {
  return !leader.empty() && leader == other.leader && job_id == other.job_id && trial == other.trial;
}

std::string run_id(std::uint64_t secret) {
  constexpr std::ptrdiff_t shown_bytes = 4;
  const auto bytes = std::bit_cast<std::array<unsigned char, sizeof secret>>(secret);
  std::array<unsigned char, crypto_generichash_BYTES> digest{};
  crypto_generichash(digest.data(), digest.size(), bytes.data(), bytes.size(), nullptr, 0);
  return boost::algorithm::hex_lower(std::string(digest.begin(), digest.begin() + shown_bytes));
}

}  // namespace muster
