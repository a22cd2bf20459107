#include "job/early_warnings.hpp"

#include "base/format.hpp"
#include "blame/wording.hpp"

namespace muster {
namespace {

constexpr Duration between_checks = 500ms;
constexpr Duration before_first_readings = 2s;  // The use of a core takes two measurements.
constexpr Duration between_readings = 5s;

}  // namespace

EarlyWarnings::EarlyWarnings(const RoundContext& context, Round round, WorkerObserver& observer,
                             const FailureAttribution& attribution, Effects effects)
    : context_(context),
      round_(round),
      observer_(observer),
      attribution_(attribution),
      effects_(std::move(effects)),
      next_readings_(context.supervisor.loop().now() + before_first_readings),
      ticker_(context.supervisor.loop().every(between_checks, [this] {
        check_usage();
        check_loss();
      })) {}

void EarlyWarnings::check_usage() {
  const Gauges::Reading reading = observer_.usage();
  const auto now = context_.supervisor.loop().now();
  // The last reading may be all that tells why a container has gone.
  if (now >= next_readings_ || (reading.memory.is_killed_whole && reading.memory.is_nearly_full())) {
    next_readings_ = now + between_readings;
    effects_.tell_leader(message::Readings{round_, observer_.workers_as_last_seen(), reading.memory});
  }
  if (!reading.leak || std::exchange(has_told_of_leak_, true)) return;
  const MemoryTrend::Leak& leak = *reading.leak;
  const std::string what = cat("has ", mebibytes(leak.bytes), " of memory, and grows steadily by ",
                               mebibytes(leak.bytes_per_minute), " a minute; its node will reach its limit of ",
                               mebibytes(leak.node.limit), " in about ", rough_duration(leak.time_left));
  const std::string text = attribution_.of_rank(leak.rank, {.summary = what}).summary;
  effects_.tell_leader(message::Alert{round_, message::Alert::Topic::memory, text});
}

void EarlyWarnings::check_loss() {
  if (has_told_of_loss_) return;
  const std::string divergence = context_.log.redact()(observer_.divergence());
  if (divergence.empty()) return;
  has_told_of_loss_ = true;
  if (!context_.setup.options.fails_on_nan) {
    const std::string text = cat("the metric ", divergence, "; --fail-on-nan would end the attempt");
    effects_.tell_leader(message::Alert{round_, message::Alert::Topic::loss, text});
    return;
  }
  // The ranks share their gradients, so the one that reports the loss is no more at fault than the others.
  Outcome failure =
      Outcome::of(Outcome::Kind::worker, exit_status::failure, cat("the metric ", divergence, " (--fail-on-nan)"));
  failure.error.cause = "the training has diverged";
  failure.error.cure =
      "resume from a checkpoint from before that, with a lower learning rate or with gradient clipping";
  effects_.fail(failure);
}

}  // namespace muster
