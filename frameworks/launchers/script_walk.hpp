#pragma once

#include "frameworks/launchers/shell_syntax.hpp"
#include "launch/launcher.hpp"

namespace muster::frameworks {

/// What a walk through a script asks and tells about each command. It may take reading other files.
class CommandReader {
 public:
  virtual ~CommandReader() = default;
  /// The launcher that the command is sure to run.
  virtual std::optional<Launcher> in_command(const Strings& command) = 0;
  /// Such as `python pretrain.py` before a launcher. It needs a copy of the script for each worker.
  [[nodiscard]] virtual bool joins_a_world(const Strings& command) const = 0;
  /// For a command that is not the far end of a pipe, and so may be the script's purpose.
  virtual void note_step(const Strings& command) = 0;
  /// For a command that is a launcher itself.
  virtual void note_launcher(const Launcher& launcher, const Strings& command, bool is_for_rank_0) = 0;
  virtual void change_folder(const std::string& to) = 0;
};

/// The launcher to which every way through the script leads. `arguments` are the script's own, as far as they are
/// known.
std::optional<Launcher> walk_script(std::vector<ShellCommand> commands, Strings arguments, CommandReader& reader);

}  // namespace muster::frameworks
