// What a command's words say about the program that it runs.
#pragma once

#include "launch/launcher.hpp"
#include "process/signal_route.hpp"

namespace muster::frameworks {

bool is_shell(const std::string& program);

/// The position of the program behind any wrappers: 5 in `A=1 timeout 1h uv run torchrun train.py`.
std::size_t skip_wrappers(const Strings& command);

/// Whether one of the wrappers before `program_at` runs the program as another user.
bool changes_user(const Strings& command, std::size_t program_at);

/// The name of the program at `at` if it runs recipes, as make does; else "".
std::string task_runner_at(const Strings& command, std::size_t at);

/// What a Python interpreter has been told to run.
struct PythonTarget {
  std::string name;  // A module's, or a script's path.
  bool is_module = false;
  std::size_t arguments_at = 0;
};
/// Nothing unless the word at `at` is an interpreter with a module or a script.
std::optional<PythonTarget> python_target(const Strings& command, std::size_t at);

/// The launcher whose name, or whose interpreter, is the word at `at`.
std::optional<Launcher> launcher_at(const Strings& command, std::size_t at);

/// The launcher that a process with these arguments is.
std::optional<Launcher> recognise_launcher(const Strings& argv);

/// The program behind a command's wrappers, launcher and interpreter, and then its arguments: `train.py --lr 1` in
/// `env A=1 torchrun --nnodes 2 train.py --lr 1`. Python's inline code counts as an argument.
Strings find_program(const Strings& command);

ProcessKind classify_process(const std::string& name, const Strings& argv);

}  // namespace muster::frameworks
