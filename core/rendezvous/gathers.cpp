#include "rendezvous/gathers.hpp"

namespace muster {

std::optional<Gathers::Parts> Gathers::add(int trainer, const message::Contribute& contribution) {
  const auto [entry, first] = pending_.try_emplace(contribution.key);
  Pending& gather = entry->second;
  if (first) gather.parties.insert(contribution.parties.begin(), contribution.parties.end());
  gather.parts[trainer] = contribution.bytes;
  const auto expected = gather.parties.empty() ? trainers_ : std::ssize(gather.parties);
  if (std::ssize(gather.parts) < expected) return std::nullopt;
  return std::move(pending_.extract(entry).mapped().parts);
}

std::optional<int> Gathers::deserter() const {
  for (const auto& [key, gather] : pending_) {
    for (const int trainer : retired_) {
      const bool expected = gather.parties.empty() || gather.parties.contains(trainer);
      if (expected && !gather.parts.contains(trainer)) return trainer;
    }
  }
  return std::nullopt;
}

}  // namespace muster
