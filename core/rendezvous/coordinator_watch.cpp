// The part of the Coordinator that watches a running round: its progress, its silences, and looks at its workers.
#include "blame/status_view.hpp"
#include "blame/straggler.hpp"
#include "blame/verdicts.hpp"
#include "rendezvous/coordinator.hpp"

namespace muster {
namespace {

// The warning must come well before a collective times out, which takes ten minutes under NCCL. A job that has been
// quiet before gets five times its longest gap.
constexpr Duration shortest_long_silence = 2min;
constexpr int gaps_in_long_silence = 5;
constexpr Duration between_progress_records = 1min;
constexpr Duration time_to_answer = 300ms;

}  // namespace

void Coordinator::record(JobEvent event) {
  event.round = round_;
  if (phase_ == Phase::running) event.silence = now_ - watch_.last_progress;
  links_.record(event);
}

// An evaluator's or a spare's output is not the trainers' progress.
void Coordinator::note_progress(const Seat& seat, const message::Active& active) {
  if (!seat.is_member()) return;
  if (watch_.last_recorded) watch_.longest_gap = std::max(watch_.longest_gap, now_ - watch_.last_progress);
  watch_.last_progress = now_;
  const bool is_due = !watch_.last_recorded || now_ - *watch_.last_recorded >= between_progress_records;
  if (active.is_setting_up || !is_due) return;
  watch_.last_recorded = now_;
  record({.kind = JobEvent::Kind::progress});
}

void Coordinator::check_silence() {
  const Duration silence = now_ - watch_.last_progress;
  const Round round = round_;
  if (watch_.is_judging_hang) return;
  if (policy_.hang_timeout > 0s && silence > policy_.hang_timeout) {
    watch_.is_judging_hang = true;
    survey(Depth::evidence, [this, round](const JobSnapshot& job) {
      // A worker that has failed meanwhile is the better cause.
      if (!in_round(round) || verdict_) return;
      const char* sign = policy_.has_progress_pattern ? "progress" : "output or metrics";
      const std::string reason =
          cat("no worker showed ", sign, " for ", duration_text(policy_.hang_timeout), " (--hang-timeout)");
      conclude(hang_outcome(job, policy_.hang_timeout, reason));
    });
  } else if (!watch_.has_warned &&
             silence > std::max(shortest_long_silence, gaps_in_long_silence * watch_.longest_gap)) {
    watch_.has_warned = true;
    survey(Depth::evidence, [this, round, silence](const JobSnapshot& job) {
      if (!in_round(round) || now_ - watch_.last_progress < silence) return;
      const std::string text = silence_warning(job, silence);
      record({.kind = JobEvent::Kind::notice, .text = text});
      warn(text);
    });
  }
}

void Coordinator::survey(Depth depth, std::function<void(const JobSnapshot&)> answered) {
  std::map<Replica, std::string> hosts;
  std::vector<LinkId> links;
  for (const Member& trainer : roster_->trainers) {
    const Seat& seat = seat_in_round(trainer.replica);
    hosts[trainer.replica] = seat.hello.host;
    if (!departed_.contains(trainer.replica)) links.push_back(seat.link);
  }
  const auto complete = [this, depth, round = round_,
                         answered = std::move(answered)](std::vector<WorkerSnapshot> workers) {
    if (depth == Depth::evidence && log_.shows(Log::Level::debug))
      log_.debug("leader: the workers are ", evidence_json(workers).dump());
    answered({.round = round, .phase = "running", .workers = std::move(workers)});
  };
  const int id = surveys_.open(roster_, std::move(hosts), now_ + time_to_look(depth) + time_to_answer, complete);
  for (const auto& [trainer, departure] : departed_) surveys_.answer_as_finished(id, trainer);
  send(links, message::Survey{id, depth});
}

void Coordinator::handle(Seat& seat, const message::Surveyed& answer) {
  surveys_.answer(answer.id, seat.replica(), answer.snapshot);
}

void Coordinator::handle(Seat& seat, const message::AskStatus& ask) {
  const auto reply = [this, link = seat.link, id = ask.id](const JobSnapshot& job) {
    send({link}, message::AnswerStatus{id, job});
  };
  if (phase_ == Phase::running) {
    survey(std::min(ask.depth, Depth::stacks), reply);
  } else if (phase_ == Phase::gathering) {
    reply({.round = round_, .phase = "gathering", .note = "waiting for " + seating_.missing()});
  } else {
    reply({.round = round_, .phase = "ending", .note = outcome_.text()});
  }
}

// After a timeout this comes at once, before the rank that was waited for can move on. After a broken connection it
// comes only when a rank that is on its way out has had the time to go.
void Coordinator::look_behind_victim() {
  watch_.is_looking_behind_victim = true;
  survey(Depth::evidence, [this, round = round_](const JobSnapshot& job) {
    if (!in_round(round)) return;
    watch_.is_looking_behind_victim = false;
    watch_.behind_victim = job;
  });
}

void Coordinator::settle_verdict() {
  const bool needs_look = verdict_->error.loss != PeerLoss::none && !watch_.behind_victim;
  if (needs_look && !watch_.is_looking_behind_victim) look_behind_victim();
  if (needs_look) return;
  const bool has_look = verdict_->is_victim && watch_.behind_victim;
  conclude(has_look ? outcome_behind_victim(*verdict_, *watch_.behind_victim) : *verdict_);
}

void Coordinator::name_straggler() {
  const auto straggler = find_straggler(watch_.paces);
  if (!straggler) return;
  record({.kind = JobEvent::Kind::notice, .text = straggler->text});
  broadcast(message::Notice{straggler->text});
}

}  // namespace muster
