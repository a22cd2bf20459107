#include "rendezvous/preflight.hpp"

#include "base/format.hpp"
#include "preflight/figures.hpp"

namespace muster {
namespace {

constexpr Duration between_tests_of_a_spare = 10min;

}  // namespace

bool Preflight::is_due(const NodeSet& nodes) const {
  return context_.policy.preflight.is_on && !context_.continues_attempt() && !std::ranges::includes(examined_, nodes);
}

void Preflight::begin() {
  const NodeSet nodes = context_.seating.idle_nodes();
  examine(nodes);
  is_of_spares_ = false;
  began_ = context_.now;
  context_.broadcast(message::Notice{cat("the preflight tests ", count_of(std::ssize(nodes), "node"))});
}

void Preflight::examine(const NodeSet& nodes) {
  if (probes_) probes_->stop_all();
  probes_.emplace(context_, nodes);
  for (const int node : nodes) last_tests_[node] = context_.now;
}

// The members are busy, so a spare has no partner for its links, and no peer to be timed against.
void Preflight::examine_spares() {
  NodeSet spares;
  for (const WholeNode& node : context_.seating.whole_nodes()) {
    const auto last = last_tests_.find(node.number);
    const bool is_time = last == last_tests_.end() || context_.now >= last->second + between_tests_of_a_spare;
    if (node.is_ready_spare && node.is_idle && is_time) spares.insert(node.number);
  }
  if (spares.empty()) return;
  examine(spares);
  is_of_spares_ = true;
  probes_->start(preflight::probes_of_devices(probes_->nodes()));
}

void Preflight::tick(bool is_round_running) {
  if (probes_) {
    probes_->tick();
  } else if (is_round_running && do_probes_work_ && context_.policy.is_elastic()) {
    examine_spares();
  }
}

void Preflight::handle(const Seat& seat, const message::Probed& answer) {
  if (probes_) probes_->handle(seat, answer);
}

// What the platform brings back may be another machine.
void Preflight::do_without(const Seat& seat) {
  if (!seat.replica().is_trainer()) return;
  if (probes_) probes_->forget(seat.node());
  examined_.erase(seat.node());
  last_tests_.erase(seat.node());
}

std::optional<Outcome> Preflight::advance() {
  if (!probes_ || probes_->is_busy()) return std::nullopt;
  if (is_of_spares_) {
    judge_spares();
    probes_.reset();
    return std::nullopt;
  }
  const preflight::Examination examination(probes_->nodes(), probes_->measurements());
  probes_->start(examination.next_probes());
  if (probes_->is_busy()) return std::nullopt;
  probes_.reset();
  return conclude(examination);
}

// A mere error proves less here, since the spare's own setup or health check may be holding the device.
void Preflight::judge_spares() {
  std::map<int, std::string> unfit;
  for (const auto& [probe, reading] : probes_->measurements()) {
    if (!reading.has_failed() || reading.fault == preflight::Fault::error) continue;
    const preflight::DeviceId device = probe.devices.front();
    unfit.try_emplace(device.node, preflight::describe({probe.test, device, reading}));
  }
  for (const auto& [node, reason] : unfit) context_.leave_out(failure_of(node, reason));
}

Outcome Preflight::conclude(const preflight::Examination& examination) {
  const Policy& policy = context_.policy;
  const auto nodes = static_cast<int>(examination.nodes().size());
  // Without a command there is no job for which a slow node would be better than none.
  const int spares = policy.preflight.is_all ? nodes : nodes - policy.most_nodes();
  const preflight::Verdict verdict = preflight::judge(examination, spares);
  for (const auto& [number, node] : examination.nodes()) examined_.insert(number);
  do_probes_work_ = examination.shared_failures().empty();

  show(examination);
  for (const std::string& text : verdict.advice) context_.warn_of(text);
  for (const std::string& text : verdict.doubts) context_.warn_of("the preflight has found that " + text);
  std::vector<Outcome> failures;
  for (const auto& [node, reason] : verdict.unfit) {
    failures.push_back(failure_of(node, reason));
    // All of them first, so that what is said of each knows whether the job can go on.
    context_.seating.set_unfit(node, true);
  }
  for (const Outcome& failure : failures) context_.leave_out(failure);

  if (!failures.empty()) return failures.front();
  if (const Strings untested = untested_nodes(); policy.preflight.is_all && !untested.empty())
    return Outcome::of(Outcome::Kind::missing, exit_status::unavailable,
                       "the preflight could not test these nodes, which were lost or never came: " + listed(untested));
  if (!verdict.doubts.empty())
    return Outcome::of(Outcome::Kind::worker, exit_status::failure,
                       "the preflight has found that " + verdict.doubts.front());
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(context_.now - began_);
  context_.broadcast(message::Notice{cat("the preflight has found nothing wrong, in ", duration_text(seconds))});
  return {};
}

Strings Preflight::untested_nodes() const {
  Strings numbers;
  for (int node = 0; node < context_.policy.nodes; ++node) {
    if (!examined_.contains(node)) numbers.push_back(cat(node));
  }
  return numbers;
}

// The tables grow with the job, so only the leader's log gets them.
void Preflight::show(const preflight::Examination& examination) {
  const Json figures = preflight::figures_of(examination);
  context_.record({.kind = JobEvent::Kind::preflight, .figures = figures});
  for (const auto& rows : {preflight::device_table(figures), preflight::link_table(figures)}) {
    for (const std::string& line : split(table(rows), "\n")) context_.send_to(Replica{}, message::Notice{line});
  }
}

Outcome Preflight::failure_of(int node, const std::string& reason) const {
  const auto is_on_node = [node](const auto& entry) { return entry.second.is_on(node); };
  const Seat& seat = std::ranges::find_if(context_.seating.all(), is_on_node)->second;
  Outcome failure = seat.outcome(Outcome::Kind::worker, exit_status::failure, "failed the preflight: " + reason);
  failure.task = Outcome::Task::preflight;
  failure.error.is_of_node = true;
  return failure;
}

}  // namespace muster
