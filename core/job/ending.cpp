#include "job/ending.hpp"

namespace muster {

Ending::Ending(Context context, Outcome outcome, std::string warning, Callback done)
    : context_(context),
      outcome_(std::move(outcome)),
      report_deadline_(context.supervisor.loop().after(1s, [this] { report(); })) {
  if (!warning.empty()) warnings_.push_back(std::move(warning));
  if (!outcome_.failed() && !outcome_.unfit_hosts.empty() && !context_.is_told_by_leader)
    warnings_.push_back("the job has succeeded without its unfit nodes; hosts to avoid: " +
                        join(outcome_.unfit_hosts, ","));
  context_.records.finish(
      outcome_, [this, done = std::move(done)] { context_.supervisor.output().finish([this] { report(); }, done); });
}

void Ending::report() {
  report_deadline_.reset();
  Log& log = context_.log;
  const bool has_news = messages_at_report_ != log.messages_written();
  if (!has_news || (!outcome_.failed() && warnings_.empty())) return;
  for (const std::string& warning : warnings_) log.warn(warning);
  if (outcome_.failed() && !context_.is_told_by_leader) log.error(failure_text(outcome_));
  // Only a loss is worth telling after it, also in a debug log.
  if (log.shows(Log::Level::info)) log.set_level(Log::Level::warning);
  messages_at_report_ = log.messages_written();
}

void report_without_loop(const Outcome& outcome, const JobSetup& setup, const Log& log) {
  add_to_event_file(setup.event_file, outcome, log.redact());
  const Topology& topology = setup.topology;
  const auto deadline = Clock::now() + 2s;
  ReportPlaces places{.failure_file = topology.habits.failure_file};
  const std::string& folder = topology.dirs.logs;
  if (!folder.empty() && !contains(folder, "://"))
    places.folder = std::make_shared<LogFolder>(folder, topology, "", log.redact());
  for (const FileTask& work : store_outcome(outcome, places, log.redact())) {
    const auto patience = std::chrono::ceil<Duration>(deadline - Clock::now());
    for (const std::string& problem : work.task.result(patience).value_or(Strings{work.if_late})) log.warn(problem);
  }
  log.error(failure_text(outcome));
}

}  // namespace muster
