#include "rules.hpp"

namespace muster::kubernetes {
namespace {

using kit::Field;

// A device plugin provides those whose names begin with its maker's domain.
bool is_device(const std::string& resource) { return contains(resource, "/"); }

void resource_name(const Field& amount) {
  const Strings plain = {"cpu", "memory", "ephemeral-storage"};
  const Strings gpus = {"nvidia.com/gpu", "amd.com/gpu"};
  const std::string& name = amount.key();
  if (!has_qualified_key(amount) || std::ranges::count(plain, name) > 0 || name.starts_with("hugepages-")) return;
  if (!is_device(name)) {
    const bool means_gpu = contains(upper(name), "GPU");
    refuse(amount, "is not a resource of a container", means_gpu ? "write nvidia.com/gpu" : kit::suggest(name, plain));
    return;
  }
  if (name == "nvidia.com/vgpu" || name == "nvidia.com/pgpu") return;  // These are real, and no slips.
  for (const std::string& gpu : gpus) {
    constexpr std::size_t most_typos = 2;
    if (name != gpu && kit::detail::edit_distance(upper(name), upper(gpu)) <= most_typos)
      refuse(amount, "is a resource that no node offers, so the pod would be accepted and never start", "write " + gpu);
  }
}

void resource_amounts(const Field& amounts) {
  for (const Field& amount : members_of(amounts)) {
    resource_name(amount);
    const double quantity = read_quantity(text_of(amount)).value_or(0);
    if (quantity < 0) refuse(amount, "is negative", "write at least 0");
    if (is_device(amount.key()) && quantity != std::floor(quantity))
      refuse(amount, "is a fraction", "ask for whole ones");
    if (amount.key() == "memory" && text_of(amount).ends_with('m'))
      amount.warn("is in thousandths of a byte", "write Mi in place of m");
  }
}

void requests_within_limits(const Field& resources) {
  for (const Field& request : members_of(resources["requests"])) {
    const std::optional<double> asked = read_quantity(text_of(request));
    const std::optional<double> limit = read_quantity(resources["limits"].json()[request.key()].text());
    if (asked && is_device(request.key()) && asked != limit) {
      refuse(request, "differs from its limit, which Kubernetes does not allow for a device",
             "give the number under `limits`");
    } else if (limit && asked > limit) {
      refuse(request, "is above its limit", "lower it, or raise the limit");
    }
  }
}

void variable_name(const Field& name) {
  const auto is_allowed = [](char letter) { return letter >= ' ' && letter <= '~' && letter != '='; };
  if (!std::ranges::all_of(text_of(name), is_allowed))
    refuse(name, "is no name of a variable", "use ASCII without =, and give the value under `value`");
}

// A label or an annotation is written as metadata.labels['KEY'].
void field_of_pod(const Field& path) {
  const std::string& text = text_of(path);
  const bool is_subscript = text.starts_with("metadata.labels['") || text.starts_with("metadata.annotations['");
  if (is_subscript && text.ends_with("']")) return;
  one_of(
      "metadata.name metadata.namespace metadata.uid spec.nodeName spec.serviceAccountName status.hostIP "
      "status.hostIPs status.podIP status.podIPs")(path);
}

void variable(const Field& one) {
  if (one["valueFrom"] && !text_of(one["value"]).empty()) refuse(one, "has both value and valueFrom", "keep one");
  field_of_pod(one["valueFrom"]["fieldRef"]["fieldPath"]);
}

void key_of_data(const Field& key) {
  if (upper(text_of(key)).find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.") != std::string::npos)
    refuse(key, "is " + excerpt(text_of(key)), "use letters, digits and -_.");
}

void one_success(const Field& probe) {
  const Field threshold = probe["successThreshold"];
  if (parse_integer(text_of(threshold)) > 1) refuse(threshold, "is above 1", "only a readinessProbe may have more");
}

void privileges(const Field& context) {
  if (text_of(context["privileged"]) == "true" && text_of(context["allowPrivilegeEscalation"]) == "false")
    refuse(context["privileged"], "cannot go with `allowPrivilegeEscalation: false`", "keep one");
}

}  // namespace

Rules container_rules() {
  return {
      {"Container.name", dns_label},
      {"Container.ports", [](const Field& ports) { require_unique(items_of(ports), "name"); }},
      {"Container.volumeMounts", [](const Field& mounts) { require_unique(items_of(mounts), "mountPath"); }},
      {"Container.livenessProbe Container.startupProbe", one_success},
      {"ContainerPort.name ContainerPort.containerPort HTTPGetAction.port TCPSocketAction.port GRPCAction.port",
       port_name_or_number},
      {"ContainerPort.hostPort", within(0, max_port)},
      {"ResourceRequirements.limits ResourceRequirements.requests", resource_amounts},
      {"ResourceRequirements", requests_within_limits},
      {"EnvVar", variable},
      {"EnvVar.name EnvFromSource.prefix", variable_name},
      {"EnvVarSource", exactly_one_of("fieldRef resourceFieldRef configMapKeyRef secretKeyRef fileKeyRef")},
      {"EnvFromSource", exactly_one_of("configMapRef secretRef")},
      {"ObjectFieldSelector.apiVersion", one_of("v1")},
      {"ConfigMapKeySelector.name SecretKeySelector.name ConfigMapEnvSource.name SecretEnvSource.name", dns_subdomain},
      {"ConfigMapKeySelector.key SecretKeySelector.key", key_of_data},
      {"VolumeMount.subPath VolumeMount.subPathExpr", relative_path},
      {"Probe", exactly_one_of("exec httpGet tcpSocket grpc")},
      {"LifecycleHandler", exactly_one_of("exec httpGet tcpSocket sleep")},
      {"Probe.initialDelaySeconds Probe.timeoutSeconds Probe.periodSeconds Probe.successThreshold "
       "Probe.failureThreshold SleepAction.seconds SecurityContext.runAsUser SecurityContext.runAsGroup",
       within(0)},
      {"SecurityContext", privileges},
  };
}

}  // namespace muster::kubernetes
