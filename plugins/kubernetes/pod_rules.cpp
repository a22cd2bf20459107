#include "rules.hpp"

namespace muster::kubernetes {
namespace {

using kit::Field;

void containers_and_volumes(const Field& pod) {
  std::vector<Field> containers = items_of(pod["containers"]);
  for (const Field& container : containers) {
    if (container["restartPolicy"])
      refuse(container["restartPolicy"], "is for an init container", "set it for the pod");
  }
  std::ranges::copy(items_of(pod["initContainers"]), std::back_inserter(containers));
  require_unique(containers, "name");
  const std::vector<Field> volumes = items_of(pod["volumes"]);
  require_unique(volumes, "name");

  Strings names;
  for (const Field& volume : volumes) names.push_back(text_of(volume["name"]));
  for (const Field& container : containers) {
    for (const Field& mount : items_of(container["volumeMounts"])) {
      const std::string& name = text_of(mount["name"]);
      if (name.empty() || std::ranges::count(names, name) > 0) continue;
      refuse(mount["name"], cat("is ", excerpt(name), ", but the pod has no such volume"),
             names.empty() ? "add it under `volumes`" : kit::suggest(name, names));
    }
  }
}

void network(const Field& pod) {
  if (text_of(pod["dnsPolicy"]) == "None" && items_of(pod["dnsConfig"]["nameservers"]).empty())
    refuse(pod["dnsPolicy"], "is None, and no dnsConfig names a server", "add one, or remove this");
  if (text_of(pod["shareProcessNamespace"]) == "true" && text_of(pod["hostPID"]) == "true")
    refuse(pod["shareProcessNamespace"], "cannot go with hostPID", "keep one");
}

void one_source(const Field& volume) {
  const auto is_source = [](const Field& member) { return member.json().is_object(); };
  if (std::ranges::count_if(members_of(volume), is_source) > 1) refuse(volume, "has several sources", "keep one");
}

// The API server takes any word here, and the pod then fails to start.
void medium(const Field& value) {
  const std::string& word = text_of(value);
  if (!word.empty() && word != "Memory" && !word.starts_with("HugePages"))
    value.warn(cat("is ", excerpt(word), ", which no node can mount"), "write Memory, or leave it out");
}

void absolute_path(const Field& path) {
  if (!text_of(path).empty() && !text_of(path).starts_with('/')) refuse(path, "is not absolute", "begin it with /");
}

void path_without_parents(const Field& path) {
  if (std::ranges::count(split(text_of(path), "/"), "..") > 0) refuse(path, "has `..` in it", "write it without");
}

void not_negative(const Field& quantity) {
  if (read_quantity(text_of(quantity)).value_or(0) < 0) refuse(quantity, "is negative", "write at least 0");
}

void toleration(const Field& one) {
  const bool takes_any_value = text_of(one["operator"]) == "Exists";
  if (text_of(one["key"]).empty() && !takes_any_value)
    refuse(one["key"], "is missing", "add it, or `operator: Exists`");
  if (takes_any_value && !text_of(one["value"]).empty()) refuse(one["value"], "cannot go with Exists", "remove it");
  if (one["tolerationSeconds"] && text_of(one["effect"]) != "NoExecute")
    refuse(one["tolerationSeconds"], "needs `effect: NoExecute`", "add that, or remove this");
}

void requirement(const Field& one) {
  const std::string& relation = text_of(one["operator"]);
  const std::vector<Field> values = items_of(one["values"]);
  const bool takes_none = relation == "Exists" || relation == "DoesNotExist";
  const bool takes_one = relation == "Gt" || relation == "Lt";
  if (takes_none != values.empty() || (takes_one && values.size() > 1))
    refuse(one["values"], cat("has ", values.size(), " values for ", excerpt(relation)),
           "give what that operator takes");
  std::ranges::for_each(values, label_value);
}

}  // namespace

Rules pod_rules() {
  constexpr int all_permissions = 0777;
  return {
      {"PodSpec", containers_and_volumes},
      {"PodSpec", network},
      {"PodSpec.hostname PodSpec.subdomain Volume.name", dns_label},
      {"PodSpec.nodeName PodSpec.priorityClassName PodSpec.runtimeClassName PodSpec.serviceAccountName", dns_subdomain},
      {"PodSpec.nodeSelector LabelSelector.matchLabels", labels},
      {"PodSpec.activeDeadlineSeconds TopologySpreadConstraint.maxSkew", within(1)},
      {"PodSecurityContext.runAsUser PodSecurityContext.runAsGroup PodSecurityContext.fsGroup", within(0)},
      {"Volume", one_source},
      {"EmptyDirVolumeSource.medium", medium},
      {"EmptyDirVolumeSource.sizeLimit", not_negative},
      {"NFSVolumeSource.path", absolute_path},
      {"HostPathVolumeSource.path", path_without_parents},
      {"KeyToPath.path DownwardAPIVolumeFile.path", relative_path},
      {"ConfigMapVolumeSource.defaultMode SecretVolumeSource.defaultMode KeyToPath.mode", within(0, all_permissions)},
      {"Toleration", toleration},
      {"Toleration.value", label_value},
      {"Toleration.key NodeSelectorRequirement.key LabelSelectorRequirement.key PodAffinityTerm.topologyKey",
       qualified_name},
      {"NodeSelectorRequirement LabelSelectorRequirement", requirement},
      {"LabelSelectorRequirement.operator", one_of("In NotIn Exists DoesNotExist")},
      {"PreferredSchedulingTerm.weight WeightedPodAffinityTerm.weight", within(1, 100)},
  };
}

}  // namespace muster::kubernetes
