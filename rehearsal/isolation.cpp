// The network of an isolated job. The emulator's own network namespace is a router, with a virtual cable (a veth pair)
// to each node. For two nodes:
//
//   node 0: eth0 10.77.0.1 ---- node0 [ router 10.77.255.254 ] node1 ---- eth0 10.77.0.2 :node 1
//
// Every packet between nodes passes the router. So the router can cut a node off, and it can imitate a Kubernetes
// service: the advertised name of node 1 resolves to 10.78.0.2, and the router rewrites that to 10.77.0.2 for the
// service's ports alone. There is no DNS. Each node has its own /etc/hosts, and a name resolves once it is added there.
#include "rehearsal/isolation.hpp"

#include <fstream>

#include "process/capture.hpp"

namespace muster {
namespace {

// The router has no route to a service's address, so only the ports that it rewrites lead anywhere.
std::string service_address(const Machine& machine) {
  return "10.78" + machine.address.substr(std::string_view("10.77").size());
}

// The machine's nsswitch.conf, changed so that names are looked up in /etc/hosts alone. An empty network is not enough
// for that, because some resolvers listen on a Unix socket.
std::string hosts_from_files_only() {
  std::string text = "hosts: files\n";
  for (const std::string& line : split(read_file("/etc/nsswitch.conf").value_or(""), "\n")) {
    if (!line.starts_with("hosts:")) text += line + '\n';
  }
  return text;
}

}  // namespace

Isolation::Isolation(const Cluster& cluster, const std::set<int>& unpublished) : cluster_(cluster) {
  enter_empty_network();
  for (const Machine& machine : cluster.machines) create_node(machine);
  connect_nodes();
  forward_services();
  for (int machine = 0; machine < std::ssize(nodes_); ++machine) {
    if (!unpublished.contains(machine)) publish_name(machine);
  }
}

fs::path Isolation::file(std::string_view name, std::size_t machine) const {
  return cluster_.scratch->path() / cat(name, '-', machine);
}

void Isolation::create_node(const Machine& machine) {
  const std::size_t index = nodes_.size();
  const StringMap etc_files = {{"hosts", cat("127.0.0.1 localhost\n", machine.address, ' ', machine.host_name, '\n')},
                               {"hostname", machine.host_name + '\n'},
                               {"nsswitch.conf", hosts_from_files_only()}};
  std::map<fs::path, fs::path> mounts;
  for (const auto& [name, text] : etc_files) {
    write_file(file(name, index), text);
    if (fs::exists("/etc/" + name)) mounts["/etc/" + name] = file(name, index);
  }
  for (const auto& [prefix, folder] : cluster_.habits.mounts) mounts[folder] = cluster_.storage;
  make_folder(file("root", index));
  nodes_.emplace_back(machine.host_name, mounts, file("root", index));
}

void Isolation::connect_nodes() const {
  std::ofstream("/proc/sys/net/ipv4/ip_forward") << 1;
  std::string router = "link set lo up\n";
  for (std::size_t at = 0; at < nodes_.size(); ++at) {
    const std::string link = cat("node", at);
    router += cat("link add ", link, " type veth peer name eth0 netns ", nodes_[at].pid(), '\n');
    router += cat("address add ", gateway_address, "/32 dev ", link, '\n');
    router += cat("link set ", link, " up\n");
    router += cat("route add ", cluster_.machines[at].address, " dev ", link, '\n');
  }
  run_script({"ip", "-batch"}, router);

  for (std::size_t at = 0; at < nodes_.size(); ++at) {
    std::string node = "link set lo up\n";
    node += "link set eth0 addrgenmode none\n";
    // Without a route for the prefix, packets for the other nodes go to the router too.
    node += cat("address add ", cluster_.machines[at].address, "/16 dev eth0 noprefixroute\n");
    node += "link set eth0 up\n";
    node += cat("route add default via ", gateway_address, " dev eth0 onlink\n");
    run_script({"ip", "-batch"}, node, &nodes_[at]);
  }
}

void Isolation::forward_services() const {
  std::string rules;
  for (const Machine& machine : cluster_.machines) {
    if (machine.service_ports.empty()) continue;
    const std::string ports = join(machine.service_ports, ", ");
    rules += cat("add rule ip muster in ip daddr ", service_address(machine), " tcp dport { ", ports, " } dnat to ",
                 machine.address, '\n');
    // A node that dials its own service would drop a packet from its own address, so the router puts in its own.
    rules += cat("add rule ip muster out ip saddr ", machine.address, " ip daddr ", machine.address, " masquerade\n");
  }
  if (rules.empty()) return;
  const std::string chains =
      "add table ip muster\n"
      "add chain ip muster in { type nat hook prerouting priority -100; }\n"
      "add chain ip muster out { type nat hook postrouting priority 100; }\n";
  run_script({"nft", "-f"}, chains + rules);
}

void Isolation::run_script(Strings command, const std::string& script, const NodeNamespaces* node) const {
  const std::string package = command.front() == "ip" ? "iproute2" : "nftables";
  const fs::path script_file = cluster_.scratch->path() / "script";
  write_file(script_file, script);
  command.push_back(script_file);
  // An ordinary user's PATH often lacks the folders that these tools are in.
  const std::string path = value_of(current_environment(), "PATH") + ":/usr/sbin:/sbin";
  Command tool{.argv = command, .env = {{"PATH", path}}};
  if (node != nullptr) tool.before_exec = [node] { node->join_network(); };
  const Captured done = capture(tool, 30s);
  if (done.status == exit_status::not_found)
    throw input_error("--isolate needs `", command.front(), "`; install ", package);
  if (done.status != 0) throw input_error("--isolate cannot set up the network: ", trim(done.errors));
}

Command Isolation::confine(const Container& container) const {
  Command command = container.command;
  // Joining a mount namespace moves a process to its root folder, so the working folder must be named in full.
  command.folder = fs::absolute(command.folder.empty() ? "." : command.folder);
  command.before_exec = [node = nodes_.at(container.machine), as_init = container.is_init] { node.join(as_init); };
  return command;
}

void Isolation::publish_name(int machine) const {
  const Machine& named = cluster_.machines.at(machine);
  std::string line = cat(named.address, ' ', named.host_name);
  if (!named.service_name.empty()) line = cat(service_address(named), ' ', named.service_name);
  for (std::size_t at = 0; at < nodes_.size(); ++at) append_to_file(file("hosts", at), line + '\n');
}

void Isolation::cut_off(int machine) const { change_blackholes("add", machine); }

void Isolation::reconnect(int machine) const { change_blackholes("delete", machine); }

void Isolation::change_blackholes(std::string_view verb, int machine) const {
  const std::string& address = cluster_.machines.at(machine).address;
  run_script({"ip", "-batch"},
             cat("rule ", verb, " from ", address, " blackhole\nrule ", verb, " to ", address, " blackhole\n"));
}

}  // namespace muster
