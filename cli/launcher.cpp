// What the Python start-up hook turns a launcher's process into. It asks the replica what the launcher is for, and then
// becomes the launcher again, with the job's cluster if it is for the whole job.
#include "cli/launcher.hpp"

#include <sys/mman.h>

#include "frameworks/launchers/known.hpp"
#include "frameworks/launchers/per_node.hpp"
#include "frameworks/launchers/programs.hpp"
#include "muster/json.hpp"
#include "process/spawn.hpp"
#include "worker/channel_client.hpp"

namespace muster::cli {
namespace {

// The leader answers, or ends the job, within --join-timeout. This is for a replica that has stopped working.
constexpr Duration beyond_join_timeout = 2min;

int copy_of(const Environment& env) {
  return static_cast<int>(parse_integer(value_of(env, "MUSTER_RANK")).value_or(-1));
}

// The replica is told, since a script or a launcher may hide this process's status. `reason` ends a sentence.
[[noreturn]] void refuse_job(const Environment& env, const std::string& reason) {
  const ChannelClient replica(env.at(channel::path_variable));
  std::ignore = replica.ask({channel::refusal, copy_of(env), reason}, beyond_join_timeout);
  throw input_error("the job's command ", reason);
}

// No answer comes if the job ends meanwhile. The replica reports why, and a line from here would only mislead.
LauncherAnswer await_answer(const ChannelClient& replica, const channel::Request& request, Duration timeout) {
  const auto deadline = Clock::now() + timeout;
  try {
    return wire::decode<LauncherAnswer>(replica.ask(request, timeout).at(0));
  } catch (const Error& error) {
    if (Clock::now() >= deadline) throw;
    std::_Exit(error.status());
  }
}

Correction settle(const Launcher& launcher, const Strings& command, const Environment& env) {
  using Order = LauncherAnswer::Order;
  Environment without_cluster = env;
  frameworks::unset_torchrun_cluster(without_cluster);
  const LauncherClaim by_itself = launcher.claim_of(command, without_cluster);
  const LauncherRequest request{launcher.claim_of(command, env), by_itself.nodes > 1};

  const ChannelClient replica(env.at(channel::path_variable));
  const StringMap job = channel::unflatten(replica.ask({}, beyond_join_timeout));
  const Duration timeout = Duration(parse_integer(value_of(job, "timeout_ms")).value_or(0)) + beyond_join_timeout;
  const int rank = copy_of(env);
  const LauncherAnswer answer = await_answer(replica, {channel::launcher, rank, wire::encode(request)}, timeout);
  if (answer.order != Order::take_cluster) {
    Correction unchanged{.arguments = command, .env = answer.order == Order::run_alone ? without_cluster : env};
    unchanged.env[launcher_variable] = answer.is_side_job ? launcher_is_set_aside : launcher_is_settled;
    return unchanged;
  }

  try {
    Correction correction = frameworks::correct_launcher(launcher, command, env, answer.cluster);
    if (!correction.changes.empty())
      std::ignore =
          replica.ask({channel::note, rank, frameworks::describe_changes(launcher, correction.changes)}, timeout);
    return correction;
  } catch (const Error& error) {
    refuse_job(env, cat("cannot run ", launcher.name, ": ", error.what()));
  }
}

Correction settle(const Strings& command, const Environment& env) {
  if (command.empty() || !env.contains(channel::path_variable))
    throw usage_error("`muster launcher` is for the Python start-up hook alone");
  if (const auto launcher = frameworks::recognise_launcher(command)) return settle(*launcher, command, env);
  Correction unchanged{.arguments = command, .env = env};
  unchanged.env[launcher_variable] = launcher_is_none;
  return unchanged;
}

// This process may have become a user who cannot write to the replica's folder. The launcher inherits the descriptors.
void keep_files_in_memory(Correction& correction) {
  for (const auto& [path, content] : correction.files) {
    const std::string in_memory = cat("/proc/self/fd/", ::memfd_create("launcher", 0));
    write_file(in_memory, content);
    std::ranges::replace(correction.arguments, path, in_memory);
  }
}

}  // namespace

void refuse_if_under_launcher(const std::string& subcommand, const Environment& env) {
  if (value_of(env, "MUSTER_ROLE") != "trainer") return;
  const auto differs = [&](const char* name, const char* own) {
    return env.contains(name) && env.at(name) != value_of(env, own);
  };
  const bool has_other_world = differs("WORLD_SIZE", "MUSTER_WORLD_SIZE") || differs("PMI_SIZE", "MUSTER_WORLD_SIZE") ||
                               differs("OMPI_COMM_WORLD_SIZE", "MUSTER_WORLD_SIZE");
  if (env.contains("MUSTER_RANK") && !has_other_world) return;
  refuse_job(env,
             cat("runs `muster ", subcommand, "` under a launcher or --per-node, where it has no rank; run `muster ",
                 subcommand, "` by itself, with --procs-per-node for the number of workers"));
}

void become_launcher(const Strings& command, const Environment& env) {
  Correction correction = settle(command, env);
  keep_files_in_memory(correction);
  replace_process({.argv = correction.arguments, .env = correction.env});
}

std::string settled_launcher_json(const Strings& command, const Environment& env) {
  const Correction correction = settle(command, env);
  Json changed = Json::object({});
  for (const auto& [name, value] : correction.env) {
    if (!env.contains(name) || env.at(name) != value) changed.set(name, value);
  }
  for (const auto& [name, value] : env) {
    if (!correction.env.contains(name)) changed.set(name, {});
  }
  return Json::object({{"arguments", Json::array(correction.arguments)}, {"changed_variables", changed}}).dump();
}

}  // namespace muster::cli
