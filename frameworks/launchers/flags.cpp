#include "frameworks/launchers/flags.hpp"

#include <ranges>

namespace muster::frameworks {
namespace {

bool is_flag(const std::string& word) { return word.size() > 1 && word.starts_with('-') && !parse_integer(word); }

std::string flag_name(const std::string& word, const FlagSyntax& syntax) {
  std::string name = word.substr(0, word.find('='));
  name.erase(0, name.find_first_not_of('-'));
  std::ranges::replace(name, '-', '_');
  if (syntax.aliases.contains(name)) return syntax.aliases.at(name);

  Strings candidates;
  for (const std::string& known : syntax.shortened) {
    if (known.starts_with(name)) candidates.push_back(known);
  }
  return candidates.size() == 1 && word.starts_with("--") ? candidates.front() : name;
}

// A variable that is not set leaves its flag without a value, as in `--nnodes $NODES train.py`. The next flag or the
// script must not be taken for the value then. This also covers a switch that is newer than our list.
bool is_value_at(const Strings& arguments, std::size_t at) {
  return at + 1 < arguments.size() && !is_flag(arguments[at]) && !arguments[at].ends_with(".py");
}

Strings flag_words(const std::string& name, const std::string& value) {
  if (value.empty()) return {"--" + name};
  return {"--" + name, value};
}

}  // namespace

LauncherFlags::LauncherFlags(const Strings& arguments, const FlagSyntax& syntax) {
  std::size_t at = 0;
  while (at < arguments.size() && is_flag(arguments[at]) && arguments[at] != "--") {
    const std::string& word = arguments[at];
    ++at;
    Flag flag{.name = flag_name(word, syntax), .words = {word}};
    const bool is_switch = std::ranges::count(syntax.switches, flag.name) > 0;
    if (contains(word, "=")) {
      flag.value = word.substr(word.find('=') + 1);
    } else if (!is_switch && is_value_at(arguments, at)) {
      flag.value = arguments[at];
      flag.words.push_back(flag.value);
      ++at;
    }
    flags_.push_back(flag);
  }
  program_.assign(arguments.begin() + static_cast<std::ptrdiff_t>(at), arguments.end());
}

std::optional<std::string> LauncherFlags::value(std::string_view name) const {
  for (const Flag& flag : flags_ | std::views::reverse) {
    if (flag.name == name) return flag.value;
  }
  return std::nullopt;
}

void LauncherFlags::set(const std::string& name, const std::string& value) {
  if (has(name)) {
    replace(name, value);
    return;
  }
  flags_.push_back({name, value, flag_words(name, value)});
  changes_.push_back(join(flags_.back().words, " ") + " was added");
}

void LauncherFlags::replace(const std::string& name, const std::string& value) {
  for (Flag& flag : flags_) {
    if (flag.name != name || flag.value == value) continue;
    changes_.push_back(cat(join(flag.words, " "), " became ", value));
    flag = {name, value, flag_words(name, value)};
  }
}

void LauncherFlags::remove(const std::string& name) {
  for (const Flag& flag : flags_) {
    if (flag.name == name) changes_.push_back(join(flag.words, " ") + " was removed");
  }
  std::erase_if(flags_, [&](const Flag& flag) { return flag.name == name; });
}

void LauncherFlags::run_program_by(const Strings& words) {
  program_.insert(program_.begin(), words.begin(), words.end());
  changes_.push_back("the script is started by " + join(words, " "));
}

Correction LauncherFlags::correction(Environment env) const {
  Correction result{.env = std::move(env), .changes = changes_};
  for (const Flag& flag : flags_) std::ranges::copy(flag.words, std::back_inserter(result.arguments));
  std::ranges::copy(program_, std::back_inserter(result.arguments));
  return result;
}

int number_or(std::string_view text, int unusable) {
  const auto number = parse_integer(text);
  return number && *number >= 0 && *number <= max_replicas ? static_cast<int>(*number) : unusable;
}

}  // namespace muster::frameworks
