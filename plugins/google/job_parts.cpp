#include "job_parts.hpp"

namespace muster::google {

std::string in_local_storage(std::string text, const kit::Rehearsal& rehearsal) {
  const std::string folder = rehearsal.storage + '/';
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = std::string_view(text).substr(at);
    const bool starts_word = at == 0 || contains(" =,:\"'", text.substr(at - 1, 1));
    if (!starts_word || (!rest.starts_with("gs://") && !rest.starts_with("/gcs/"))) continue;
    text.replace(at, std::string_view("gs://").size(), folder);
    at += folder.size() - 1;
  }
  return text;
}

kit::Parameter read_range(std::string name, const kit::Field& range, const kit::Field& scale, bool whole) {
  kit::Parameter parameter{std::move(name),  "uniform", {}, range["minValue"].number(0), range["maxValue"].number(0),
                           whole ? 1.0 : 0.0};
  if (whole ? parameter.second < parameter.first : parameter.second <= parameter.first)
    range["maxValue"].error("is not above minValue", "give a range");
  const std::string spread =
      scale.one_of("NONE SCALE_TYPE_UNSPECIFIED UNIT_LINEAR_SCALE UNIT_LOG_SCALE UNIT_REVERSE_LOG_SCALE");
  if (!contains(spread, "LOG")) return parameter;
  if (parameter.first <= 0) range["minValue"].error("is not above 0, as a logarithmic scale needs", "raise it");
  parameter.kind = contains(spread, "REVERSE") ? "reverse_log_uniform" : "log_uniform";
  return parameter;
}

kit::Parameter read_choice(std::string name, const kit::Field& values) {
  constexpr std::size_t most_values = 1000;
  kit::Parameter parameter{.name = std::move(name), .values = values.texts()};
  if (parameter.values.empty() || parameter.values.size() > most_values)
    values.error(cat("has ", parameter.values.size(), " values"), cat("list from 1 to ", most_values));
  return parameter;
}

void read_algorithm(const kit::Field& algorithm, kit::Tuning& tuning) {
  const std::string name = algorithm.one_of("ALGORITHM_UNSPECIFIED GRID_SEARCH RANDOM_SEARCH");
  tuning.algorithm = name == "RANDOM_SEARCH" ? "random" : "Bayesian";
  if (name != "GRID_SEARCH") return;
  tuning.algorithm = "grid";
  for (const kit::Parameter& parameter : tuning.parameters) {
    if (parameter.kind != "choice" && parameter.step == 0)
      algorithm.error(cat("is a grid search, but ", parameter.name, " is continuous"),
                      "list its values, or use RANDOM_SEARCH");
  }
}

Strings trial_arguments(const kit::Rehearsal& rehearsal, bool for_module) {
  Strings args;
  for (const auto& [name, value] : rehearsal.parameters) {
    args.push_back(for_module ? "--" + name : cat("--", name, '=', value));
    if (for_module) args.push_back(value);
  }
  return args;
}

Strings choose_program(Strings command, const std::string& module, const kit::Rehearsal& rehearsal, kit::JobFile& job) {
  const std::string note =
      "the file's command replaces the image's entrypoint, so the words after -- are not used for it";
  if (!command.empty() && !rehearsal.entrypoint.empty() && std::ranges::count(job.notes, note) == 0)
    job.notes.push_back(note);
  if (!command.empty()) return command;
  return rehearsal.entrypoint.empty() && !module.empty() ? Strings{"python3", "-m", module} : rehearsal.entrypoint;
}

}  // namespace muster::google
