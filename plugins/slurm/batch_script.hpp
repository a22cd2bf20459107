// A script for sbatch. The host gives it as {"shell_script": TEXT, "file_name": NAME}.
#pragma once

#include "muster/plugin.hpp"
#include "options.hpp"
#include "script.hpp"

namespace muster::slurm {

bool recognises(const kit::Field& file);
kit::JobFile read_job(const kit::Field& file, const kit::Rehearsal& rehearsal);

/// Names the places of a script, by which the host finds their lines again.
class Places {
 public:
  Places(const kit::Field& file, kit::JobFile& job) : file_(file), job_(job) {}

  /// A name that another line has already is told apart by its own line.
  kit::Field at(std::string name, int line) {
    if (job_.lines.try_emplace(name, line).first->second != line) name += cat(" on line ", line);
    job_.lines[name] = line;
    return file_.at_place(name);
  }
  kit::Field of(const Option& option) { return at(option.written, option.line); }

 private:
  const kit::Field& file_;
  kit::JobFile& job_;
};

/// The options that sbatch would take from them, and all that it would refuse or pass over.
Options read_directives(const std::vector<Directive>& directives, Places& places);

/// What makes `job` run the script once on this machine, with an emulated step for each `srun`.
void add_rehearsal(const std::string& script, const Options& options, const kit::Rehearsal& rehearsal,
                   kit::JobFile& job);

}  // namespace muster::slurm
