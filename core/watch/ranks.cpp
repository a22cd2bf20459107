#include "watch/ranks.hpp"

#include <map>
#include <set>

#include "topology/channel.hpp"
#include "watch/python_process.hpp"

namespace muster {
namespace {

// The hook names its socket "counts-PID-RANK".
std::map<pid_t, std::pair<int, fs::path>> counts_sockets(const fs::path& workers_folder) {
  std::map<pid_t, std::pair<int, fs::path>> sockets;
  for (const fs::path& path : entries_like(workers_folder, "counts-*-*")) {
    const Strings parts = split(path.filename().native(), "-");
    if (parts.size() != 3) continue;
    sockets[static_cast<pid_t>(parse_integer(parts[1]).value_or(0))] = {
        static_cast<int>(parse_integer(parts[2]).value_or(-1)), path};
  }
  return sockets;
}

// A launcher that runs for the whole job has had MUSTER_RANK taken away, and one that runs a side job has not.
int rank_from_launcher(pid_t pid) {
  const Environment env = process_environment(pid);
  if (env.contains("MUSTER_RANK")) return -1;
  const char* variable = env.contains("LOCAL_RANK") ? "RANK" : "PMI_RANK";
  if (env.contains("OMPI_COMM_WORLD_LOCAL_RANK")) variable = "OMPI_COMM_WORLD_RANK";
  return static_cast<int>(parse_integer(value_of(env, variable)).value_or(-1));
}

// Each process belongs to the nearest one at or above it that has a rank. `rank_of` gives -1 for the others.
std::vector<RankProcesses> split_by_rank(const std::vector<ProcessInfo>& tree, const auto& rank_of) {
  std::vector<RankProcesses> ranks;
  std::map<pid_t, std::size_t> owner;
  for (const ProcessInfo& process : tree) {
    const bool has_owner = owner.contains(process.parent);
    const int rank = rank_of(process.pid, has_owner);
    if (rank >= 0 && std::ranges::count(ranks, rank, &RankProcesses::rank) == 0) {
      owner[process.pid] = ranks.size();
      ranks.push_back({.rank = rank, .is_launched = true});
    } else if (has_owner) {
      owner[process.pid] = owner.at(process.parent);
    } else {
      continue;
    }
    ranks[owner.at(process.pid)].tree.push_back(process);
  }
  return ranks;
}

// A fork still has its parent's frames below its own, and those are not where it is.
std::optional<Stack> own_stack(pid_t pid) {
  std::optional<PythonProcess> python = PythonProcess::open(pid);
  std::optional<Stack> stack = python ? python->stack() : std::nullopt;
  if (!stack) return std::nullopt;
  const auto start = std::ranges::find_if(*stack, [](const Frame& frame) {
    return frame.function == "_bootstrap" && frame.file.ends_with("multiprocessing/process.py");
  });
  if (start != stack->end()) stack->erase(start + 1, stack->end());
  return stack;
}

// Whether the stack ends in Python's own library, in or below one of these files.
bool waits_in(const Stack& stack, std::initializer_list<std::string_view> files) {
  const auto outside = std::ranges::find_if_not(stack, &Frame::is_in_standard_library);
  return std::any_of(stack.begin(), outside, [&](const Frame& frame) {
    return std::ranges::any_of(files, [&](std::string_view file) { return contains(frame.file, file); });
  });
}

std::vector<ProcessInfo> descendants(const RankProcesses& rank, pid_t of) {
  std::set<pid_t> family = {of};
  std::vector<ProcessInfo> below;
  for (const ProcessInfo& process : rank.tree) {
    if (!family.contains(process.parent)) continue;
    family.insert(process.pid);
    below.push_back(process);
  }
  return below;
}

// A thread that only waits for a lock or an event itself, as a heartbeat's does, is not what holds the program up.
Focus find_busy_thread(const Focus& program) {
  std::optional<PythonProcess> python = PythonProcess::open(program.process.pid);
  if (!python) return program;
  for (const Stack& stack : python->other_stacks()) {
    const bool is_idle = stack.empty() || stack.front().file.ends_with("/threading.py");
    if (!is_idle && location_in(stack).is_known()) return {program.process, stack, "a thread", true};
  }
  return program;
}

// A shell waits for its children, of which a `tee` is not the program.
ProcessInfo innermost_program(const RankProcesses& rank) {
  ProcessInfo program = rank.tree.front();
  for (const ProcessInfo& process : rank.tree) {
    const bool waits_for_child = contains(kernel_wait(program.pid), "do_wait");
    if (process.parent == program.pid && process.name != "tee" && waits_for_child) program = process;
  }
  return program;
}

}  // namespace

std::vector<RankProcesses> find_ranks(const WatchedCopy& copy, const fs::path& workers_folder) {
  std::vector<ProcessInfo> tree = process_tree(copy.pid);
  std::erase_if(tree, [](const ProcessInfo& process) { return process.has_ended(); });
  if (tree.empty()) return {};
  const auto sockets = counts_sockets(workers_folder);
  std::vector<RankProcesses> ranks = split_by_rank(
      tree, [&](pid_t pid, bool has_owner) { return has_owner || pid == copy.pid ? -1 : rank_from_launcher(pid); });
  // A program may start its own ranks, as mp.spawn and Lightning do, and those have them in no variable. What a
  // worker starts after it has joined the world itself, or through a launcher, is a side job.
  std::vector<RankProcesses> joined = split_by_rank(tree, [&](pid_t pid, bool has_owner) {
    if (!sockets.contains(pid)) return -1;
    const bool is_side_job = (has_owner && copy.rank >= 0) || process_environment(pid).contains(launcher_variable);
    return is_side_job ? -1 : sockets.at(pid).first;
  });
  if (joined.size() > 1 || (ranks.empty() && copy.rank < 0)) ranks = std::move(joined);
  if (ranks.empty()) ranks.push_back({.rank = copy.rank, .is_launched = copy.rank < 0, .tree = tree});

  for (RankProcesses& rank : ranks) {
    const auto counted =
        std::ranges::find_if(rank.tree, [&](const ProcessInfo& process) { return sockets.contains(process.pid); });
    if (counted == rank.tree.end()) continue;
    rank.counted_pid = counted->pid;
    rank.counts_socket = sockets.at(counted->pid).second;
  }
  return ranks;
}

Focus find_program(const RankProcesses& rank) {
  std::optional<Focus> wrapper;
  for (const ProcessInfo& process : rank.tree) {
    if (rank.counted_pid != 0 && process.pid != rank.counted_pid) continue;
    const Focus focus{process, own_stack(process.pid)};
    if (!focus.stack && process.pid != rank.counted_pid) continue;
    if (!focus.stack || !waits_in(*focus.stack, {"/subprocess.py"})) return focus;
    if (!wrapper) wrapper = focus;
  }
  return wrapper.value_or(Focus{innermost_program(rank)});
}

Focus find_busy_helper(const RankProcesses& rank, const Focus& program) {
  constexpr std::size_t most_read = 64;
  if (!program.stack) return program;
  if (!waits_in(*program.stack, {"/multiprocessing/", "/concurrent/", "/queue.py", "/subprocess.py"}))
    return waits_in(*program.stack, {"/threading.py"}) ? find_busy_thread(program) : program;
  const auto is_loading = [](const Frame& frame) { return frame.file.ends_with("/data/_utils/fetch.py"); };
  std::vector<ProcessInfo> helpers = descendants(rank, program.process.pid);
  helpers.resize(std::min(helpers.size(), most_read));
  const bool waits_for_loader = std::ranges::any_of(
      *program.stack, [](const Frame& frame) { return frame.file.ends_with("/data/dataloader.py"); });
  for (const ProcessInfo& process : helpers) {
    const Stack stack = own_stack(process.pid).value_or(Stack{});
    if (std::ranges::any_of(stack, is_loading)) return {process, stack, "a data loader's process"};
    if (!waits_for_loader && location_in(stack).is_known()) return {process, stack, "a child process"};
  }
  return waits_for_loader || waits_in(*program.stack, {"/subprocess.py"}) ? program : find_busy_thread(program);
}

}  // namespace muster
