#include "platform/platforms.hpp"

#include "base/library.hpp"
#include "base/option_values.hpp"
#include "muster/kit/document.hpp"
#include "platform/packed_args.hpp"
#include "topology/document.hpp"

namespace muster {
namespace {

StringMap make_request(const PlatformOptions& options, const Strings& args) {
  StringMap request = {{"options/nodes", options.nodes},
                       {"options/node-rank", options.node_rank},
                       {"options/leader", options.leader ? options.leader->text() : ""},
                       {"machine/cpus", cat(options.cpus)},
                       {"machine/gpus", cat(options.gpus)},
                       {"options/independent", options.is_independent ? "true" : ""},
                       {"options/raw-args", options.raw_args ? "true" : ""}};
  std::erase_if(request, [](const auto& entry) { return entry.second.empty(); });
  kit::put_list(request, "args", args);
  return request;
}

}  // namespace

void PlatformOptions::require_place() const {
  if (nodes.empty() || nodes == "1" || (!node_rank.empty() && leader)) return;
  throw OptionError({.option = "nodes",
                     .message = cat("--nodes ", nodes, " needs --node-rank and --leader HOST:PORT"),
                     .cure = "to run all the nodes on this machine, use `muster emulate`",
                     .related = {"node-rank", "leader"}});
}

Platforms::Platforms(const Strings& folders) {
  for (const std::string& folder : folders) {
    std::error_code ignored;
    if (!fs::is_directory(folder, ignored)) throw usage_error("--plugin-dir ", excerpt(folder), " is not a folder");
    load_folder(folder);
  }
  load_folder(library_folder() / "plugins");
}

void Platforms::load_folder(const fs::path& folder) {
  std::set<fs::path> libraries;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".so") libraries.insert(entry.path());
  }
  if (error) broken_.push_back({folder, error.message()});
  for (const fs::path& library : libraries) {
    try {
      Plugin plugin(library);
      if (std::ranges::count(plugins_, plugin.name(), &Plugin::name) == 0) plugins_.push_back(std::move(plugin));
    } catch (const std::exception& reason) {
      broken_.push_back({library, reason.what()});
    }
  }
}

std::string Platforms::broken_text() const {
  std::string text;
  for (const auto& [path, reason] : broken_) text += cat("\n  ", path.string(), " did not load: ", reason);
  return text;
}

const Plugin& Platforms::named(const std::string& name) const {
  Strings names;
  for (const Plugin& plugin : plugins_) {
    if (plugin.name() == name) return plugin;
    names.push_back(plugin.name());
  }
  throw Error(broken_.empty() ? exit_status::usage : exit_status::bad_input,
              cat("--platform is ", excerpt(name), "; expected one of ", join(names, ", "), broken_text()));
}

const Plugin& Platforms::detect(const Environment& env, const StringMap& request, Strings& failures) const {
  std::multimap<int, const Plugin*, std::greater<>> by_score;
  std::string troubles = broken_text();
  for (const Plugin& plugin : plugins_) {
    try {
      by_score.emplace(plugin.score(env, request), &plugin);
    } catch (const std::exception& error) {
      failures.emplace_back(error.what());
      troubles += cat("\n  ", error.what());
    }
  }
  if (by_score.empty() || by_score.begin()->first <= MUSTER_SCORE_DECLINE) {
    throw input_error("no plugin recognises this environment; `muster plugins` lists them", troubles);
  }
  const auto [score, best] = *by_score.begin();
  if (by_score.count(score) > 1) {
    throw input_error("the environment looks like both ", best->name(), " and ",
                      std::next(by_score.begin())->second->name(), "; choose one with --platform");
  }
  if (score == MUSTER_SCORE_FALLBACK && !troubles.empty()) {
    throw input_error("a plugin is broken and may be this platform's; repair it, or pass --platform ", best->name(),
                      troubles);
  }
  return *best;
}

Topology Platforms::describe(const Environment& env, const PlatformOptions& options, const Strings& args) const {
  const StringMap request = make_request(options, args);
  Strings failures;
  const Plugin& plugin = options.platform.empty() ? detect(env, request, failures) : named(options.platform);
  const int score = plugin.score(env, request);
  if (score < MUSTER_SCORE_COMPLETES) options.require_place();
  if (score <= MUSTER_SCORE_DECLINE && !options.platform.empty()) {
    throw input_error("--platform is ", plugin.name(),
                      ", but that platform's variables are not set here; to rehearse a job, ",
                      "use `muster emulate --platform ", plugin.name(), " -- COMMAND`");
  }
  StringMap answer = plugin.describe(env, request);
  if (options.leader) answer["leader"] = options.leader->text();

  Topology topology;
  try {
    topology = read_topology(plugin.name(), answer);
  } catch (const Error& error) {
    throw input_error("the ", plugin.name(), " plugin described an impossible job: ", error.what());
  }
  if (topology.leader && options.port != 0) topology.leader->port = options.port;
  if (!topology.args_decoded || options.raw_args) topology.args = args;
  if (!options.raw_args) topology.args = unpack_args(topology.args);
  for (const auto& [path, reason] : broken_) topology.notes.push_back(cat(path.string(), " did not load: ", reason));
  topology.notes.insert(topology.notes.end(), failures.begin(), failures.end());
  return topology;
}

Environment Platforms::without_platform_variables(Environment env) const {
  // A plugin stops reading at its first match, so removing that may uncover more.
  for (std::size_t before = 0; before != env.size();) {
    before = env.size();
    for (const Plugin& plugin : plugins_) {
      for (const std::string& name : plugin.variables_read(env)) env.erase(name);
    }
  }
  return env;
}

}  // namespace muster
