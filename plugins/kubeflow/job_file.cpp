// A file of Kubernetes objects, among which are Kubeflow's jobs.
#include "kubeflow.hpp"

namespace muster::kubeflow {
namespace {

using kit::Field;
using kubernetes::kind_of;

bool is_checked(const Field& object) { return kind_of(object) == "TrainJob" || kind_of(object) == "PyTorchJob"; }

bool is_other_job(const Field& object) {
  return !is_checked(object) && (kind_of(object).ends_with("Job") || kind_of(object) == "JobSet");
}

// The kind that was meant by one such as PytorchJob, or else "".
std::string misspelt_kind(const Field& object) {
  if (is_checked(object)) return "";
  for (const char* kind : {"TrainJob", "PyTorchJob"}) {
    if (kubernetes::is_meant_as(object, kind)) return kind;
  }
  return "";
}

// Returns what it is called.
std::string name_unchecked(const Field& object) {
  static const StringMap rehearsals = {
      {"MPIJob", "--platform kubeflow --nodes N -- muster run --framework mpi -- PROGRAM"},
      {"JAXJob", "--platform kubeflow --distribution jax --nodes N -- muster run --framework jax -- PROGRAM"},
      {"TFJob", "--platform local --nodes N -- muster run --framework tensorflow -- PROGRAM"},
      {"XGBoostJob", "--platform kubeflow --nodes N -- muster run --framework xgboost -- PROGRAM"},
      {"RayJob", "--platform local --nodes N -- muster run --framework ray -- PROGRAM"}};
  const auto known = rehearsals.find(kind_of(object));
  std::string cure = "check the job that goes with it";
  if (is_other_job(object) || kind_of(object) == "Pod")
    cure = "rehearse it with `muster emulate --platform local --nodes N -- muster run -- PROGRAM`";
  if (known != rehearsals.end()) cure = cat("rehearse it with `muster emulate ", known->second, '`');
  const bool is_of_kubeflow = contains(object["apiVersion"].json().text(), "kubeflow.org");
  std::string name = cat(is_of_kubeflow ? "a Kubeflow " : "a Kubernetes ", kind_of(object));
  object.warn(cat("is ", name, ", which Muster does not check"), cure);
  return name;
}

// The name becomes part of the pods' host names.
void check_metadata(const Field& metadata) {
  constexpr std::size_t longest_name = 63;
  kubernetes::check_against_schema(metadata, "ObjectMeta");
  if (metadata["generateName"]) return;
  const std::string name = metadata["name"].required("name the job").text();
  if (name.empty()) return;
  const bool has_valid_letters = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
  const bool starts_with_letter = name.front() >= 'a' && name.front() <= 'z';
  if (!has_valid_letters || !starts_with_letter || name.ends_with('-') || name.size() > longest_name)
    metadata["name"].error_in_cloud_only(
        "is " + excerpt(name),
        cat("use up to ", longest_name, " lower-case letters, digits and -, with a letter first"));
}

kit::JobFile read_object(const Field& object, const std::vector<Field>& objects, const kit::Rehearsal& rehearsal) {
  object.allow("apiVersion kind metadata spec status");
  check_metadata(object["metadata"]);
  const bool is_train_job = kind_of(object) == "TrainJob";
  const std::string version = is_train_job ? "trainer.kubeflow.org/v1alpha1" : "kubeflow.org/v1";
  const std::string written = object["apiVersion"].text();
  if (!written.starts_with(version.substr(0, version.find('/') + 1)))
    object["apiVersion"].error_in_cloud_only("is " + excerpt(written), "write " + version);
  return is_train_job ? read_train_job(object, objects, rehearsal) : read_pytorch_job(object, rehearsal);
}

}  // namespace

bool recognises(const Field& file) {
  return file["kind"] && (file["apiVersion"] || is_checked(file)) && !kubernetes::has_plain_jobs(file);
}

std::string read_process_count(const Field& count) {
  constexpr int most_processes = 1024;
  if (parse_number(count.json().text())) return cat(count.integer(1, 1, most_processes));
  return count.one_of("auto cpu gpu");
}

kit::JobFile read_job(const Field& file, const kit::Rehearsal& rehearsal) {
  const std::vector<Field> objects = kubernetes::objects_of(file);
  std::vector<kit::JobFile> jobs;
  std::string unchecked;
  bool has_misspelt_kind = false;
  for (const Field& object : objects) {
    if (const std::string meant = misspelt_kind(object); !meant.empty()) {
      object["kind"].error("is " + excerpt(kind_of(object)), "write " + meant);
      has_misspelt_kind = true;
      continue;
    }
    if (is_other_job(object)) unchecked = name_unchecked(object);
    if (!is_checked(object)) continue;
    kit::JobFile& job = jobs.emplace_back(read_object(object, objects, rehearsal));
    job.name = object["metadata"]["name"].json().text();
    job.place = object.place();
  }
  if (!jobs.empty() || has_misspelt_kind) return kubernetes::as_one_job(std::move(jobs));
  if (!unchecked.empty()) return {.unchecked = unchecked};
  const Field first = objects.empty() ? file : objects.front();
  if (first["kind"]) return {.unchecked = name_unchecked(first)};
  first["kind"].error("is missing", "write TrainJob or PyTorchJob");
  return {};
}

}  // namespace muster::kubeflow
