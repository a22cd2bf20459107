#include "rehearsal/trials.hpp"

#include <ranges>

#include "base/format.hpp"
#include "base/parse_json.hpp"

namespace muster {

// The hypertune file and the tracking server's record are both lines of JSON objects, with the metric's name as a key.
std::optional<double> last_report(const fs::path& file, const std::string& metric) {
  constexpr std::size_t largest_file = std::size_t{256} << 20U;
  const Strings lines = split(read_file(file, largest_file).value_or(""), "\n");
  for (const std::string& line : std::views::reverse(lines)) {
    const Json entry = parse_json_or_null(line);
    if (entry.has(metric)) return parse_number(entry[metric].text());
  }
  return std::nullopt;
}

void rank_trials(std::vector<Trial>& trials, const kit::Tuning& tuning) {
  std::ranges::stable_sort(trials, {}, [&](const Trial& trial) {
    return std::pair(!trial.objective, trial.objective.value_or(0) * (tuning.maximize ? -1 : 1));
  });
}

std::string table_of_trials(const std::vector<Trial>& ranked, const kit::Tuning& tuning) {
  std::vector<Strings> rows = {{"RANK", "TRIAL", tuning.metric}};
  for (const kit::Parameter& parameter : tuning.parameters) rows.front().push_back(parameter.name);
  for (const Trial& trial : ranked) {
    const std::string excuse = trial.status == 0 ? "not reported" : cat("failed with ", trial.status);
    Strings row = {trial.objective ? cat(rows.size()) : "-", trial.id,
                   trial.objective ? significant(*trial.objective, 6) : excuse};
    for (const kit::Parameter& parameter : tuning.parameters) row.push_back(trial.values.at(parameter.name));
    rows.push_back(row);
  }
  return table(rows);
}

}  // namespace muster
