#pragma once

#include <set>

#include "rehearsal/cluster.hpp"
#include "rehearsal/namespaces.hpp"

namespace muster {

/// A cluster's machines as namespaces, each wired to a router: the calling thread's own new network.
class Isolation {
 public:
  /// Needs enter_user_namespace(), iproute2, and for a platform with services nftables.
  /// The names of the `unpublished` machines do not resolve yet.
  Isolation(const Cluster& cluster, const std::set<int>& unpublished);

  /// The container's command, made to run on its machine.
  [[nodiscard]] Command confine(const Container& container) const;

  void publish_name(int machine) const;
  /// Drops every packet from and to the machine, for good.
  void cut_off(int machine) const;

 private:
  [[nodiscard]] fs::path file(std::string_view name, std::size_t machine) const;
  void create_node(const Machine& machine);
  void wire() const;
  void forward_services() const;
  void run_script(Strings command, const std::string& script, const NodeNamespaces* node = nullptr) const;

  const Cluster& cluster_;
  std::vector<NodeNamespaces> nodes_;
};

}  // namespace muster
