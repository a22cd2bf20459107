// The variables that Kubeflow would give each pod of a job. kubeflow.cpp has a sample of them.
#include "kubeflow.hpp"

namespace muster::kubeflow {
namespace {

class Pods {
 public:
  explicit Pods(const kit::JobShape& shape)
      : shape_(shape),
        is_pytorch_job_(shape.distribution == "pytorchjob"),
        has_master_(is_pytorch_job_ && setting("master") != "false"),
        leader_(shape.endpoint_of({})) {
    if (shape.isolated) leader_ = {address_of(0), is_pytorch_job_ ? pytorch_job_port : trainer_port};
  }

  [[nodiscard]] kit::EmulatedReplica pod(int node) const {
    return {.name = name_of(node),
            .machine = node,
            .env = variables_of(node),
            .host_name = address_of(node),
            .is_init = true};
  }

 private:
  [[nodiscard]] std::string setting(const std::string& name, const std::string& fallback = "") const {
    const auto found = shape_.settings.find(name);
    return found == shape_.settings.end() || found->second.empty() ? fallback : found->second;
  }

  [[nodiscard]] std::string name_of(int node) const {
    if (!is_pytorch_job_) return cat("job-node-0-", node);
    if (!has_master_) return cat("job-worker-", node);
    if (node == 0) return "job-master-0";
    return cat("job-worker-", node - 1);
  }

  // Kubeflow's services are headless, so this name leads to the pod's own address.
  [[nodiscard]] std::string address_of(int node) const {
    return is_pytorch_job_ ? name_of(node) : name_of(node) + ".job";
  }

  [[nodiscard]] StringMap variables_of(int node) const {
    if (shape_.distribution == "jax") {
      return {{"JAX_NUM_PROCESSES", cat(shape_.nodes)},
              {"JAX_PROCESS_ID", cat(node)},
              {"JAX_COORDINATOR_ADDRESS", leader_.text()}};
    }
    const std::string processes = setting("processes", "auto");
    StringMap env = {{"PET_NNODES", setting("bounds", cat(shape_.nodes))}, {"PET_NPROC_PER_NODE", processes}};
    if (!setting("bounds").empty())
      env.insert({{"PET_RDZV_BACKEND", "c10d"}, {"PET_RDZV_ENDPOINT", leader_.text()}, {"HOSTNAME", name_of(node)}});
    if (has_master_ || !is_pytorch_job_)
      env.insert(
          {{"PET_NODE_RANK", cat(node)}, {"PET_MASTER_ADDR", leader_.host}, {"PET_MASTER_PORT", cat(leader_.port)}});
    if (has_master_) {
      const auto per_pod = static_cast<int>(parse_integer(processes).value_or(1));
      env.merge(kit::write_torch_ranks(leader_, node, shape_.nodes * per_pod));
    }
    return env;
  }

  const kit::JobShape& shape_;
  bool is_pytorch_job_;
  bool has_master_;
  Endpoint leader_;
};

}  // namespace

std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape) {
  if (shape.settings.contains("runtime")) {
    throw usage_error("the ", shape.settings.at("runtime"), " runtime is not imitated; rehearse the program with ",
                      "`muster emulate --platform kubeflow --nodes ", shape.nodes,
                      " -- muster run --framework NAME -- COMMAND`");
  }
  const Strings distributions = {"", "trainer", "pytorchjob", "jax"};
  if (std::ranges::count(distributions, shape.distribution) == 0)
    throw usage_error("--distribution is ", excerpt(shape.distribution), "; expected trainer or pytorchjob, or jax");
  if (shape.replicas().size() > shape.hosts.size() || shape.ps + shape.evaluators > 0)
    throw usage_error("these jobs have one replica in each pod, and no other roles");
  const Pods pods(shape);
  std::vector<kit::EmulatedReplica> replicas;
  replicas.reserve(shape.nodes);
  for (int node = 0; node < shape.nodes; ++node) replicas.push_back(pods.pod(node));
  return replicas;
}

}  // namespace muster::kubeflow
