#include "report/log_folder.hpp"

#include <fcntl.h>

#include "base/format.hpp"
#include "base/parse_json.hpp"
#include "base/random.hpp"

namespace muster {
namespace {

constexpr const char* any_report = "muster-failure-*-*.json";

// The name is such as muster-failure-trainer-0.json or muster-failure-trainer-0.3fa81c07.json.
std::string replica_of_report(const fs::path& file) {
  const Strings words = split(file.filename().native(), "-.");
  if (words.size() < 4) return "";
  return cat(words[2], ' ', words[3]);
}

// The new name is such as earlier-20260301T093000.250Z-rank-0.log, by the time at which the file was last written.
void set_aside(const fs::path& file) {
  std::error_code error;
  const auto written = std::chrono::file_clock::to_sys(fs::last_write_time(file, error));
  if (error) return;  // Another job has done it.
  std::string time = utc_text(std::chrono::time_point_cast<std::chrono::system_clock::duration>(written));
  std::erase_if(time, [](char letter) { return letter == '-' || letter == ':'; });
  fs::path target = file.parent_path() / cat("earlier-", time, '-', file.filename().native());
  while (fs::exists(target, error)) target.replace_filename("earlier-" + target.filename().native());

  fs::rename(file, target, error);
  if (!error || error == std::errc::no_such_file_or_directory) return;
  // Some bucket mounts cannot rename.
  if (fs::copy_file(file, target, error)) fs::remove(file, error);
  if (error) throw failure("cannot rename ", file.native(), ", which is an earlier job's: ", error.message());
}

// Returns false if another job has the name. A bucket mount tells that only when the file is closed.
bool write_unless_taken(const fs::path& file, const std::string& text) {
  std::error_code absent;
  const bool is_special = fs::is_other(file, absent);
  if (is_special) {
    write_file(file, text);
    return true;
  }
  Fd created(::open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!created) return false;
  const bool is_written = ::write(created.get(), text.data(), text.size()) == std::ssize(text);
  return ::close(created.release()) == 0 && is_written;
}

}  // namespace

LogFolder::LogFolder(fs::path folder, const Topology& topology, std::string run, const Redactor& redact)
    : folder_(std::move(folder)), replica_(topology.replica), identity_(JobIdentity::of(topology)) {
  identity_.job_id = redact(identity_.job_id);
  identity_.run = std::move(run);
  if (!identity_.run.empty()) runs_.insert(identity_.run);
}

JobIdentity LogFolder::identity() const {
  const std::scoped_lock lock(identity_mutex_);
  return identity_;
}

void LogFolder::begin_round(const Roster& roster) {
  const std::scoped_lock lock(identity_mutex_);
  identity_.run = run_id(roster.secret);
  runs_.insert(identity_.run);
  if (!first_attempt_) first_attempt_ = roster.round.attempt;
}

std::optional<LogFolder::Version> LogFolder::version_of(const fs::path& file) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file, error);
  if (error) return std::nullopt;
  return Version{size, fs::last_write_time(file, error)};
}

void LogFolder::take_stock() {
  std::call_once(has_stock_, [this] {
    for (const char* pattern : {any_report, "*.log"}) {
      for (const fs::path& file : entries_like(folder_, pattern)) {
        if (const std::optional<Version> version = version_of(file)) stock_[file] = *version;
      }
    }
  });
}

bool LogFolder::was_there_before(const fs::path& file) const {
  const auto found = stock_.find(file);
  return found != stock_.end() && found->second == version_of(file);
}

fs::path LogFolder::with_run(const fs::path& file) const {
  std::string run = identity().run;
  if (run.empty()) run = run_id(random_number());
  return folder_ / cat(file.stem().native(), '.', run, file.extension().native());
}

bool LogFolder::is_shared() {
  const std::scoped_lock lock(claim_mutex_);
  if (is_shared_) return *is_shared_;
  claim_.emplace(folder_, identity(), replica_);
  is_shared_ = claim_->is_contested();
  return *is_shared_;
}

fs::path LogFolder::file_to_append_to(const fs::path& usual) {
  if (const auto found = chosen_.find(usual); found != chosen_.end()) return found->second;
  take_stock();
  if (is_shared()) return chosen_[usual] = with_run(usual);

  // A replica that comes in a later attempt finds its own job's logs there.
  std::unique_lock lock(identity_mutex_);
  const bool has_seen_job_begin = first_attempt_ == 0;
  lock.unlock();
  if (has_seen_job_begin && was_there_before(usual)) set_aside(usual);
  return chosen_[usual] = usual;
}

void LogFolder::renew_claim() {
  // If it is locked, the folder has not answered yet, and another thread would only wait too.
  const std::unique_lock lock(claim_mutex_, std::try_to_lock);
  if (lock && claim_) claim_->renew();
}

void LogFolder::withdraw_claim() {
  const std::unique_lock lock(claim_mutex_, std::try_to_lock);
  if (!lock || !claim_) return;
  claim_->withdraw();
  claim_.reset();
}

bool LogFolder::is_own_report(const fs::path& file) const {
  // Opening a FIFO would wake its writer, which would then find that its reader has gone.
  std::error_code absent;
  if (!fs::is_regular_file(file, absent)) return false;
  const JobIdentity writer = JobIdentity::read(parse_json_or_null(read_file(file).value_or("")));
  const bool is_old = was_there_before(file);
  const std::scoped_lock lock(identity_mutex_);
  if (runs_.contains(writer.run)) return true;
  // The platform has started the whole job again.
  if (is_old && identity_.has_id_of(writer)) return true;
  // Its writer never had a roster, or had it from a leader that was gone before this replica came.
  const bool may_be_of_unknown_run = writer.run.empty() || first_attempt_ > 0;
  return may_be_of_unknown_run && (identity_.has_leader_of(writer) || identity_.has_id_of(writer));
}

// That of a job which has run beside this one stays.
void LogFolder::clear_report(const fs::path& file) const {
  if (is_own_report(file)) {
    std::error_code error;
    fs::remove(file, error);
    if (error && fs::exists(file, error)) throw failure("cannot remove ", file.native(), ", which is out of date");
  } else if (was_there_before(file)) {
    set_aside(file);
  }
}

Strings LogFolder::store_report(Json report, const std::set<std::string>& present) {
  take_stock();
  Strings remarks;
  for (const fs::path& file : entries_like(folder_, any_report)) {
    const std::string writer = replica_of_report(file);
    const bool is_left_to_leader = replica_.is_leader() && !present.contains(writer);
    // When the job fails, the report of a replica that has gone may be what explains it.
    const bool is_out_of_date = report.is_null() || !is_own_report(file);
    try {
      if (writer == replica_.name() || (is_left_to_leader && is_out_of_date)) clear_report(file);
    } catch (const Error& error) {
      remarks.emplace_back(error.what());
    }
  }
  if (report.is_null()) return remarks;

  identity().add_to(report);
  const std::string text = report.dump(2) + '\n';
  const fs::path usual = folder_ / cat("muster-failure-", role_name(replica_.role), '-', replica_.index, ".json");
  make_folder(folder_);
  if (write_unless_taken(usual, text)) return remarks;
  const fs::path own = with_run(usual);
  write_file(own, text);
  remarks.push_back(cat("the failure report is in ", own.native(), ", since the usual name is taken"));
  return remarks;
}

}  // namespace muster
