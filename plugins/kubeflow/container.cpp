// What Kubeflow's kinds of job take from a Kubernetes container:
//
//   command: [muster, run, --, python, train.py]
//   args: [--epochs, "3", --data, $(DATA)]
//   env: [{name: DATA, value: /data}]
//   resources: {limits: {nvidia.com/gpu: 4}}
#include "kubeflow.hpp"
#include "muster/kit/variables.hpp"

namespace muster::kubeflow {
namespace {

void read_variables(const kit::Field& list, StringMap& env, kit::JobFile& job) {
  for (const kit::Field& entry : list.items()) {
    entry.allow("name value valueFrom");
    const std::string name = entry["name"].required("write {name: NAME, value: VALUE}").quoted_text();
    if (entry["valueFrom"]) {
      job.notes.push_back(cat(name, " comes from the cluster, so here it comes from your environment"));
    } else if (!name.empty()) {
      env[name] = kit::expand_variables(entry["value"].quoted_text(), env);
    }
  }
}

}  // namespace

kit::Group read_container(const kit::Field& preferred, const kit::Field& fallback, const kit::Rehearsal& rehearsal,
                          kit::JobFile& job) {
  const auto setting = [&](const char* key) {
    return preferred[key] || !fallback[key] ? preferred[key] : fallback[key];
  };
  kit::Group group{
      .command = setting("command").quoted_texts(), .place = setting("command").place(), .expands_variables = true};
  if (group.command.empty()) group.command = rehearsal.entrypoint;
  const Strings args = setting("args").quoted_texts();
  if (!group.command.empty()) group.command.insert(group.command.end(), args.begin(), args.end());
  setting("image").quoted_text();  // The image is only checked.
  read_variables(fallback["env"], group.env, job);
  read_variables(preferred["env"], group.env, job);
  return group;
}

int count_gpus(const kit::Field& resources) {
  constexpr int most_gpus = 1024;
  resources.allow("limits requests claims");
  const kit::Field limit = resources["limits"]["nvidia.com/gpu"];
  const kit::Field request = resources["requests"]["nvidia.com/gpu"];
  const int gpus = limit.integer(0, 0, most_gpus);
  if (request && request.integer(gpus, 0, most_gpus) != gpus)
    request.error_in_cloud_only("differs from its limit, which Kubernetes does not allow for GPUs",
                                "give the number under `limits`");
  return gpus;
}

std::string read_process_count(const kit::Field& count) {
  constexpr int most_processes = 1024;
  if (parse_number(count.json().text())) return cat(count.integer(1, 1, most_processes));
  return count.one_of("auto cpu gpu");
}

}  // namespace muster::kubeflow
