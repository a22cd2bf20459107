#include "cli/options.hpp"

#include <boost/program_options/errors.hpp>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <sstream>

namespace muster::cli {
namespace {

namespace po = boost::program_options;

const Option* find_option(const Options& options, std::string_view name) {
  const auto found = std::ranges::find(options, name, &Option::name);
  return found == options.end() ? nullptr : &*found;
}

// People who come from torchrun, accelerate or DeepSpeed bring their flags along.
std::string hint_for_launcher_flag(const Options& options, const std::string& name) {
  if (find_option(options, "procs-per-node") == nullptr) return "";
  const std::string count = "use --procs-per-node, or leave it out for one worker on each GPU";
  const std::string cluster =
      "Muster takes the cluster from the platform, or without one from --nodes, --node-rank and --leader HOST:PORT";
  const std::vector<std::pair<Strings, std::string>> hints = {
      {{"nproc-per-node", "nproc", "num-processes", "num-gpus", "np"}, count},
      {{"nnodes", "num-nodes", "num-machines", "machine-rank", "master-addr", "master-port", "main-process-ip",
        "main-process-port", "rdzv-backend", "rdzv-endpoint", "rdzv-id", "rdzv-conf", "local-addr", "hostfile"},
       cluster},
      {{"standalone"}, "leave it out, since Muster runs alone wherever it finds no cluster"},
      {{"m", "module", "no-python", "run-path"}, "write the whole command after --, as in `-- python -m MODULE`"},
      {{"tee", "redirects", "role", "monitor-interval", "start-method"}, "leave it out, or put the launcher after --"}};
  for (const auto& [names, hint] : hints) {
    if (std::ranges::count(names, name) > 0) return hint;
  }
  return "";
}

OptionMistake unknown_option(const Options& options, const std::string& word) {
  constexpr std::size_t stem = 3;
  const std::string spelling = word.substr(0, word.find('='));
  std::string name = spelling.substr(std::min(spelling.find_first_not_of('-'), spelling.size()));
  std::ranges::replace(name, '_', '-');
  if (const std::string hint = hint_for_launcher_flag(options, name); !hint.empty())
    return {name, excerpt(spelling) + " is a launcher's option", hint};
  const auto similar = std::ranges::find_if(options, [&](const Option& option) {
    return name.size() > 1 && (contains(option.name, name) || option.name.starts_with(name.substr(0, stem)));
  });
  OptionMistake mistake{name, "unknown option " + excerpt(spelling)};
  if (similar != options.end()) mistake.cure = cat("did you mean --", similar->name, '?');
  return mistake;
}

OptionMistake missing_value(const Option& option) {
  return {option.name, cat("--", option.name, " needs a value: ", option.value)};
}

std::string take_first(Strings& words) {
  std::string word = std::move(words.front());
  words.erase(words.begin());
  return word;
}

// Boost asks this about the words that are left before it tries its own rules. It takes the spellings that Boost
// lacks off the front, and returns them as options. Whatever it leaves there, Boost parses.
class LenientSpellings {
 public:
  LenientSpellings(const Options& options, Arguments::Words others) : options_(options), others_(others) {}

  std::vector<po::option> operator()(Strings& words) const {
    const std::string& word = words.front();
    const bool names_stdin = word == "-" && others_ == Arguments::Words::among_options;
    if (!word.starts_with('-') || names_stdin) return take_command(words);
    if (word == "--") return {};
    if (word == "-h") words.front() = "--help";

    const std::size_t name_end = std::min(word.find('='), word.size());
    std::string name = word.starts_with("--") ? word.substr(2, name_end - 2) : "";
    std::ranges::replace(name, '_', '-');
    const Option* option = find_option(options_, name);
    const bool has_equals = name_end < word.size();
    if (option == nullptr) {
      const po::option unknown(take_first(words), {});
      // What seems to be its value must not be taken for the command, which would hide the options after it.
      const bool may_have_value = !has_equals && !words.empty() && !words.front().starts_with("--");
      if (may_have_value && others_ == Arguments::Words::checked) take_first(words);
      return {unknown};
    }

    if (option->is_flag() && !has_equals) return {take_flag(name, words)};
    if (name_end + 1 == word.size()) {
      take_first(words);
      return {po::option(name, {""})};  // Boost refuses `--name=`, but a platform writes an empty value that way.
    }
    words.front().replace(2, name.size(), name);
    return {};
  }

