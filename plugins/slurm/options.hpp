// The options of sbatch and srun, and the shape that they give a job or a step.
#pragma once

#include "muster/topology.hpp"

namespace muster::slurm {

enum class Program : std::uint8_t { sbatch, srun };

struct Option {
  std::string written;  // Such as -N or --node.
  std::string name;     // Such as nodes. It is "" if the program has no such option.
  std::string value;
  bool lacks_value = false;
  int line = 0;
};

struct Options {
  std::vector<Option> all;
  Strings rest;  // From the first word that is no option.

  /// The last of that name, or null.
  [[nodiscard]] const Option* find(std::string_view name) const;
  /// If it has a plain number, or a range that begins with one.
  [[nodiscard]] std::optional<int> count(std::string_view name) const;
  /// Whether they give one number of nodes, and not a range or none.
  [[nodiscard]] bool fixes_nodes() const { return find("nodes") != nullptr && parse_integer(find("nodes")->value); }
};

Options read_options(Program program, const Strings& words, int line);
/// The long ones, with their dashes.
Strings names_of_options(Program program);

struct Shape {
  int nodes = 1;
  int tasks = 1;
  int gpus_per_node = 0;  // 0 if it is not known.

  [[nodiscard]] int tasks_per_node() const { return (tasks + nodes - 1) / nodes; }
};

/// What a step's own options leave open comes from the job's. Without any it is the job's own shape.
Shape shape_of(const Options& job, const Options& step = {});

}  // namespace muster::slurm
