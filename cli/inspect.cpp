#include "base/format.hpp"
#include "base/secret_forms.hpp"
#include "base/secrets.hpp"
#include "base/words.hpp"
#include "cli/commands.hpp"
#include "cli/platform_options.hpp"
#include "topology/document.hpp"
#include "worker/channel_client.hpp"

namespace muster::cli {
namespace {

// A short secret may be part of a path by chance, and a program cannot use a path that has been masked.
void hide_secrets_in_paths(Topology& topology, const Redactor& redact, bool keeps_local_paths) {
  std::vector<std::string*> paths = {&topology.dirs.model, &topology.dirs.checkpoint, &topology.dirs.logs};
  for (StringMap* values : {&topology.inputs, &topology.outputs}) {
    for (auto& [name, path] : *values) paths.push_back(&path);
  }
  for (std::string* path : paths) {
    const bool is_kept = keeps_local_paths && path->starts_with('/');
    if (!is_kept) *path = redact(*path);
  }
}

void hide_secrets(Topology& topology, const Redactor& redact) {
  for (auto& [name, value] : topology.parameters) {
    value = names_a_secret(name) ? std::string(Redactor::mask) : redact(value);
  }
  topology.args = redact.each(topology.args);
  for (std::string& note : topology.notes) note = redact(note);
  topology.job_id = redact(topology.job_id);
}

std::string as_table(const Topology& topology) {
  std::vector<Strings> rows;
  const auto add = [&](const std::string& name, const std::string& value) {
    if (!value.empty()) rows.push_back({name, value});
  };
  const auto& [trainers, ps, evaluators] = topology.counts;
  add("platform", topology.platform);
  add("job", topology.job_id);
  add("trial", topology.trial);
  add("replica", topology.replica.name() + (topology.replica.is_leader() ? " (the leader)" : ""));
  add("replicas", cat(count_of(trainers, "trainer"), ", ", count_of(ps, "parameter server"), ", ",
                      count_of(evaluators, "evaluator")));
  if (const auto& node = topology.node) {
    add("node",
        cat(node->index, " of ", node->count, "; replica ", node->local_index, " of ", node->local_count, " on it"));
  }
  add("leader", topology.leader ? topology.leader->text() : "");
  add("model folder", topology.dirs.model);
  add("checkpoint folder", topology.dirs.checkpoint);
  add("log folder", topology.dirs.logs);
  for (const auto& [name, path] : topology.inputs) add("input " + name, path);
  for (const auto& [name, path] : topology.outputs) add("output " + name, path);
  for (const auto& [name, value] : topology.parameters) add("parameter " + name, quote_words({value}));
  add("arguments", quote_words(topology.args));
  for (const std::string& note : topology.notes) add("note", note);
  return table(rows);
}

// A worker's variables are those that Muster gave it, and would be taken for another platform's. So its replica is
// asked, unless the command line says what to read.
Topology topology_here(const Invocation& invocation, const Arguments& arguments, const Strings& args) {
  constexpr Duration timeout = 30s;
  const std::string& channel_path = value_of(invocation.env, channel::path_variable);
  const Arguments typed(invocation.options, invocation.words, {});
  const auto is_typed = [&](const Option& option) { return typed.has(option.name); };
  if (channel_path.empty() || !args.empty() || std::ranges::any_of(platform_options(), is_typed))
    return describe_replica(arguments, invocation.env, args);
  const StringMap document = channel::unflatten(ChannelClient(channel_path).ask({}, timeout));
  return read_topology(value_of(document, "platform"), document);
}

int inspect(const Invocation& invocation) {
  // AI Platform appends --job-dir to any command. The plugin wants to see it, so it counts among the arguments.
  const Arguments arguments = invocation.parse();
  Strings args = arguments.rest();
  if (arguments.has("job-dir")) args.insert(args.begin(), {"--job-dir", arguments.text("job-dir")});
  Topology topology = topology_here(invocation, arguments, args);
  Redactor redact(invocation.env, topology.parameters);
  redact.learn_arguments(topology.args);
  hide_secrets(topology, redact);
  hide_secrets_in_paths(topology, redact, arguments.flag("exact-paths"));
  print(arguments.flag("json") ? to_json(topology).dump(2) + '\n' : as_table(topology));
  return 0;
}

}  // namespace

Subcommand inspect_command() {
  return {"inspect",
          "Show the topology and the decoded arguments, starting nothing",
          "[--json] [options] [-- ARG...]",
          {"muster inspect --json -- --epochs 3", "muster emulate --platform vertex --nodes 2 -- muster inspect"},
          Options{{"json", "", "print JSON, for programs"},
                  {"exact-paths", "", "mask no secret in a path on this machine, for a program that uses it"},
                  {"job-dir", "DIR", "as if it came after --"}} +
              platform_options(),
          inspect};
}

}  // namespace muster::cli
