// What the vertex and aiplatform plugins share: the two services use the same variables in different ways.
#pragma once

#include "muster/plugin.hpp"

namespace muster::google {

enum class Service : std::uint8_t { none, vertex, ai_platform, gcloud_local };

/// Which service made this environment. Broken JSON counts as absent here, and is reported by `describe`.
Service identify(const kit::Host& host);

/// The job's description: from CLOUD_ML_JOB, CLUSTER_SPEC or TF_CONFIG, as an object or as a string that holds one.
Json job_description(const kit::Host& host);

/// Whether a CLUSTER_SPEC names its replicas by Vertex's pools, not by role.
bool uses_pools(const Json& config);

inline const kit::TaskNames pool_names = {"workerpool0", "workerpool1", "workerpool2", "workerpool3"};

/// The cluster, the job's identity and the habits that both services have.
Topology describe(const kit::Host& host, const std::string& variable);

/// Refuses what neither service can start.
void check_shape(const kit::JobShape& shape);

/// `shape` with the service's own names and port, if its machines are isolated. `tasks` go into the names.
kit::JobShape with_real_names(kit::JobShape shape, const kit::TaskNames& tasks);

/// Adds what both services give a replica beyond its cluster: a trial's variables, and a Kubernetes service.
void add_common_settings(kit::EmulatedReplica& replica, const kit::JobShape& shape);

/// `config` with the trial in its task.
Json with_trial(Json config, const kit::JobShape& shape);

/// RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT. Google's ranks count machines, parameter servers included.
StringMap torch_variables(const kit::JobShape& shape, Replica replica);

}  // namespace muster::google
