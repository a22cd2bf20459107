#include "batch_script.hpp"

namespace muster::slurm {
namespace {

bool has_only(const std::string& text, std::string_view letters) {
  return !text.empty() && upper(text).find_first_not_of(letters) == std::string::npos;
}

// The form that the option's value lacks, or "".
std::string missing_form(const Option& option) {
  const std::string& name = option.name;
  const std::string& value = option.value;
  const auto is_among = [&](std::string_view names) { return std::ranges::count(split(names, " "), name) > 0; };
  if (is_among("nodes ntasks ntasks-per-node cpus-per-task")) {
    const bool is_count =
        has_only(value, name == "nodes" ? "0123456789-,:K" : "0123456789") && parse_integer(value) != 0;
    return is_count && !value.starts_with('-') ? "" : "a whole number above 0";
  }
  if (is_among("time time-min")) {
    const bool is_endless = upper(value) == "UNLIMITED" || upper(value) == "INFINITE";
    const bool is_time = has_only(value, "0123456789:-") && std::ranges::count(value, ':') <= 2;
    return is_endless || is_time ? "" : "MINUTES, HH:MM:SS or DAYS-HH:MM:SS";
  }
  if (is_among("mem mem-per-cpu mem-per-gpu")) {
    const std::size_t unit = std::min(value.find_first_not_of("0123456789"), value.size());
    const bool has_unit = std::ranges::count(split("K M G T KB MB GB TB", " "), upper(value.substr(unit))) > 0;
    return unit > 0 && (has_unit || unit == value.size()) ? "" : "a whole number with K, M, G or T, such as 16G";
  }
  return "";
}

void check_option(const Option& option, Places& places) {
  const kit::Field place = places.of(option);
  if (option.name.empty()) {
    constexpr std::size_t most_typos = 2;
    const auto distance = [&](const std::string& name) { return kit::detail::edit_distance(option.written, name); };
    const std::string nearest = std::ranges::min(names_of_options(Program::sbatch), {}, distance);
    if (distance(nearest) <= most_typos) {
      place.error_in_cloud_only("is not an option of sbatch", "write " + nearest);
    } else {
      place.warn("is not an option of sbatch itself", "make sure that a plugin of the cluster adds it");
    }
  } else if (option.lacks_value) {
    place.error("has no value", cat("write ", option.written, "=VALUE"));
  } else if (const std::string form = missing_form(option); !form.empty()) {
    const char* reason = contains(option.value, "$") ? ", and sbatch fills in no variables" : "";
    place.error(cat("is ", excerpt(option.value), reason), "write " + form);
  } else if (contains(option.value, "$")) {
    place.warn("has a $, and sbatch fills in no variables", "give the option on sbatch's command line");
  }
}

// Returns whether sbatch reads it.
bool check_position(const Directive& directive, Places& places) {
  const std::string name =
      cat(trim(directive.marker), ' ', directive.words.front().substr(0, directive.words[0].find('=')));
  if (directive.marker != "#SBATCH") {
    places.at(name, directive.line)
        .error_in_cloud_only("is only a comment to sbatch, which ignores it", "begin the line with exactly #SBATCH");
    return false;
  }
  if (directive.first_command == 0) return true;
  places.at(name, directive.line)
      .error_in_cloud_only(
          cat("comes after the first command, on line ", directive.first_command, ", so sbatch ignores it"),
          "move it above that line");
  return false;
}

void check_counts(const Options& options, Places& places) {
  const std::optional<int> nodes = options.count("nodes");
  const std::optional<int> tasks = options.count("ntasks");
  const std::optional<int> per_node = options.count("ntasks-per-node");
  if (!nodes || !tasks || !options.fixes_nodes()) return;
  const kit::Field place = places.of(*options.find("ntasks"));
  if (*tasks < *nodes) {
    place.warn(cat("is ", *tasks, ", so the job gets only that many of its ", *nodes, " nodes"),
               "write --ntasks-per-node in its place");
  } else if (per_node && *tasks > std::int64_t{*nodes} * *per_node) {
    place.error(cat("is ", *tasks, ", which is more than ", *nodes, " nodes of ", *per_node, " hold"), "remove it");
  }
}

}  // namespace

Options read_directives(const std::vector<Directive>& directives, Places& places) {
  Options options;
  for (const Directive& directive : directives) {
    if (directive.words.empty() || !check_position(directive, places)) continue;
    const Options read = read_options(Program::sbatch, directive.words, directive.line);
    const bool is_of_plugin = !read.all.empty() && read.all.back().name.empty();
    if (read.rest.empty() || is_of_plugin) {
      for (const Option& option : read.all) check_option(option, places);
    } else if (read.rest.front() == "hetjob") {
      places.at("hetjob", directive.line)
          .warn("makes a heterogeneous job, which no step of Muster's can span", "use one part");
      break;
    } else {
      places.at("#SBATCH", directive.line)
          .error(cat("has ", excerpt(read.rest.front()), ", which is no option"),
                 "write --NAME=VALUE, with two plain hyphens and no blanks");
    }
    options.all.insert(options.all.end(), read.all.begin(), read.all.end());
  }
  check_counts(options, places);
  return options;
}

}  // namespace muster::slurm