 private:
  // What follows the command's first word belongs to the command, even if it looks like an option of ours. A last word
  // is left to Boost, which also shows us single words to learn whether an option's value is missing.
  std::vector<po::option> take_command(Strings& words) const {
    if (others_ > Arguments::Words::checked || words.size() == 1) return {};
    std::vector<po::option> positional;
    for (const std::string& word : words) positional.emplace_back("", Strings{word});
    words.clear();
    return positional;
  }

  // Only Python's spellings count as the flag's value, since `true` is also a command.
  static po::option take_flag(const std::string& name, Strings& words) {
    take_first(words);
    const bool has_value = !words.empty() && (words.front() == "True" || words.front() == "False");
    return {name, {has_value ? take_first(words) : "true"}};
  }

  const Options& options_;
  Arguments::Words others_;
};

// To the parser every option has a value, since LenientSpellings gives each flag one.
std::vector<po::option> parse_words(const Options& options, const Strings& words, Arguments::Words others) {
  namespace style = po::command_line_style;
  po::options_description description;
  for (const Option& option : options) description.add_options()(option.name.c_str(), po::value<std::string>());
  try {
    return po::command_line_parser(words)
        .options(description)
        .style(style::allow_long | style::long_allow_adjacent | style::long_allow_next)
        .extra_style_parser(LenientSpellings(options, others))
        .allow_unregistered()
        .run()
        .options;
  } catch (const po::invalid_command_line_syntax& error) {
    const Option* option = find_option(options, error.get_option_name().substr(2));
    if (option == nullptr) throw usage_error(error.what());
    // The last word lacks its value, and those before it may have mistakes of their own.
    std::vector<po::option> parsed = parse_words(options, {words.begin(), words.end() - 1}, others);
    parsed.emplace_back(option->name, Strings{});
    return parsed;
  }
}

}  // namespace

Options operator+(Options first, const Options& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Options with_variables(Options options) {
  for (Option& option : options) option.from_environment = true;
  return options;
}

std::string describe_options(const Options& options) {
  constexpr unsigned line_length = 110;
  po::options_description description(line_length);
  for (const Option& option : options) {
    if (option.is_flag()) {
      description.add_options()(option.name.c_str(), option.help.c_str());
    } else {
      description.add_options()(option.name.c_str(), po::value<std::string>()->value_name(option.value),
                                option.help.c_str());
    }
  }
  std::ostringstream text;
  text << description;
  return text.str();
}

Arguments::Arguments(const Options& options, const Strings& words, const Environment& env, Words others) {
  for (const po::option& parsed : parse_words(options, words, others)) {
    // Boost would take the next option for the value that the user forgot.
    const bool took_next_word = parsed.original_tokens.size() > 1;
    const bool lacks_value = parsed.value.empty() || (took_next_word && parsed.value.front().starts_with("--"));
    if (parsed.string_key.empty()) {
      rest_.push_back(parsed.value.front());
    } else if (parsed.unregistered) {
      if (others != Words::ignored) mistakes_.push_back(unknown_option(options, parsed.string_key));
    } else if (lacks_value) {
      mistakes_.push_back(missing_value(*find_option(options, parsed.string_key)));
    } else {
      add(parsed.string_key, parsed.value.front());
    }
  }
  if (!mistakes_.empty() && others != Words::checked) throw OptionError(mistakes_.front());
  for (const Option& option : options) {
    if (option.from_environment) add_from_environment(option.name, env);
  }
}

}  // namespace muster::cli
