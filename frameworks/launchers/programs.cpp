#include "frameworks/launchers/programs.hpp"

#include <ranges>
#include <set>

#include "diagnose/python_install.hpp"
#include "frameworks/launchers/known.hpp"

namespace muster::frameworks {
namespace {

std::string program_name(const std::string& word) { return fs::path(word).filename(); }

// Programs that run the rest of their words as a command, each with the subcommand that does so. A launcher behind
// any other is left to the start-up hook.
const StringMap wrappers = {
    {"chrt", ""},    {"conda", "run"}, {"dumb-init", ""},     {"env", ""},     {"exec", ""},      {"hatch", "run"},
    {"ionice", ""},  {"mamba", "run"}, {"micromamba", "run"}, {"nice", ""},    {"nohup", ""},     {"nsys", "profile"},
    {"numactl", ""}, {"pdm", "run"},   {"pipenv", "run"},     {"pixi", "run"}, {"poetry", "run"}, {"setsid", ""},
    {"stdbuf", ""},  {"taskset", ""},  {"time", ""},          {"timeout", ""}, {"tini", ""},      {"uv", "run"},
    {"gosu", ""},    {"runuser", ""},  {"setpriv", ""},       {"su-exec", ""}};

// Their values may well be a launcher's name, as in `conda run -n deepspeed python train.py`.
const std::set<std::string_view> options_with_names = {
    "-n",        "--name", "--prefix", "-e",       "--environment", "--extra",     "--group",
    "--package", "--with", "-w",       "--python", "--project",     "--directory", "-C"};

bool is_assignment(const std::string& word) {
  const std::size_t equals = word.find('=');
  return equals != std::string::npos && equals > 0 && word.find_first_of("-/") > equals;
}

bool is_known_program(const Strings& command, std::size_t at) {
  const std::string& word = command[at];
  const bool is_script = word.ends_with(".sh") || word.ends_with(".py");
  return is_script || is_python(word) || is_shell(word) || wrappers.contains(program_name(word)) ||
         launcher_at(command, at).has_value();
}

// Wrappers have too many options to list. So a word after an option counts as that option's value, unless it is a
// program that we know. A word such as `1h`, `0-7` or `$LIMIT` is the wrapper's own too.
std::size_t skip_own_words(const Strings& command, std::size_t wrapper_at) {
  const std::string& subcommand = wrappers.at(program_name(command[wrapper_at]));
  bool needs_subcommand = !subcommand.empty();
  for (std::size_t at = wrapper_at + 1; at < command.size(); ++at) {
    const std::string& word = command[at];
    const std::string& before = command[at - 1];
    if (needs_subcommand && word == subcommand) {
      needs_subcommand = false;
      continue;
    }
    const bool is_user = program_name(before) == "gosu" || program_name(before) == "su-exec";
    if (word.starts_with('-') || options_with_names.contains(before) || is_user) continue;
    if (!needs_subcommand && is_known_program(command, at)) return at;
    const bool may_be_value = before.starts_with('-') && before != "--" && !contains(before, "=");
    const bool is_quantity = word.find_first_of("0123456789$") == 0;
    if (!may_be_value && !is_quantity) return needs_subcommand ? wrapper_at : at;
  }
  return wrapper_at;
}

LauncherClaim read_mpirun(const Strings& arguments, const Environment& /*env*/, const fs::path& /*folder*/) {
  // Its options differ between the MPIs, so the program is taken to be the last word that is none.
  const auto last_first = std::views::reverse(arguments);
  const auto program = std::ranges::find_if(
      last_first, [](const std::string& word) { return !word.starts_with('-') && !parse_number(word); });
  if (program == last_first.end()) return {};
  return {.program = {*program}};
}

std::optional<Launcher> with_arguments_at(std::optional<Launcher> launcher, std::size_t at) {
  if (launcher) launcher->arguments_at = at;
  return launcher;
}

// The start-up hook has the names of the Python programs and modules among these.
std::optional<Launcher> launcher_named(const std::string& name, const Strings& command, std::size_t next) {
  if (name == "torchrun" || name == "torch.distributed.run")
    return with_arguments_at(torchrun_launcher("torchrun"), next);
  if (name == "torch.distributed.launch") return with_arguments_at(torchrun_launcher(name), next);
  if (name == "accelerate-launch" || name == "accelerate.commands.launch")
    return with_arguments_at(accelerate_launcher(), next);
  if (name == "deepspeed" || name == "ds" || name == "deepspeed.launcher.runner")
    return with_arguments_at(deepspeed_launcher(), next);

  const std::string subcommand = next < command.size() ? command[next] : "";
  if ((name == "accelerate" || name == "accelerate.commands.accelerate_cli") && subcommand == "launch")
    return with_arguments_at(accelerate_launcher(), next + 1);
  if (name == "fabric" && subcommand == "run") return with_arguments_at(fabric_launcher(), next + 1);
  if ((name == "tune" || name == "torchtune._cli.tune") && subcommand == "run") {
    const Strings arguments(command.begin() + static_cast<std::ptrdiff_t>(next) + 1, command.end());
    return with_arguments_at(tune_launcher(arguments), next + 1);
  }
  const std::string stem = name.substr(0, name.find('.'));  // Debian has mpirun.openmpi, and MPICH mpiexec.hydra.
  const bool is_script = name.ends_with(".sh") || name.ends_with(".py");
  if (!is_script && (stem == "mpirun" || stem == "mpiexec" || stem == "horovodrun"))
    return Launcher{.name = name, .arguments_at = next, .read = read_mpirun};
  return std::nullopt;
}

// A launcher's module is inside its package. And `ds` is a name that anybody might give a script, so it must be
// installed.
bool is_users_own(const std::string& program, const std::optional<PythonTarget>& target) {
  if (target && target->is_module) return !contains(target->name, ".");
  const fs::path file = target ? target->name : program;
  const bool is_installed = file.parent_path().filename() == "bin" || (!target && !file.has_parent_path());
  return file.filename() == "ds" && !is_installed;
}

bool asks_for_help(const Strings& arguments) {
  static const std::set<std::string_view> questions = {"-h", "--help", "-V", "--version"};
  return !arguments.empty() && questions.contains(arguments.front());
}

}  // namespace

bool is_shell(const std::string& program) {
  static const std::set<std::string_view> shells = {"sh", "ash", "bash", "dash", "ksh", "zsh"};
  return shells.contains(program_name(program));
}

std::size_t skip_wrappers(const Strings& command) {
  std::size_t at = 0;
  while (at < command.size()) {
    std::size_t next = at;
    if (is_assignment(command[at])) {
      next = at + 1;
    } else if (wrappers.contains(program_name(command[at]))) {
      next = skip_own_words(command, at);
    }
    if (next == at) break;
    at = next;
  }
  return at;
}

bool changes_user(const Strings& command, std::size_t program_at) {
  static const std::set<std::string_view> names = {"gosu", "runuser", "setpriv", "su-exec"};
  const auto is_such = [](const std::string& word) { return names.contains(program_name(word)); };
  return std::ranges::any_of(command | std::views::take(program_at), is_such);
}

std::string task_runner_at(const Strings& command, std::size_t at) {
  static const std::set<std::string_view> names = {"doit", "dvc", "gmake", "inv",       "invoke", "just",
                                                   "make", "nox", "poe",   "snakemake", "task",   "tox"};
  const fs::path program = command.at(at);
  const bool is_in_project = program.is_relative() && program.has_parent_path();
  if (is_in_project || !names.contains(program.filename().native())) return "";
  return program.filename();
}

// Python's options are letters, which may share a dash, as in `-um MODULE`. Those that take a value end the group.
std::optional<PythonTarget> python_target(const Strings& command, std::size_t at) {
  if (at >= command.size() || !is_python(command[at])) return std::nullopt;
  for (++at; at < command.size(); ++at) {
    const std::string& word = command[at];
    if (!word.starts_with('-')) return PythonTarget{.name = word, .arguments_at = at + 1};
    const std::size_t letter = word.find_first_of("cmWX");
    if (word.starts_with("--") || letter == std::string::npos) continue;
    std::string value = word.substr(letter + 1);
    if (value.empty() && at + 1 < command.size()) {
      ++at;
      value = command[at];
    }
    if (word[letter] == 'c') return std::nullopt;
    if (word[letter] == 'm') return PythonTarget{.name = value, .is_module = true, .arguments_at = at + 1};
  }
  return std::nullopt;
}

std::optional<Launcher> launcher_at(const Strings& command, std::size_t at) {
  if (at >= command.size()) return std::nullopt;
  const auto target = python_target(command, at);
  if (is_users_own(command[at], target)) return std::nullopt;
  const std::string name = program_name(target ? target->name : command[at]);
  auto launcher = launcher_named(name, command, target ? target->arguments_at : at + 1);
  if (launcher && asks_for_help(launcher->arguments_in(command))) return std::nullopt;
  return launcher;
}

std::optional<Launcher> recognise_launcher(const Strings& argv) { return launcher_at(argv, 0); }

Strings find_program(const Strings& command) {
  const std::size_t at = std::min(skip_wrappers(command), command.size() - 1);
  const auto from = [&](std::size_t first) {
    return Strings(command.begin() + static_cast<std::ptrdiff_t>(first), command.end());
  };
  const bool is_launcher = launcher_at(command, at).has_value();
  if (is_python(command[at]) && !is_launcher) {
    const auto target = python_target(command, at);
    Strings program = from(target ? target->arguments_at : at + 1);
    program.insert(program.begin(), target ? target->name : "python");
    return program;
  }
  if (!is_launcher && !is_shell(command[at])) return from(at);
  // A launcher's flags, and the text of `sh -c`, are not read. The first script among their words is the program.
  const Strings words = split(join(from(at + 1), " "), " \t\n;\"'");
  const auto is_script = [](const std::string& word) { return word.ends_with(".py") || word.ends_with(".sh"); };
  const auto script = std::ranges::find_if(words, is_script);
  if (script != words.end()) return {script, words.end()};
  if (is_launcher) return {command[at]};
  const bool names_file = !words.empty() && !words.front().starts_with('-');
  return from(names_file ? at + 1 : at);
}

ProcessKind classify_process(const std::string& name, const Strings& argv) {
  if (argv.empty()) return ProcessKind::other;
  // A data loader's process catches SIGTERM, but only in order to die quietly.
  if (name == "pt_data_worker") return ProcessKind::helper;
  if (is_shell(argv.front())) return ProcessKind::shell;

  const auto target = python_target(argv, 0);
  const std::string program = program_name(target ? target->name : argv.front());
  const bool is_wrapper = wrappers.contains(program) || program == "make" || program == "deepspeed.launcher.launch";
  const auto launcher = recognise_launcher(argv);
  // mpirun passes signals on by itself, also to ranks that are not below it.
  if (is_wrapper || (launcher && launcher->spans_nodes())) return ProcessKind::wrapper;
  if (!is_python(argv.front())) return ProcessKind::other;
  const std::string code = target ? target->name : join(argv, " ");
  // multiprocessing has one, and joblib has a copy of it.
  if (contains(code, ".resource_tracker")) return ProcessKind::helper;
  const bool is_spawned = contains(code, "from multiprocessing.") || contains(code, ".popen_loky_posix");
  return is_spawned ? ProcessKind::offshoot : ProcessKind::interpreter;
}

}  // namespace muster::frameworks
