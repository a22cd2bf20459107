// The two sides of `read_job`: how a job file is to be rehearsed, and what it asks for.
#pragma once

#include "muster/kit/document.hpp"
#include "muster/kit/field.hpp"
#include "muster/kit/host.hpp"

namespace muster::kit {

struct Rehearsal {
  std::string folder;   // the job file's
  std::string storage;  // the folder that stands in for cloud storage
  Strings entrypoint;   // stands in for the image's; may be empty
  bool isolated = false;
  std::string trial;     // "" outside a trial
  StringMap parameters;  // the trial's values
  std::string step;      // the one that the trial belongs to
  std::string current_folder;
  std::map<std::string, Json> files;  // those of JobFile::references that have been read so far, by path
  std::string job_id;                 // a random number
  Strings emulator;                   // `muster emulate` with the user's options, for a stand-in to run
};

/// Consecutive replicas that run the same thing, in the order of JobShape::replicas().
struct Group {
  int replicas = 1;
  Strings command;    // empty if only the image knows it
  std::string place;  // where the file gives the command
  StringMap env;
  int gpus = 0;                    // on each of its nodes; 0 if not known
  bool expands_variables = false;  // $(NAME) in the command stands for a variable of the replica
  bool knows_node_rank = false;    // so that Muster's --nodes needs no other option
};

struct Parameter {
  std::string name;
  std::string kind = "choice";  // or uniform, log_uniform, reverse_log_uniform, normal, log_normal
  Strings values;               // of a choice
  double first = 0;             // the lowest value, or the mean
  double second = 0;            // the highest value, or the deviation
  double step = 0;              // values are multiples of it, unless it is 0
};

struct Tuning {
  std::string metric;
  bool maximize = true;
  std::string algorithm;  // grid, random, or the name of one that is not imitated
  int max_trials = 1;
  int seed = 0;
  std::vector<Parameter> parameters;
};

struct JobFile {
  int nodes = 1;
  int replicas_per_node = 1;
  int ps = 0;
  int evaluators = 0;
  std::string distribution;
  std::string distribution_place;  // where the file sets the replicas per node, if it can
  StringMap settings;              // handed back to `emulate`
  std::vector<Group> groups;
  std::string working_folder;  // "" for the current one
  Strings folders;             // to create
  Strings notes;
  std::optional<Tuning> tuning;

  std::string unchecked;  // what it is, such as "a Spark job", if it can be neither checked nor rehearsed
  StringMap outputs;      // their paths, by name
  StringMap local_paths;  // those that should exist, by place
  StringMap references;   // the paths of further YAML files, by place; the host asks again once it has read them

  // A pipeline has steps in place of groups, and each comes after those that it needs.
  std::vector<JobFile> steps;
  std::string name;   // of a step
  std::string place;  // where the file gives it
  StringMap needs;    // the paths of its inputs, by the name of a step that writes one

  int grace_seconds = 0;  // if the file sets the time from SIGTERM to SIGKILL

  // A script runs once, as its only group, and starts its steps itself. They are given only to be checked.
  StringMap stand_ins;                            // the texts of programs that come first on its PATH, by name
  std::map<std::string, int, std::less<>> lines;  // by place
};

inline Rehearsal read_rehearsal(const Host& host) {
  Rehearsal rehearsal;
  rehearsal.folder = host.request("folder");
  rehearsal.storage = host.request("storage");
  rehearsal.entrypoint = host.request_list("entrypoint");
  rehearsal.isolated = host.request("isolated") == "true";
  rehearsal.trial = host.request("trial");
  rehearsal.parameters = host.request_map("parameters");
  rehearsal.step = host.request("step");
  rehearsal.current_folder = host.request("current_folder");
  rehearsal.job_id = host.request("job_id");
  rehearsal.emulator = host.request_list("emulator");
  for (const auto& [path, json] : host.request_map("files")) rehearsal.files[path] = host.parse(path, json);
  return rehearsal;
}

inline void put_tuning(StringMap& document, const Tuning& tuning) {
  put_map(document, "tuning",
          {{"metric", tuning.metric},
           {"goal", tuning.maximize ? "maximize" : "minimize"},
           {"algorithm", tuning.algorithm},
           {"max_trials", cat(tuning.max_trials)},
           {"seed", cat(tuning.seed)}});
  for (std::size_t index = 0; index < tuning.parameters.size(); ++index) {
    const Parameter& parameter = tuning.parameters[index];
    const std::string key = cat("tuning/parameters/", index);
    put_map(document, key,
            {{"name", parameter.name},
             {"kind", parameter.kind},
             {"first", Json(parameter.first).text()},
             {"second", Json(parameter.second).text()},
             {"step", Json(parameter.step).text()}});
    put_list(document, key + "/values", parameter.values);
  }
}

inline StringMap to_document(const JobFile& job) {
  StringMap document = {{"nodes", cat(job.nodes)},
                        {"replicas_per_node", cat(job.replicas_per_node)},
                        {"ps", cat(job.ps)},
                        {"evaluators", cat(job.evaluators)},
                        {"distribution", job.distribution},
                        {"distribution_place", job.distribution_place},
                        {"working_folder", job.working_folder},
                        {"unchecked", job.unchecked},
                        {"grace_seconds", cat(job.grace_seconds)},
                        {"name", job.name},
                        {"place", job.place}};
  put_map(document, "outputs", job.outputs);
  put_map(document, "local_paths", job.local_paths);
  put_map(document, "references", job.references);
  put_map(document, "stand_ins", job.stand_ins);
  for (const auto& [place, line] : job.lines) document["lines/" + place] = cat(line);
  put_map(document, "needs", job.needs);
  put_map(document, "settings", job.settings);
  put_list(document, "folders", job.folders);
  put_list(document, "notes", job.notes);
  for (std::size_t index = 0; index < job.groups.size(); ++index) {
    const Group& group = job.groups[index];
    const std::string key = cat("groups/", index);
    put_map(document, key,
            {{"replicas", cat(group.replicas)},
             {"place", group.place},
             {"gpus", cat(group.gpus)},
             {"expands_variables", flag(group.expands_variables)},
             {"knows_node_rank", flag(group.knows_node_rank)}});
    put_list(document, key + "/command", group.command);
    put_map(document, key + "/env", group.env);
  }
  if (job.tuning) put_tuning(document, *job.tuning);
  for (std::size_t index = 0; index < job.steps.size(); ++index)
    put_map(document, cat("steps/", index), to_document(job.steps[index]));
  return document;
}

inline StringMap to_document(const std::vector<Problem>& problems) {
  StringMap document;
  for (std::size_t index = 0; index < problems.size(); ++index) {
    const Problem& problem = problems[index];
    put_map(document, cat("problems/", index),
            {{"severity", problem.is_error ? "error" : "warning"},
             {"place", problem.place},
             {"message", problem.message},
             {"cure", problem.cure},
             {"can_be_rehearsed", problem.can_be_rehearsed ? "true" : "false"}});
  }
  return document;
}

}  // namespace muster::kit
