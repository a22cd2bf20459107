#include "report/earlier_runs.hpp"

#include <set>

#include "base/parse_json.hpp"
#include "report/journal.hpp"

namespace muster {
namespace {

// Nearly all of a long journal is metrics, which are not worth parsing. A line that is longer than this is cut short,
// and is then no JSON.
std::vector<Json> milestones_in(const fs::path& journal) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(journal.c_str(), "re"), &std::fclose);
  std::vector<Json> lines;
  std::string line(max_json_bytes, '\0');
  while (file && std::fgets(line.data(), static_cast<int>(line.size()), file.get()) != nullptr) {
    const auto is_event = [&](const char* start) { return line.starts_with(start); };
    if (is_event(R"({"event":"job")") || is_event(R"({"event":"start")") || is_event(R"({"event":"end")"))
      lines.push_back(parse_json_or_null(std::string_view(line).substr(0, line.find('\0'))));
  }
  return lines;
}

}  // namespace

EarlierRuns read_earlier_runs(const fs::path& folder, const JobIdentity& job) {
  std::vector<Json> lines;
  for (const fs::path& journal : entries_like(folder, any_journal_file)) {
    std::error_code absent;
    if (fs::is_regular_file(journal, absent)) std::ranges::move(milestones_in(journal), std::back_inserter(lines));
  }
  std::ranges::stable_sort(lines, {}, [](const Json& line) { return parse_number(line["time"].text()).value_or(0); });

  constexpr std::int64_t most_attempts = 1'000'000;
  EarlierRuns earlier;
  std::set<std::string> runs;
  for (const Json& line : lines) {
    const std::string& event = line["event"].text();
    if (event == "job" && job.has_id_of(JobIdentity::read(line))) runs.insert(line["run"].text());
    if (!runs.contains(line["run"].text())) continue;
    const std::int64_t attempt = parse_integer(line["attempt"].text()).value_or(0);
    const std::int64_t stage = parse_integer(line["stage"].text()).value_or(1);
    if (event == "start") {
      earlier.attempts = static_cast<int>(std::clamp<std::int64_t>(attempt, 0, most_attempts)) + 1;
      earlier.stage = static_cast<int>(std::clamp<std::int64_t>(stage, 1, most_attempts)) - 1;
    }
    if (event != "end") continue;
    const bool is_by_unfit_node = line["failure"]["retry"].text() == "elsewhere";
    earlier.ends_by_unfit_nodes = is_by_unfit_node ? earlier.ends_by_unfit_nodes + 1 : 0;
    if (line["failure"].is_null()) earlier = {};
  }
  return earlier;
}

}  // namespace muster
