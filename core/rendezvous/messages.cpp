#include "rendezvous/messages.hpp"

#include <array>
#include <csignal>

#include "base/format.hpp"

namespace muster {
namespace {

struct Describer {
  std::string operator()(const message::Hello& hello) const {
    return cat("Hello(", hello.offer.replica.name(), " on ", hello.host, ", ", count_of(hello.offer.workers, "worker"),
               ')');
  }
  std::string operator()(const message::Idle& idle) const { return cat("Idle(ports ", join(idle.ports, " "), ')'); }
  std::string operator()(const message::Result& result) const {
    return cat("Result(", result.round.text(), ": ", result.outcome.text(), ')');
  }
  std::string operator()(const message::Leaving& leaving) const { return cat("Leaving(", leaving.outcome.text(), ')'); }
  std::string operator()(const message::Contribute& share) const {
    return cat("Contribute(", share.key, ", ", share.bytes.size(), " bytes)");
  }
  std::string operator()(const message::AskLaunch& ask) const { return cat("AskLaunch(", ask.title, ')'); }
  std::string operator()(const message::JoinedWorld& joined) const { return cat("JoinedWorld(", joined.count, ')'); }
  std::string operator()(const message::WorldNews& news) const {
    constexpr std::array deeds = {"joins",  "has joined",         "leaves",          "finishes",
                                  "trains", "computes gradients", "is alone in MPI", "serves a rendezvous"};
    const std::size_t deed = std::min(static_cast<std::size_t>(news.kind), deeds.size() - 1);
    return cat("WorldNews(pid ", news.pid, ' ', deeds.at(deed), ')');
  }
  std::string operator()(const message::AnswerLaunch& answer) const {
    using Verdict = message::AnswerLaunch::Verdict;
    if (answer.verdict == Verdict::together) return cat("AnswerLaunch(together, on port ", answer.port, ')');
    return answer.verdict == Verdict::alone ? "AnswerLaunch(alone)" : "AnswerLaunch(a side job)";
  }
  std::string operator()(const message::Active& /*active*/) const { return "Active"; }
  std::string operator()(const message::Readings& /*readings*/) const { return "Readings"; }
  std::string operator()(const message::Alert& alert) const { return cat("Alert(", alert.text, ')'); }
  std::string operator()(const message::Survey& survey) const { return cat("Survey(", survey.id, ')'); }
  std::string operator()(const message::Surveyed& answer) const {
    return cat("Surveyed(", answer.id, ", ", count_of(std::ssize(answer.snapshot.workers), "worker"), ')');
  }
  std::string operator()(const message::AskStatus& /*ask*/) const { return "AskStatus"; }
  std::string operator()(const message::AnswerStatus& answer) const {
    return cat("AnswerStatus(", answer.job.phase, ')');
  }
  std::string operator()(const message::Done& /*done*/) const { return "Done"; }
  std::string operator()(const message::Fenced& fenced) const { return cat("Fenced(", fenced.round.text(), ')'); }
  std::string operator()(const message::Dropped& /*dropped*/) const { return "Dropped"; }
  std::string operator()(const message::LeftOut& /*left_out*/) const { return "LeftOut"; }
  std::string operator()(const message::PeerGone& /*gone*/) const { return "PeerGone"; }
  std::string operator()(const message::Welcome& /*welcome*/) const { return "Welcome"; }
  std::string operator()(const message::Refused& refused) const { return cat("Refused(", refused.reason, ')'); }
  std::string operator()(const message::Notice& notice) const { return cat("Notice(", notice.text, ')'); }
  std::string operator()(const message::Start& start) const {
    return cat("Start(", start.roster->round.text(), ", ", count_of(std::ssize(start.roster->trainers), "trainer"),
               ')');
  }
  std::string operator()(const message::Reserve& reserve) const {
    return cat("Reserve(", reserve.roster->round.text(), ')');
  }
  std::string operator()(const message::Examine& /*examine*/) const { return "Examine"; }
  std::string operator()(const message::RunProbe& run) const {
    return cat("RunProbe(", run.task.probe, ", as rank ", run.task.rank, " of ", run.task.size, ')');
  }
  std::string operator()(const message::StopProbe& stop) const { return cat("StopProbe(", stop.probe, ')'); }
  std::string operator()(const message::Probed& answer) const {
    return cat("Probed(", answer.probe, answer.meeting.empty() ? "" : ", ready to meet", ')');
  }
  std::string operator()(const message::Debugging& now) const { return cat("Debugging(", join(now.ranks, " "), ')'); }
  std::string operator()(const message::ToPrompt& /*request*/) const { return "ToPrompt"; }
  std::string operator()(const message::FromPrompt& /*answer*/) const { return "FromPrompt"; }
  std::string operator()(const message::Unfit& unfit) const { return cat("Unfit(", unfit.outcome.text(), ')'); }
  std::string operator()(const message::Imports& imports) const {
    return cat("Imports(", imports.records.size(), " records)");
  }
  std::string operator()(const message::Gathered& gathered) const { return cat("Gathered(", gathered.key, ')'); }
  std::string operator()(const message::Stop& stop) const { return cat("Stop(", stop.cause.text(), ')'); }
  std::string operator()(const message::End& end) const { return cat("End(", end.outcome.text(), ')'); }
  std::string operator()(const message::Release& /*release*/) const { return "Release"; }
  std::string operator()(const message::Ping& /*ping*/) const { return "Ping"; }
  std::string operator()(const message::Pong& /*pong*/) const { return "Pong"; }
  std::string operator()(const message::MetricBatch& batch) const {
    return cat("MetricBatch(", batch.values.size(), ')');
  }
  std::string operator()(const message::MetricReceipt& /*receipt*/) const { return "MetricReceipt"; }
};

}  // namespace

std::string describe(const Message& message) { return std::visit(Describer(), message); }

Outcome end_of_time(const Policy& policy) {
  const Recovery& recovery = policy.recovery;
  std::string summary = cat("its time of ", duration_text(recovery.time_limit), " is up (--time-limit)");
  if (recovery.time_to_save > 0s) summary = "its time limit is near (--requeue)";
  Outcome outcome = Outcome::of(Outcome::Kind::signal, exit_status::hung, summary);
  outcome.signal = SIGTERM;
  outcome.stop = Outcome::Stop::at_time_limit;
  outcome.grace = recovery.time_to_save;
  return outcome;
}

Outcome as_final(const Policy& policy, Outcome outcome) {
  if (policy.recovery.final_status != 0 && outcome.is_retry_useless()) outcome.status = policy.recovery.final_status;
  return outcome;
}

bool is_heartbeat(const Message& message) {
  if (const auto* ping = std::get_if<message::Ping>(&message)) return ping->token == 0;
  if (const auto* pong = std::get_if<message::Pong>(&message)) return pong->token == 0;
  return std::holds_alternative<message::Active>(message) || std::holds_alternative<message::Readings>(message);
}

}  // namespace muster
