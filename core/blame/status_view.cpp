#include "blame/status_view.hpp"

#include "base/format.hpp"
#include "blame/straggler.hpp"
#include "blame/wording.hpp"

namespace muster {
namespace {

constexpr int status_schema = 1;

std::optional<Straggler> straggler_in(const JobSnapshot& job) {
  std::vector<Pace> paces;
  for (const WorkerSnapshot& worker : job.workers) paces.push_back(worker.pace);
  return find_straggler(paces);
}

Json if_known(bool is_known, const Json& value) { return is_known ? value : Json(); }

Json worker_json(const WorkerSnapshot& worker, bool with_stacks) {
  const double seconds = std::chrono::duration<double>(worker.since_progress).count();
  Json json = Json::object({{"rank", if_known(worker.rank >= 0, worker.rank)},
                            {"node", worker.node},
                            {"host", worker.host},
                            {"pid", if_known(worker.pid > 0, worker.pid)},
                            {"state", state_name(worker.state)},
                            {"step", if_known(worker.has_step, worker.step)},
                            {"seconds_since_progress", if_known(seconds >= 0, seconds)}});
  const Json usage = usage_json(worker.usage);
  for (const Json& figure : usage.items()) json.set(figure.key(), figure);
  if (with_stacks) {
    json.set("location", location_in(worker.stack).json());
    json.set("stack", stack_json(worker.stack));
  }
  return json;
}

std::string percent_text(double share) { return share < 0 ? "-" : fixed(100 * share, 0) + '%'; }

std::string memory_text(std::int64_t bytes) { return bytes < 0 ? "-" : mebibytes(bytes); }

bool has_gpu(const WorkerSnapshot& worker) { return worker.usage.gpu_share >= 0 || worker.usage.gpu_memory_bytes >= 0; }

Strings worker_row(const WorkerSnapshot& worker, bool with_gpu) {
  const Json json = worker_json(worker, false);
  Strings row;
  for (const char* key : {"rank", "node", "host", "pid", "state", "step"})
    row.push_back(json.has(key) ? json[key].text() : "-");
  row.push_back(worker.since_progress < 0s ? "none yet" : rough_duration(worker.since_progress) + " ago");
  const Usage& usage = worker.usage;
  row.insert(row.end(), {memory_text(usage.memory_bytes), percent_text(usage.cpu_share)});
  if (with_gpu) row.insert(row.end(), {percent_text(usage.gpu_share), memory_text(usage.gpu_memory_bytes)});
  return row;
}

}  // namespace

Json usage_json(const Usage& usage) {
  const auto rounded = [](double share) { return if_known(share >= 0, std::round(share * 1000) / 1000); };
  Json json = Json::object({{"memory_bytes", if_known(usage.memory_bytes >= 0, usage.memory_bytes)},
                            {"cpu_share", rounded(usage.cpu_share)}});
  if (usage.gpu_share >= 0) json.set("gpu_share", rounded(usage.gpu_share));
  if (usage.gpu_memory_bytes >= 0) json.set("gpu_memory_bytes", usage.gpu_memory_bytes);
  return json;
}

std::string status_text(const JobSnapshot& job, bool with_stacks) {
  std::string text = cat(job.round.text(), ": ", job.phase, job.note.empty() ? "" : "; ", job.note, '\n');
  std::vector<Strings> rows = {{"rank", "node", "host", "pid", "state", "step", "progress", "memory", "cpu"}};
  const bool with_gpu = std::ranges::any_of(job.workers, has_gpu);
  if (with_gpu) rows.front().insert(rows.front().end(), {"gpu", "gpu memory"});
  for (const WorkerSnapshot& worker : job.workers) rows.push_back(worker_row(worker, with_gpu));
  if (rows.size() > 1) text += '\n' + table(rows);
  if (const auto straggler = straggler_in(job)) text += cat('\n', straggler->text, '\n');
  if (!with_stacks) return text;
  for (const StackGroup& group : fold_stacks(job.workers)) {
    text += cat('\n', group.who, ": ", group.where, '\n');
    for (const Frame& frame : group.stack) text += cat("  ", frame.full_text(), '\n');
  }
  return text;
}

Json evidence_json(const std::vector<WorkerSnapshot>& workers) {
  Json all = Json::array();
  for (const WorkerSnapshot& worker : workers) {
    Json groups = Json::array();
    for (const GroupProgress& group : worker.groups) {
      groups.push(Json::object({{"group", group.group},
                                {"entered", group.entered},
                                {"waits_in", group.waits_in},
                                {"operation", group.operation},
                                {"sizes", group.sizes},
                                {"precedent", group.has_precedent},
                                {"ms", group.waited.count()}}));
    }
    all.push(Json::object({{"rank", worker.rank},
                           {"node", worker.node},
                           {"state", state_name(worker.state)},
                           {"waiting", worker.is_waiting},
                           {"moving", worker.is_moving},
                           {"still_ms", worker.still_for.count()},
                           {"error", worker.error.line},
                           {"lost_peers", worker.error.loss != PeerLoss::none},
                           {"groups", groups},
                           {"stack", stack_json(worker.stack)}}));
  }
  return all;
}

Json status_json(const JobSnapshot& job, bool with_stacks) {
  const int slowest = straggler_in(job).value_or(Straggler{}).rank;
  Json workers = Json::array();
  for (const WorkerSnapshot& worker : job.workers) workers.push(worker_json(worker, with_stacks));
  return Json::object({{"schema", status_schema},
                       {"attempt", job.round.attempt},
                       {"stage", std::int64_t{job.round.stage} + 1},
                       {"phase", job.phase},
                       {"note", if_known(!job.note.empty(), job.note)},
                       {"slowest", if_known(slowest >= 0, slowest)},
                       {"workers", workers}});
}

}  // namespace muster
