#pragma once

#include <set>

#include "rehearsal/cluster.hpp"
#include "rehearsal/namespaces.hpp"

namespace muster {

/// Gives each of a cluster's machines namespaces of its own, and connects them through a router. The calling thread
/// moves into a new network, which is that router.
class Isolation {
 public:
  /// Call enter_user_namespace() first. It needs iproute2, and nftables too if the platform has services.
  /// The names of the `unpublished` machines do not resolve yet.
  Isolation(const Cluster& cluster, const std::set<int>& unpublished);

  /// The container's command, made to run on its machine.
  [[nodiscard]] Command confine(const Container& container) const;

  void publish_name(int machine) const;
  /// Drops every packet from and to the machine.
  void cut_off(int machine) const;
  void reconnect(int machine) const;

 private:
  [[nodiscard]] fs::path file(std::string_view name, std::size_t machine) const;
  void create_node(const Machine& machine);
  void connect_nodes() const;
  /// `verb` is add or delete.
  void change_blackholes(std::string_view verb, int machine) const;
  void forward_services() const;
  /// Runs `command` with a file that holds `script`, in the router's network or else in that of `node`.
  void run_script(Strings command, const std::string& script, const NodeNamespaces* node = nullptr) const;

  const Cluster& cluster_;
  std::vector<NodeNamespaces> nodes_;
};

}  // namespace muster
