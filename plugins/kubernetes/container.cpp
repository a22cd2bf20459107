// What a rehearsal takes from a container:
//
//   command: [muster, run, --, python, train.py]
//   args: [--epochs, "3", --data, $(DATA)]
//   env: [{name: DATA, value: /data}]
//   resources: {limits: {nvidia.com/gpu: 4}}
#include "muster/kit/variables.hpp"
#include "objects.hpp"

namespace muster::kubernetes {
namespace {

// The setting of `emulate` that fills a variable from that field of the pod, or "".
std::string setting_for_field(const std::string& path) {
  if (contains(path, "batch.kubernetes.io/job-completion-index")) return "pod_index";
  if (contains(path, "jobset.sigs.k8s.io/job-index")) return "job_index";
  return contains(path, "jobset.sigs.k8s.io/replicatedjob-replicas") ? "job_count" : "";
}

void read_variables(const kit::Field& list, StringMap& env, kit::JobFile& job) {
  for (const kit::Field& entry : list.items()) {
    const std::string name = entry["name"].text();
    const std::string setting = setting_for_field(entry["valueFrom"]["fieldRef"]["fieldPath"].json().text());
    if (!setting.empty()) {
      job.settings[setting] += name + ' ';
    } else if (entry["valueFrom"]) {
      job.notes.push_back(cat(name, " comes from the cluster, so here it comes from your environment"));
    } else if (!name.empty()) {
      env[name] = kit::expand_variables(entry["value"].text(), env);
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
      .command = setting("command").texts(), .place = setting("command").place(), .expands_variables = true};
  if (group.command.empty()) group.command = rehearsal.entrypoint;
  const Strings args = setting("args").texts();
  if (!group.command.empty()) group.command.insert(group.command.end(), args.begin(), args.end());
  read_variables(fallback["env"], group.env, job);
  read_variables(preferred["env"], group.env, job);
  return group;
}

kit::Group read_pod(const kit::Field& pod, const kit::Field& container, const kit::Rehearsal& rehearsal,
                    kit::JobFile& job) {
  Strings left_out;
  for (const kit::Field& part : {pod["initContainers"], container["workingDir"], container["envFrom"]}) {
    if (part) left_out.push_back(part.key());
  }
  if (pod["containers"].json().items().size() > 1) left_out.emplace_back("the other containers");
  const std::string note = "a rehearsal leaves out " + join(left_out, " and ");
  if (!left_out.empty() && std::ranges::count(job.notes, note) == 0) job.notes.push_back(note);

  const std::int64_t grace = parse_integer(pod["terminationGracePeriodSeconds"].json().text()).value_or(0);
  job.grace_seconds = static_cast<int>(std::clamp<std::int64_t>(grace, job.grace_seconds, longest_grace_seconds));
  const Json nothing;
  kit::Group group = read_container(container, container.holding(nothing), rehearsal, job);
  group.gpus = count_gpus(container["resources"]);
  return group;
}

int count_gpus(const kit::Field& resources) {
  constexpr std::int64_t most_gpus = 1024;
  const std::int64_t gpus = parse_integer(resources["limits"]["nvidia.com/gpu"].json().text()).value_or(0);
  return static_cast<int>(std::clamp<std::int64_t>(gpus, 0, most_gpus));
}

}  // namespace muster::kubernetes
