#include "job_parts.hpp"

namespace muster::google {
namespace {

// A path is a bucket's only if it begins a word. That spares /home/me/gcs/x, but not --data=/gcs/x.
bool bucket_path_starts_at(std::string_view text, std::size_t at) {
  const bool starts_word = at == 0 || contains(" =,:\"'", text.substr(at - 1, 1));
  const std::string_view rest = text.substr(at);
  return starts_word && (rest.starts_with("gs://") || rest.starts_with("/gcs/"));
}

}  // namespace

std::string in_local_storage(std::string text, const kit::Rehearsal& rehearsal) {
  constexpr std::size_t prefix_size = std::string_view("gs://").size();  // "/gcs/" is just as long.
  const std::string folder = rehearsal.storage + '/';
  std::size_t at = 0;
  while (at < text.size()) {
    if (bucket_path_starts_at(text, at)) {
      text.replace(at, prefix_size, folder);
      at += folder.size();
    } else {
      ++at;
    }
  }
  return text;
}

std::string without_trailing_slash(std::string uri) {
  while (uri.size() > 1 && uri.ends_with('/')) uri.pop_back();
  return uri;
}

bool is_maximized(const kit::Field& goal) {
  return goal.one_of("MAXIMIZE MINIMIZE GOAL_TYPE_UNSPECIFIED") != "MINIMIZE";
}

kit::Parameter read_range(std::string name, const kit::Field& range, const kit::Field& scale, bool is_integer) {
  const double low = range["minValue"].number(0);
  const double high = range["maxValue"].number(0);
  kit::Parameter parameter{.name = std::move(name), .kind = "uniform", .first = low, .second = high};
  if (is_integer) parameter.step = 1;
  // A range of integers may hold a single value.
  const bool is_empty = is_integer ? high < low : high <= low;
  if (is_empty) range["maxValue"].error("is not above minValue", "give a range");
  const std::string spread =
      scale.one_of("NONE SCALE_TYPE_UNSPECIFIED UNIT_LINEAR_SCALE UNIT_LOG_SCALE UNIT_REVERSE_LOG_SCALE");
  if (!contains(spread, "LOG")) return parameter;
  if (low <= 0) range["minValue"].error("is not above 0, as a logarithmic scale needs", "raise it");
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

void append_arguments(Strings& command, const Strings& args, const kit::Rehearsal& rehearsal, bool runs_module) {
  if (command.empty()) return;
  command.insert(command.end(), args.begin(), args.end());
  for (const auto& [name, value] : rehearsal.parameters) {
    if (runs_module) {
      command.push_back("--" + name);
      command.push_back(value);
    } else {
      command.push_back(cat("--", name, '=', value));
    }
  }
}

Strings choose_program(Strings command, const std::string& module, const kit::Rehearsal& rehearsal, kit::JobFile& job) {
  if (!command.empty()) {
    const std::string note =
        "the file's command replaces the image's entrypoint, so the words after -- are not used for it";
    const bool already_noted = std::ranges::count(job.notes, note) > 0;
    if (!rehearsal.entrypoint.empty() && !already_noted) job.notes.push_back(note);
    return command;
  }
  if (!rehearsal.entrypoint.empty()) return rehearsal.entrypoint;
  if (!module.empty()) return {"python3", "-m", module};
  return {};
}

}  // namespace muster::google
