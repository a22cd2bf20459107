#include "rehearsal/other_kinds.hpp"

namespace muster {
namespace {

JobReading named_kind(const std::string& kind, const std::string& cure) {
  const kit::Problem problem = {false, "", cat("is ", kind, ", which Muster does not check"), cure};
  return {.job = {.unchecked = kind}, .problems = {problem}};
}

std::string emulation_advice(std::string_view platform, std::string_view nodes, std::string_view command) {
  const std::string count = parse_integer(nodes) ? std::string(nodes) : "N";
  return cat("rehearse it with `muster emulate --platform ", platform, " --nodes ", count, " -- ", command, '`');
}

}  // namespace

std::optional<JobReading> name_script(const fs::path& file, std::string_view text) {
  const std::string extension = file.extension();
  const bool has_template_line = text.starts_with("{{") || contains(text, "\n{{- ");
  if (has_template_line || contains(text, ": {{ .Values."))
    return named_kind("a Helm template", "fill it in first: `helm template CHART | muster check -`");
  if (file.stem() == "Dockerfile" || extension == ".dockerfile")
    return named_kind("a Dockerfile", "check the job that uses the image");
  if (extension == ".yaml" || extension == ".yml" || extension == ".json") return std::nullopt;
  const Strings lines = split(text, "\n");
  const bool has_shebang = text.starts_with("#!");
  if (extension == ".py" || extension == ".ipynb" || (has_shebang && contains(lines.front(), "python")))
    return named_kind("Python code", "pass the job that it builds to muster.check() or muster.emulate()");
  const auto is_directive = [](const std::string& line) { return line.starts_with("#SBATCH"); };
  const bool has_shell_extension = extension == ".sh" || extension == ".sbatch" || extension == ".slurm";
  if (has_shell_extension || has_shebang || std::ranges::any_of(lines, is_directive))
    return named_kind("a shell script", emulation_advice("NAME", "", "muster run -- bash " + file.string()));
  return std::nullopt;
}

std::optional<JobReading> name_document(const Json& document) {
  if (document.has("AlgorithmSpecification") || document.has("TrainingJobName") ||
      document.has("TrainingJobDefinition")) {
    const std::string& nodes = document["ResourceConfig"]["InstanceCount"].text();
    return named_kind("a SageMaker training request", emulation_advice("sagemaker", nodes, "muster run -- COMMAND"));
  }
  if (document.has("pipelineSpec") || document.has("deploymentSpec") || document.has("implementation")) {
    return named_kind("a pipeline or component of Kubeflow Pipelines or Vertex AI Pipelines",
                      "pass the worker pools of its training step to muster.check() or muster.emulate()");
  }
  if (document["dependencies"].is_array()) return named_kind("a conda environment", "check the job that uses it");
  if (document.has("conda_file") || (document.has("name") && document["build"].has("path")))
    return named_kind("an environment of Azure ML", "check the job that uses it");
  if (document["paths"].is_array()) return named_kind("an MLTable data asset", "check the job that uses it");
  return std::nullopt;
}

}  // namespace muster
