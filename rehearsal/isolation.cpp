#include "rehearsal/isolation.hpp"

#include <fstream>

#include "process/capture.hpp"

namespace muster {
namespace {

// The router has no route to these, so only the ports that it rewrites lead anywhere.
std::string service_address(const Machine& machine) {
  return "10.78" + machine.address.substr(std::string_view("10.77").size());
}

// Without DNS, also where a resolver listens on a Unix socket.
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
  wire();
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
  std::map<fs::path, fs::path> mounts;
  for (const auto& [name, text] :
       StringMap{{"hosts", cat("127.0.0.1 localhost\n", machine.address, ' ', machine.host_name, '\n')},
                 {"hostname", machine.host_name + '\n'},
                 {"nsswitch.conf", hosts_from_files_only()}}) {
    write_file(file(name, index), text);
    if (fs::exists("/etc/" + name)) mounts["/etc/" + name] = file(name, index);
  }
  for (const auto& [prefix, folder] : cluster_.habits.mounts) mounts[folder] = cluster_.storage;
  make_folder(file("root", index));
  nodes_.emplace_back(machine.host_name, mounts, file("root", index));
}

void Isolation::wire() const {
  std::ofstream("/proc/sys/net/ipv4/ip_forward") << 1;
  std::string router = "link set lo up\n";
  for (std::size_t at = 0; at < nodes_.size(); ++at) {
    const std::string link = cat("node", at);
    router += cat("link add ", link, " type veth peer name eth0 netns ", nodes_[at].pid(), "\naddress add ",
                  gateway_address, "/32 dev ", link, "\nlink set ", link, " up\nroute add ",
                  cluster_.machines[at].address, " dev ", link, '\n');
  }
  run_script({"ip", "-batch"}, router);
  for (std::size_t at = 0; at < nodes_.size(); ++at) {
    run_script({"ip", "-batch"},
               cat("link set lo up\nlink set eth0 addrgenmode none\naddress add ", cluster_.machines[at].address,
                   "/16 dev eth0 noprefixroute\nlink set eth0 up\nroute add default via ", gateway_address,
                   " dev eth0 onlink\n"),
               &nodes_[at]);
  }
}

// As Kubernetes does it. The second rule lets a node reach its own service.
void Isolation::forward_services() const {
  std::string rules;
  for (const Machine& machine : cluster_.machines) {
    if (machine.service_ports.empty()) continue;
    rules += cat("add rule ip muster in ip daddr ", service_address(machine), " tcp dport { ",
                 join(machine.service_ports, ", "), " } dnat to ", machine.address,
                 "\nadd rule ip muster out ip saddr ", machine.address, " ip daddr ", machine.address, " masquerade\n");
  }
  if (rules.empty()) return;
  run_script({"nft", "-f"},
             "add table ip muster\nadd chain ip muster in { type nat hook prerouting priority -100; }\n"
             "add chain ip muster out { type nat hook postrouting priority 100; }\n" +
                 rules);
}

void Isolation::run_script(Strings command, const std::string& script, const NodeNamespaces* node) const {
  const std::string package = command.front() == "ip" ? "iproute2" : "nftables";
  write_file(command.emplace_back(cluster_.scratch->path() / "script"), script);
  Command tool{.argv = command, .env = {{"PATH", value_of(current_environment(), "PATH") + ":/usr/sbin:/sbin"}}};
  if (node != nullptr) tool.before_exec = [node] { node->join_network(); };
  const Captured done = capture(tool, 30s);
  if (done.status == exit_status::not_found)
    throw input_error("--isolate needs `", command.front(), "`; install ", package);
  if (done.status != 0) throw input_error("--isolate cannot set up the network: ", trim(done.errors));
}

Command Isolation::confine(const Container& container) const {
  Command command = container.command;
  command.folder = fs::absolute(command.folder.empty() ? "." : command.folder);
  command.before_exec = [node = nodes_.at(container.machine), as_init = container.is_init] { node.join(as_init); };
  return command;
}

void Isolation::publish_name(int machine) const {
  const Machine& named = cluster_.machines.at(machine);
  const std::string line = named.service_name.empty() ? cat(named.address, ' ', named.host_name)
                                                      : cat(service_address(named), ' ', named.service_name);
  for (std::size_t at = 0; at < nodes_.size(); ++at) append_to_file(file("hosts", at), line + '\n');
}

void Isolation::cut_off(int machine) const {
  const std::string& address = cluster_.machines.at(machine).address;
  run_script({"ip", "-batch"}, cat("rule add from ", address, " blackhole\nrule add to ", address, " blackhole\n"));
}

}  // namespace muster
