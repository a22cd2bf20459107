#include "job/records.hpp"

#include <utility>

#include "diagnose/check_folders.hpp"

namespace muster {
namespace {

constexpr Duration wait_for_metrics = 8s;
constexpr Duration wait_for_appends = 1500ms;

}  // namespace

Records::Records(const JobSetup& setup, EventLoop& loop, const Log& log, const fs::path& scratch)
    : setup_(setup), loop_(loop), log_(log) {
  check_folders();
  const Topology& topology = setup.topology;
  const bool is_leader = topology.replica.is_leader();
  const fs::path folder = setup.log_folder();
  if (!folder.empty() && (is_leader || setup.options.keeps_rank_logs)) log_files_.emplace(loop, log);
  if (!is_leader) return;
  metrics_.emplace(loop, log, scratch / first_metrics_file, topology, setup.env, setup.events_folder());
  if (!log_files_) return;
  journal_.emplace(folder, log_files_->appender(), log.redact(), topology);
  metrics_->add_sink(journal_file, journal_->metric_sink());
}

// The job does not wait for this, since a folder that cannot be written to is only warned of.
void Records::check_folders() {
  for (const FolderCheck& check : start_folder_checks(setup_.topology)) {
    await(check.task, [check](const std::optional<Strings>& result) {
      const std::optional<Finding> finding = check.finding(result);
      return finding ? Strings{cat(finding->problem, "; ", finding->cure)} : Strings{};
    });
  }
}

void Records::record(const JobEvent& event) const {
  if (journal_) journal_->record(event);
}

FileAppender::Append Records::appender() const { return log_files_ ? log_files_->appender() : nullptr; }

void Records::look_at_metrics_file() {
  if (metrics_) metrics_->look_at_file();
}

void Records::await(const BackgroundTask& task, Warnings warnings) {
  tasks_.push_back({task, std::move(warnings), Clock::now() + time_for_a_folder});
  poll_ = loop_.every(2ms, [this] { collect_tasks(); });
}

void Records::collect_tasks() {
  std::erase_if(tasks_, [this](const Awaited& awaited) {
    const std::optional<Strings> problems = awaited.task.result();
    if (!problems && Clock::now() < awaited.deadline) return false;
    for (const std::string& warning : awaited.warnings(problems)) log_.warn(warning);
    return true;
  });
  if (!tasks_.empty()) return;
  poll_.reset();
  if (const Callback collected = std::exchange(collected_, nullptr)) collected();
}

// The journal has the metrics too, so it is finished after them.
void Records::finish(const Outcome& outcome, Callback done) {
  for (const FileTask& work : store_outcome(outcome, setup_.topology, log_.redact()))
    await(work.task, [work](const std::optional<Strings>& result) { return result.value_or(Strings{work.if_late}); });
  const auto finish_tasks = [this, done = std::move(done)] {
    collected_ = done;
    collect_tasks();
  };
  const auto finish_appends = [this, finish_tasks] {
    if (log_files_) {
      log_files_->finish(wait_for_appends, finish_tasks);
    } else {
      finish_tasks();
    }
  };
  if (metrics_) {
    metrics_->finish(wait_for_metrics, finish_appends);
  } else {
    finish_appends();
  }
}

}  // namespace muster
