#include "report/timeline.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace muster {

void Timeline::change_to(JobActivity next, double time) {
  if (time > since_) spans_.push_back({activity_, since_, time});
  since_ = std::max(since_, time);
  activity_ = next;
}

void Timeline::start(double now) {
  if (activity_ != JobActivity::restarting) change_to(JobActivity::starting, now);
  started_ = now;
}

void Timeline::progress(double now) {
  if (activity_ != JobActivity::training) change_to(JobActivity::training, now);
}

void Timeline::stop(double now, End how, double silence, bool is_of_job) {
  const bool has_broken = how != End::orderly;
  JobActivity loss = is_of_job ? JobActivity::stalled : JobActivity::restarting;
  if (how == End::hang) loss = JobActivity::hung;
  if (has_broken && activity_ == JobActivity::training) change_to(loss, now - std::max(silence, 0.0));
  // A stage that succeeds without a word has not been starting all along.
  if (activity_ == JobActivity::restarting && !has_broken && started_ > since_)
    change_to(JobActivity::training, started_);
  if (activity_ == JobActivity::starting) activity_ = has_broken ? loss : JobActivity::training;
  change_to(has_broken ? JobActivity::restarting : JobActivity::waiting, now);
  may_go_back_ = has_broken;
  has_ended_ = is_of_job;
}

void Timeline::lose_leader(double now) {
  change_to(JobActivity::restarting, now);
  may_go_back_ = true;
}

void Timeline::reach_step(double now, const std::string& metric, double step) {
  constexpr double lateness_of_metrics = 5;  // An attempt's last may come when the next has begun.
  if (counted_metric_.empty()) counted_metric_ = metric;
  if (metric != counted_metric_) return;
  const double before = last_step_.value_or(step);
  if (step < before) {
    // A new stage or epoch may count from the beginning too.
    is_doing_again_ = std::exchange(may_go_back_, false);
    if (is_doing_again_) steps_done_again_ += stride_;
    if (is_doing_again_ && activity_ == JobActivity::training) seconds_done_again_ += std::max(0.0, now - since_);
    highest_step_ = is_doing_again_ ? std::max(highest_step_, before) : step;
  } else if (step > before) {
    stride_ = step - before;
    const double again = is_doing_again_ ? std::clamp(highest_step_ - before, 0.0, stride_) : 0;
    steps_done_again_ += again;
    if (activity_ == JobActivity::training)
      seconds_done_again_ += std::max(0.0, now - std::max(last_step_time_, since_)) * again / stride_;
    is_doing_again_ = is_doing_again_ && step < highest_step_;
    if (activity_ == JobActivity::training && last_step_time_ > since_ + lateness_of_metrics) may_go_back_ = false;
  }
  last_step_ = step;
  last_step_time_ = now;
}

std::vector<Span> Timeline::spans(double now) const {
  std::vector<Span> all = spans_;
  if (!has_ended_ && now > since_) all.push_back({activity_, since_, now});
  return all;
}

Timeline::Costs Timeline::costs(double now) const {
  Costs costs{.steps_done_again = steps_done_again_};
  double length = 0;
  for (const Span& span : spans(now)) {
    costs.seconds[span.activity] += span.to - span.from;
    length = span.to;
  }
  const double training = costs.seconds[JobActivity::training];
  costs.seconds_done_again = std::min(seconds_done_again_, training);
  if (length > 0) costs.goodput = (training - costs.seconds_done_again) / length;
  return costs;
}

const char* activity_name(JobActivity activity) {
  constexpr std::array names = {"waiting", "starting", "training", "restarting", "hung", "stalled", "away"};
  return names.at(static_cast<std::size_t>(activity));
}

}  // namespace muster
