// python/hook/muster_worlds.py writes these:
//
//   {"kind": "joins", "pid": 41, "used": {"rank": 0, "size": 2, "host": "localhost", "port": 29500}, "company": "none",
//    "is_own_host": true, "variables_with_rank": ["LOCAL_RANK"], "stack": [{"file": "t.py", "line": 9, "function":
//    "f"}]}
#include "worlds/hook_report.hpp"

#include "base/format.hpp"
#include "base/parse_json.hpp"

namespace muster {
namespace {

using Reported = message::WorldNews;

int whole_number(const Json& value) {
  constexpr std::int64_t largest = std::numeric_limits<int>::max();
  return static_cast<int>(std::clamp<std::int64_t>(parse_integer(value.text()).value_or(0), -1, largest));
}

bool is_true(const Json& value) { return value.text() == "true"; }

std::string short_text(const Json& value) {
  constexpr std::size_t longest = 512;
  return value.is_null() ? "" : printable(value.text().substr(0, longest));
}

Strings short_texts(const Json& list) {
  Strings texts;
  for (const Json& item : list.items()) texts.push_back(short_text(item));
  return texts;
}

WorldPlace read_place(const Json& place) {
  return {whole_number(place["rank"]), whole_number(place["size"]), short_text(place["host"]),
          whole_number(place["port"]), short_text(place["file"])};
}

Frame read_location(const Json& frames) {
  Stack stack;
  for (const Json& frame : frames.items())
    stack.push_back({short_text(frame["file"]), whole_number(frame["line"]), short_text(frame["function"])});
  return location_in(stack);
}

Reported::Company read_company(const std::string& name) {
  if (name == "none") return Reported::Company::none;
  return name == "spawned" ? Reported::Company::spawned : Reported::Company::some;
}

}  // namespace

HookReport read_hook_report(std::string_view json) {
  static const std::map<std::string, Reported::Kind> kinds = {
      {"joins", Reported::Kind::joins},
      {"has_joined", Reported::Kind::has_joined},
      {"leaves", Reported::Kind::leaves},
      {"trains", Reported::Kind::trains},
      {"computes_gradients", Reported::Kind::computes_gradients},
      {"is_alone_in_mpi", Reported::Kind::is_alone_in_mpi}};
  const Json facts = parse_json(json);
  HookReport report{.pid = whole_number(facts["pid"]),
                    .is_piped = is_true(facts["is_piped"]),
                    .may_join = is_true(facts["may_join"]),
                    .may_be_killed = is_true(facts["may_be_killed"]),
                    .reads_size = is_true(facts["reads_size"]),
                    .listens_on = short_texts(facts["listens_on"]),
                    .peers = short_texts(facts["peers"])};
  if (!facts["milliseconds_left"].is_null()) report.time_left = Duration(whole_number(facts["milliseconds_left"]));
  const auto kind = kinds.find(facts["kind"].text());
  if (kind == kinds.end()) return report;
  report.news = {.kind = kind->second,
                 .pid = report.pid,
                 .given = read_place(facts["given"]),
                 .is_launched = !facts["given"].is_null(),
                 .location = read_location(facts["stack"]),
                 .cure = short_text(facts["cure"]),
                 .used = read_place(facts["used"]),
                 .is_own_host = is_true(facts["is_own_host"]),
                 .timeout = 1s * whole_number(facts["timeout_seconds"]),
                 .company = read_company(facts["company"].text()),
                 .variables_with_rank = short_texts(facts["variables_with_rank"])};
  return report;
}

}  // namespace muster
