#include "job/records.hpp"

#include <utility>

#include "diagnose/check_folders.hpp"
#include "report/service_logs.hpp"
#include "topology/event_file.hpp"

namespace muster {
namespace {

constexpr Duration wait_for_appends = 1500ms;
constexpr Duration time_to_copy_logs = 1min;

}  // namespace

Records::Records(const JobSetup& setup, EventLoop& loop, const Log& log, fs::path scratch,
                 MetricsRoute::TellLeader tell_leader)
    : setup_(setup),
      loop_(loop),
      log_(log),
      scratch_(std::move(scratch)),
      metrics_(setup, loop, log, scratch_, std::move(tell_leader)) {
  check_folders();
  if (!setup.log_folder().empty()) open_log_folder();
  if (setup.topology.replica.is_leader() && (folder_ || !setup.event_file.empty())) begin_journal();
  if (setup.topology.replica.is_leader() && setup.options.prometheus) serve_prometheus(*setup.options.prometheus);
}

void Records::serve_prometheus(const Endpoint& address) {
  scoreboard_ = std::make_shared<Scoreboard>(log_.redact(), [began = Clock::now()] { return seconds_since(began); });
  prometheus_.emplace(loop_, address, [this] { return scoreboard_->text(); });
  metrics_.add_sink("--prometheus", scoreboard_->metric_sink());
}

void Records::begin_journal() {
  const auto write_line = [append = appender(), file = setup_.log_folder() / journal_file,
                           event_file = setup_.event_file](const std::string& line) {
    if (append) append(file, line);
    add_to_event_file(event_file, line);
  };
  JobIdentity identity = JobIdentity::of(setup_.topology);
  identity.job_id = log_.redact()(identity.job_id);
  identity.run = run_id(setup_.hello.incarnation);
  journal_.emplace(write_line, log_.redact(), setup_.topology.platform, identity);
  metrics_.add_sink(journal_file, journal_->metric_sink());
}

void Records::open_log_folder() {
  const Topology& topology = setup_.topology;
  const bool is_leader = topology.replica.is_leader();
  // The leader's incarnation will be the secret of its rosters, from which the others learn the run.
  std::string run;
  if (is_leader) run = run_id(setup_.hello.incarnation);
  folder_ = std::make_shared<LogFolder>(setup_.log_folder(), topology, run, log_.redact());
  start_in_background([folder = folder_] { folder->take_stock(); });
  if (!is_leader && !setup_.options.keeps_rank_logs) return;

  log_files_.emplace(loop_, log_, [folder = folder_](const fs::path& file) { return folder->file_to_append_to(file); });
  // A rank's log may be the only place that has its output.
  log_files_->set_patience(setup_.options.keeps_rank_logs ? time_to_copy_logs : wait_for_appends);
  claim_renewal_ = loop_.every(FolderClaim::between_renewals,
                               [this] { start_in_background([folder = folder_] { folder->renew_claim(); }); });
}

// The job does not wait for this, since a folder that cannot be written to is only warned of.
void Records::check_folders() {
  Topology topology = setup_.topology;
  // The built-in trainer does not use the model folder then, and itself refuses an output that it cannot write.
  if (!setup_.options.results_dir.empty()) topology.dirs.model.clear();
  const auto warn = [this](const std::optional<Finding>& finding) {
    if (finding) log_.warn(cat(finding->problem, "; ", finding->cure));
  };
  if (topology.replica.is_leader()) warn(check_log_uri(topology));
  for (const FolderCheck& check : start_folder_checks(topology)) {
    const auto conclude = [check, warn](const std::optional<Strings>& result) { warn(check.finding(result)); };
    await(check.task, conclude, time_for_a_folder);
  }
}

bool Records::is_for_journal(const JobEvent& event) {
  // Every replica goes when the job has ended, which is no news.
  if (event.kind == JobEvent::Kind::loss) return !end_;
  if (event.kind != JobEvent::Kind::usage) return true;
  Clock::time_point& next = next_usage_lines_[event.replica];
  if (loop_.now() < next || event.workers.empty()) return false;
  // However large the job is, these add about one line a second.
  next = loop_.now() + std::max<Duration>(30s, 1s * setup_.topology.counts.trainer);
  return true;
}

void Records::record(const JobEvent& event) {
  if (journal_ && is_for_journal(event)) journal_->record(event);
  if (scoreboard_) scoreboard_->record(event);
  if (event.kind == JobEvent::Kind::start) {
    attempts_ = event.round.attempt + 1;
    metrics_.begin_jobs_round(event.round);
  }
  if (event.kind == JobEvent::Kind::join && event.replica != Replica{}.name()) present_.insert(event.replica);
  if (event.kind == JobEvent::Kind::loss) {
    present_.erase(event.replica);
    metrics_.give_up_on(event.replica);
  }
  // Only now are the others sure to finish. A leader that leaves a job which goes on has nobody to wait for.
  if (event.kind == JobEvent::Kind::end) {
    end_ = event;
    for (const std::string& replica : present_) metrics_.await(replica);
  }
}

FileAppender::Append Records::appender() const { return log_files_ ? log_files_->appender() : nullptr; }

std::string Records::incomplete_rank_log() const {
  if (!log_files_) return "";
  for (const fs::path& file : log_files_->incomplete_files()) {
    if (file.extension() == ".log") return file.native();
  }
  return "";
}

void Records::begin_round(const Roster& roster) {
  round_ = roster.round;
  if (folder_) folder_->begin_round(roster);
  metrics_.begin_round(roster);
}

// A failure cannot wait, since the leader blames by what it hears first. The rest follows when the workers have
// stopped.
void Records::before_result(const Outcome& result, Callback done) {
  if (result.failed()) {
    metrics_.send_now();
    done();
  } else {
    metrics_.send_all(std::move(done));
  }
}

void Records::end_round(const Outcome& cause, Callback done) {
  keep_service_logs(cause);
  metrics_.send_all(std::move(done));
}

// They first go to a local folder, so that they survive even if the log folder never takes them.
void Records::keep_service_logs(const Outcome& cause) {
  const Framework& framework = setup_.options.framework;
  if (framework.service_logs.empty()) return;
  const Replica replica = setup_.topology.replica;
  const std::string name =
      cat(framework.name, "-logs-", role_name(replica.role), '-', replica.index, "-attempt-", round_.attempt);
  const std::string subject = cat("the ", framework.name, " logs of attempt ", round_.attempt, " on ", replica.name());
  for (const fs::path& logs : folders_like(scratch_, framework.service_logs)) {
    if (!cause.failed()) logs_of_successes_.insert(logs);
    if (logs_of_successes_.contains(logs)) continue;
    try {
      const fs::path kept = move_out_of_scratch(logs, scratch_, "muster-" + name);
      if (folder_) {
        copy_to_log_folder(kept, name, subject);
      } else {
        log_.warn(
            cat(subject, " are in ", kept.native(), " on ", setup_.hello.host, "; --log-dir keeps them elsewhere"));
      }
    } catch (const Error& error) {
      log_.warn(cat(subject, " are lost: ", error.what()));
    }
  }
}

void Records::copy_to_log_folder(const fs::path& logs, const std::string& name, const std::string& subject) {
  const fs::path target = folder_->path() / cat(name, '.', folder_->identity().run);
  const auto conclude = [this, logs, target, subject](const std::optional<Strings>& problems) {
    if (problems && problems->empty()) {
      log_.info(cat(subject, " are in ", target.native()));
      return;
    }
    const std::string reason = problems.value_or(Strings{"the log folder is too slow"}).front();
    log_.warn(cat(subject, " are in ", logs.native(), " on ", setup_.hello.host, ": ", reason));
  };
  await(start_in_background([logs, target] { move_to_mount(logs, target); }), conclude, time_to_copy_logs);
}

void Records::hurry(Duration grace) {
  metrics_.hurry(grace);
  if (log_files_) log_files_->set_patience(wait_for_appends);
  const auto deadline = Clock::now() + time_for_a_folder;
  for (Awaited& awaited : tasks_) awaited.deadline = std::min(awaited.deadline, deadline);
}

void Records::await(const BackgroundTask& task, Conclude conclude, Duration patience) {
  tasks_.push_back({task, std::move(conclude), Clock::now() + patience});
  poll_ = loop_.every(2ms, [this] { collect_tasks(); });
}

void Records::collect_tasks() {
  std::erase_if(tasks_, [](const Awaited& awaited) {
    const std::optional<Strings> problems = awaited.task.result();
    if (!problems && Clock::now() < awaited.deadline) return false;
    awaited.conclude(problems);
    return true;
  });
  if (!tasks_.empty()) return;
  poll_.reset();
  if (is_flushing_) return;
  if (const Callback finished = std::exchange(finished_, nullptr)) finished();
}

// The journal has the metrics too, so it is finished after them.
void Records::finish(const Outcome& outcome, Callback done) {
  finished_ = std::move(done);
  if (outcome.kind == Outcome::Kind::signal) hurry(setup_.policy.grace_after(outcome));
  store(outcome);
  if (is_flushing_) return;
  is_flushing_ = true;
  metrics_.finish([this] { finish_appends(); });
}

void Records::store(const Outcome& outcome) {
  // Since it ended the job, the leader may have lost something, or learnt why the scheduler has stopped it.
  const bool has_cause = end_ && end_->outcome.stops_whole_job() && end_->outcome.summary != outcome.summary;
  if (has_cause || (end_ && !end_->outcome.failed() && outcome.failed())) {
    end_->outcome = outcome;
    if (journal_) journal_->record(*end_);
  }
  stores_ = store_outcome(outcome, {setup_.topology.habits.failure_file, folder_, present_}, log_.redact(), stores_);
  for (const FileTask& work : stores_) {
    const auto conclude = [this, work](const std::optional<Strings>& result) {
      for (const std::string& problem : result.value_or(Strings{work.if_late})) log_.warn(problem);
    };
    await(work.task, conclude, time_for_a_folder);
  }
}

void Records::finish_appends() {
  if (!log_files_) {
    is_flushing_ = false;
    collect_tasks();
    return;
  }
  log_files_->finish([this] {
    is_flushing_ = false;
    claim_renewal_.reset();
    // A claim that stays behind expires, so nothing needs to be said of it.
    const auto ignore = [](const std::optional<Strings>& /*result*/) {};
    await(start_in_background([folder = folder_] { folder->withdraw_claim(); }), ignore, wait_for_appends);
  });
}

}  // namespace muster
