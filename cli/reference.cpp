#include "cli/reference.hpp"

#include <map>

#include "cli/job_options.hpp"

namespace muster::cli {
namespace {

constexpr const char* shared_title = "Options of every job";
constexpr const char* about_shared = "muster run, muster train and muster bench all take these.";
constexpr const char* about_variables =
    "The options of run, train and bench also read variables, such as MUSTER_OPT_MAX_RESTARTS for --max-restarts. A "
    "TIME is such as 500ms, 30s, 20m or 2h. A flag may be followed by true or false, and _ may stand for - in a name.";

struct Section {
  std::string title;
  std::string text;
  std::string usage;
  Options options;
  Strings examples;
};

std::vector<Section> sections_of(const std::vector<Subcommand>& commands) {
  const Options shared = job_options() + platform_options();
  const auto is_shared = [&](const Option& option) {
    return std::ranges::count(shared, option.name, &Option::name) > 0;
  };
  std::vector<Section> sections;
  for (const Subcommand& command : commands) {
    Section& section =
        sections.emplace_back("muster " + command.name, command.summary + '.',
                              cat("muster ", command.name, ' ', command.usage), command.options, command.examples);
    if (std::ranges::count_if(command.options, is_shared) < std::ssize(shared)) continue;
    std::erase_if(section.options, is_shared);
    section.text += " It also takes the options of every job, which come last.";
  }
  sections.push_back({.title = shared_title, .text = about_shared, .options = shared});
  return sections;
}

std::string spelling_of(const Option& option) { return std::string(trim(cat("--", option.name, ' ', option.value))); }

std::string with_escapes(std::string_view text, const std::map<char, std::string>& escapes) {
  std::string escaped;
  for (const char letter : text) escaped += escapes.contains(letter) ? escapes.at(letter) : cat(letter);
  return escaped;
}

std::string in_cell(std::string_view text) { return with_escapes(text, {{'|', "\\|"}}); }

// The mark in front keeps a line that begins with a point or an apostrophe from being a request.
std::string roff_line(std::string_view text) {
  return cat("\\&", with_escapes(text, {{'\\', "\\e"}, {'-', "\\-"}, {'\'', "\\(aq"}, {'`', "\\(ga"}}), '\n');
}

}  // namespace

std::string markdown_reference(const std::vector<Subcommand>& commands) {
  std::string page =
      cat("# Reference\n\n`muster help --markdown` generates this page, and `muster help --man` the man page.\n\n",
          about_variables, '\n');
  for (const Section& section : sections_of(commands)) {
    page += cat("\n## ", section.title, "\n\n", section.text, '\n');
    if (!section.usage.empty()) page += cat("\n```text\n", section.usage, "\n```\n");
    if (!section.options.empty()) page += "\n| Option | Meaning |\n|---|---|\n";
    for (const Option& option : section.options)
      page += cat("| `", in_cell(spelling_of(option)), "` | ", in_cell(option.help), " |\n");
    if (!section.examples.empty()) page += cat("\n```shell\n", join(section.examples, "\n"), "\n```\n");
  }
  return page;
}

std::string man_page(const std::vector<Subcommand>& commands) {
  std::string page = cat(".TH MUSTER 1 \"\" \"muster " MUSTER_VERSION "\"\n",
                         ".SH NAME\nmuster \\- one entrypoint for distributed training on any cloud ML platform\n",
                         ".SH SYNOPSIS\nmuster COMMAND [options]\n.SH DESCRIPTION\n", roff_line(about_variables));
  for (const Section& section : sections_of(commands)) {
    page += cat(".SH ", upper(section.title), '\n', roff_line(section.text));
    if (!section.usage.empty()) page += ".PP\n.B\n" + roff_line(section.usage);
    for (const Option& option : section.options)
      page += cat(".TP\n.B\n", roff_line(spelling_of(option)), roff_line(option.help));
    for (const std::string& example : section.examples) page += ".PP\n" + roff_line("$ " + example);
  }
  return page;
}

}  // namespace muster::cli
