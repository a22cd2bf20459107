#include "cli/data_options.hpp"

#include "base/parse_json.hpp"
#include "trainer/tables/decoder.hpp"

namespace muster::cli {
namespace {

// A delimiter or a decimal mark, or 0 if it is to be detected.
char read_mark(const Arguments& arguments, std::string_view option) {
  static const StringMap names = {{"tab", "\t"},      {"\\t", "\t"},  {"comma", ","},
                                  {"semicolon", ";"}, {"point", "."}, {"space", " "}};
  if (!arguments.has(option)) return 0;
  const std::string given = arguments.text(option);
  const std::string mark = names.contains(given) ? names.at(given) : given;
  if (option == "decimal" && mark != "." && mark != ",") throw arguments.wrong_value(option, ". or ,");
  if (mark.size() != 1 || contains("\"\r\n", mark)) throw arguments.wrong_value(option, "one character, or tab");
  return mark.front();
}

Strings date_orders() { return {"dmy", "mdy"}; }

}  // namespace

Options reading_options() {
  return {
      {"delimiter", "CHAR", "between columns, or `tab` (default: detected)"},
      {"decimal", "CHAR", ". or , (default: detected)"},
      {"skip-rows", "N", "lines above the header (default: detected)"},
      {"no-header", "", "the columns have no names, and are called 0, 1 and so on"},
      {"missing", "TEXT", "a further spelling of a gap; repeatable"},
      {"encoding", "NAME", "such as windows-1251 (default: UTF-8 or UTF-16, else windows-1252)"},
      {.name = "date-order",
       .value = "NAME",
       .help = "dmy or mdy, of dates such as 03/05/2024 (default: detected)",
       .choices = date_orders()},
  };
}

tables::ReadOptions read_reading_options(const Arguments& arguments) {
  constexpr int most_skipped = 10000;
  tables::ReadOptions options{.delimiter = read_mark(arguments, "delimiter"),
                              .decimal = read_mark(arguments, "decimal"),
                              .no_header = arguments.flag("no-header"),
                              .missing = arguments.all("missing")};
  if (arguments.has("skip-rows")) options.skip_rows = arguments.integer("skip-rows", 0, 0, most_skipped);
  if (arguments.has("encoding")) {
    options.encoding = arguments.text("encoding");
    // An unknown name is refused before anything starts.
    arguments.parse("encoding", [](const std::string& name) { const tables::Decoder trial(name); });
  }
  if (arguments.has("date-order")) {
    const bool is_day_first = arguments.one_of("date-order", date_orders()) == "dmy";
    options.date_order = is_day_first ? tables::DateOrder::day_first : tables::DateOrder::month_first;
  }
  return options;
}

Strings column_names(const Arguments& arguments, std::string_view option) {
  Strings names;
  for (const std::string& given : arguments.all(option)) {
    // A platform may pass a list as JSON.
    if (given.starts_with("[\"") && given.ends_with("\"]")) {
      const Json list = arguments.parse(option, [&](const std::string& /*last*/) { return parse_json(given); });
      for (const Json& name : list.items()) names.push_back(name.text());
    } else {
      std::ranges::move(split(given, ","), std::back_inserter(names));
    }
  }
  return names;
}

Option device_option() {
  return {.name = "device", .value = "NAME", .help = "auto (default), cpu or cuda", .choices = {"auto", "cpu", "cuda"}};
}

DeviceChoice read_device(const Arguments& arguments) {
  const std::string device = arguments.one_of("device", device_option().choices);
  if (device == "auto") return DeviceChoice::automatic;
  return device == "cpu" ? DeviceChoice::cpu : DeviceChoice::cuda;
}

}  // namespace muster::cli
