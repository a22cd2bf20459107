#include "objects.hpp"

namespace muster::kubernetes {

std::vector<kit::Field> objects_of(const kit::Field& file) {
  if (kind_of(file) == "List") return file["items"].items();
  return {file};
}

bool is_meant_as(const kit::Field& object, const std::string& kind) {
  return kit::detail::edit_distance(upper(kind_of(object)), upper(kind)) <= 1;
}

// Other projects have a kind Job too, in a group whose name is a domain.
bool is_meant_as_job(const kit::Field& object) {
  const std::string& version = object["apiVersion"].json().text();
  if (contains(version, ".")) return false;
  return is_meant_as(object, "Job") || (version.starts_with("batch/") && !is_meant_as(object, "CronJob"));
}

bool has_plain_jobs(const kit::Field& file) {
  const std::vector<kit::Field> objects = objects_of(file);
  const auto is_plain = [](const kit::Field& one) { return is_meant_as_job(one) || is_meant_as(one, "JobSet"); };
  const auto is_of_kubeflow = [](const kit::Field& one) {
    return is_meant_as(one, "TrainJob") || is_meant_as(one, "PyTorchJob");
  };
  return std::ranges::any_of(objects, is_plain) && std::ranges::none_of(objects, is_of_kubeflow);
}

kit::JobFile as_one_job(std::vector<kit::JobFile> jobs) {
  kit::JobFile whole;
  for (kit::JobFile& job : jobs) {
    const bool is_taken = std::ranges::count(whole.steps, job.name, &kit::JobFile::name) > 0;
    if (job.name.empty() || is_taken) job.name += cat('#', whole.steps.size() + 1);
    whole.steps.push_back(std::move(job));
  }
  if (whole.steps.size() == 1) return whole.steps.front();
  return whole;
}

}  // namespace muster::kubernetes
