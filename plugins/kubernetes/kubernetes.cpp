// An Indexed Job, alone or in a JobSet. Its second pod has an index and a name, and the user adds the count:
//
//   JOB_COMPLETION_INDEX=1  HOSTNAME=heron-1  muster run --nodes 2
//   /etc/hosts:  10.0.0.7  heron-1.pods.default.svc.cluster.invalid  heron-1
#include "kubernetes.hpp"

#include "objects.hpp"
#include "pod_habits.hpp"

namespace muster::kubernetes {
namespace {

constexpr int default_port = 29500;

// An emulated pod has its options only as variables.
std::string option(const kit::Host& host, const std::string& name) {
  const std::string given = host.request("options/" + name);
  return given.empty() ? host.env("MUSTER_OPT_" + upper(name)) : given;
}

struct Place {
  int job = 0;  // Among a JobSet's.
  int jobs = 1;
  int pod = 0;  // Among its Job's.
};

Place read_place(const kit::Host& host, int nodes) {
  Place place;
  if (host.has(job_index_variable) || host.has(job_count_variable)) {
    place.jobs = integer_in(job_count_variable, host.env(job_count_variable), 1, nodes);
    place.job = integer_in(job_index_variable, host.env(job_index_variable), 0, place.jobs - 1);
  }
  if (nodes % place.jobs != 0)
    throw input_error("--nodes is ", nodes, ", which does not divide among the ", place.jobs, " of ",
                      job_count_variable);
  place.pod = integer_in(index_variable, host.env(index_variable), 0, max_replicas);
  if (place.pod >= nodes / place.jobs) {
    throw input_error(index_variable, " is ", place.pod, ", so the job has more pods than --nodes ", nodes,
                      " says; make that the number of its completions");
  }
  return place;
}

// The kubelet writes a pod's full name into /etc/hosts, if the pod has a subdomain.
std::string own_full_name(const kit::Host& host) {
  std::string name(trim(host.has("HOSTNAME") ? host.env("HOSTNAME") : host.file("/etc/hostname").value_or("")));
  for (const std::string& word : split(host.file("/etc/hosts").value_or(""), " \t\n")) {
    if (word.starts_with(name + '.')) return word;
  }
  return name;
}

// The pod heron-3.pods is led by heron-0.pods, and in a JobSet heron-workers-2-3.heron by heron-workers-0-0.heron.
std::string name_of_first_pod(const kit::Host& host, const Place& place) {
  const std::string own = own_full_name(host);
  const bool has_jobs = place.jobs > 1;
  const std::string ending = has_jobs ? cat('-', place.job, '-', place.pod) : cat('-', place.pod);
  const std::size_t dot = own.find('.');
  if (!own.substr(0, dot).ends_with(ending)) {
    throw input_error("this pod's name is ", excerpt(own), ", which does not end in ", ending,
                      ", so it does not tell the first pod's; pass --leader HOST:PORT");
  }
  if (dot == std::string::npos) {
    throw input_error("this pod has no subdomain, so the others cannot find it by its name; set the pods' `subdomain` ",
                      "to a headless Service that selects them");
  }
  return cat(own.substr(0, dot - ending.size()), has_jobs ? "-0-0" : "-0", own.substr(dot));
}

Topology among_pods(const kit::Host& host, int nodes) {
  Topology topology;
  topology.counts.trainer = nodes;
  const std::string node_rank = host.request("options/node-rank");
  const std::string leader = option(host, "leader");
  const bool needs_place = node_rank.empty() || leader.empty();
  const Place place = needs_place ? read_place(host, nodes) : Place{};
  topology.replica.index = place.job * (nodes / place.jobs) + place.pod;
  if (!node_rank.empty()) topology.replica.index = integer_in("--node-rank", node_rank, 0, nodes - 1);

  const int port = kit::read_master_port(host, default_port);
  if (!leader.empty()) {
    topology.leader = parse_endpoint("--leader", leader, port);
  } else if (host.has("MASTER_ADDR")) {
    topology.leader = parse_endpoint("MASTER_ADDR", host.env("MASTER_ADDR"), port);
  } else {
    topology.leader = parse_endpoint("the first pod's name", name_of_first_pod(host, place), port);
    topology.job_id = topology.leader->host;  // No variable names the job, but this contains its name.
  }
  return topology;
}

struct Kubernetes {
  static constexpr const char* name = "kubernetes";
  static constexpr const char* summary = "Kubernetes: an Indexed Job or a JobSet, with --nodes";

  // Other platforms are built on Indexed Jobs, and know more.
  static int score(const kit::Host& host) {
    if (!host.has(index_variable)) return MUSTER_SCORE_DECLINE;
    if (!option(host, "nodes").empty()) return MUSTER_SCORE_COMPLETES;
    return kit::has_ranks_of_its_own(host) ? MUSTER_SCORE_DECLINE : MUSTER_SCORE_MATCH - 3;
  }

  static Topology describe(const kit::Host& host) {
    const std::string count = option(host, "nodes");
    if (count.empty() && host.request("options/independent").empty()) {
      throw input_error("this is a pod of an Indexed Job, and nothing says how many pods train together; pass ",
                        "--nodes with the number of its completions, or --nodes 1 if each pod is a job of its own");
    }
    const int nodes = count.empty() ? 1 : integer_in("--nodes", count, 1, max_replicas);
    Topology topology = nodes == 1 ? Topology{} : among_pods(host, nodes);
    add_pod_habits(host, topology.habits);
    return topology;
  }

  // The settings pod_index, job_index and job_count list the variables that the file fills with those numbers.
  static std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape) {
    shape.require_plain_nodes("a Job");
    StringMap settings = shape.settings;
    const auto jobs = static_cast<int>(parse_integer(settings["jobs"]).value_or(1));
    const int pods_per_job = shape.nodes / jobs;
    std::vector<kit::EmulatedReplica> replicas;
    for (int node = 0; node < shape.nodes; ++node) {
      const int job = node / pods_per_job;
      const int pod = node % pods_per_job;
      const std::string pod_name = jobs > 1 ? cat("job-", job, '-', pod) : cat("job-", pod);
      StringMap env = {{index_variable, cat(pod)},
                       {"HOSTNAME", pod_name + ".pods"},
                       {"MUSTER_OPT_NODES", cat(settings.contains("apart") ? 1 : shape.nodes)}};
      if (!shape.isolated) env["MUSTER_OPT_LEADER"] = shape.endpoint_of({}).text();
      for (const auto& [setting, value] : {std::pair("pod_index", pod), {"job_index", job}, {"job_count", jobs}}) {
        for (const std::string& variable : split(settings[setting], " ")) env[variable] = cat(value);
      }
      replicas.push_back(
          {.name = pod_name, .machine = node, .env = env, .host_name = pod_name + ".pods", .is_init = true});
    }
    return replicas;
  }

  static constexpr bool reads_yaml_1_1 = true;
  static constexpr auto recognises = kubernetes::has_plain_jobs;
  static constexpr auto read_job = kubernetes::read_job;
};

}  // namespace
}  // namespace muster::kubernetes

MUSTER_PLUGIN(muster::kubernetes::Kubernetes)
