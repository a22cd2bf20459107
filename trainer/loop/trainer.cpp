#include "trainer/loop/trainer.hpp"

#include <unistd.h>

#include <csignal>

#include "base/format.hpp"
#include "trainer/loop/checkpoints.hpp"
#include "trainer/loop/learner.hpp"
#include "trainer/loop/progress.hpp"
#include "trainer/model/model.hpp"
#include "worker/backend_instance.hpp"

namespace muster::train {
namespace {

constexpr std::size_t most_parameters = 1'000'000'000;
constexpr double seconds_between_check_ins = 0.05;
constexpr double most_steps_between_check_ins = 1000;

bool all_finite(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

Architecture architecture_for(const Settings& settings, const Encoding& encoding) {
  std::vector<int> widths = settings.hidden;
  widths.insert(widths.begin(), encoding.inputs());
  widths.push_back(encoding.outputs());
  if (parameter_count(widths) > most_parameters)
    throw usage_error("--hidden ", join(settings.hidden, ","), " makes ", parameter_count(widths),
                      " parameters; the limit is ", most_parameters);
  return {widths, encoding.is_regression() ? backend::Loss::squared_error : backend::Loss::cross_entropy,
          settings.precision};
}

Schedule whole_schedule(const Settings& settings, const Lanes& lanes) {
  Schedule schedule = settings.schedule;
  schedule.total_steps = std::int64_t{lanes.steps_per_epoch()} * settings.epochs;
  return schedule;
}

class Trainer {
 public:
  Trainer(Worker& worker, Device& device, Progress& progress, const Settings& settings, Dataset& dataset,
          const StringMap& identity)
      : worker_(worker),
        device_(device),
        progress_(progress),
        settings_(settings),
        dataset_(dataset),
        architecture_(architecture_for(settings, dataset.encoding)),
        schedule_(whole_schedule(settings, dataset.lanes)),
        checkpoints_(settings.checkpoint_dir, identity),
        learner_(worker, device, dataset, architecture_, schedule_),
        votes_(device.allocate<float>(vote_count)) {}

  int run() {
    progress_.line(cat(dataset_.lanes.rows(), " training rows, ", dataset_.held_out_rows, " held out; layers ",
                       join(architecture_.widths, "-"), "; batch ", dataset_.lanes.batch_size(), " over ",
                       count_of(worker_.world_size(), "rank")));
    if (learner_.rows_are_pinned())
      progress_.line("the rows do not fit on the GPU, so each batch is read from pinned host memory");
    restore();
    worker_.catch_stop_signals();
    // A checkpoint at an epoch's end was saved before that epoch was judged.
    for (bool done = step() > 0 && step() % steps_per_epoch() == 0 && judge_epoch(); !done; done = judge_epoch()) {
      if (const int signal = train_to_end_of_epoch(); signal != 0) return exit_status::after_signal(signal);
    }
    if (settings_.patience > 0) {
      learner_.network().load_parameters(best_.parameters);
      score_ = learner_.evaluate();
    }
    std::vector<float> parameters = learner_.network().parameters();
    if (leads()) write_results(std::move(parameters));
    return 0;
  }

 private:
  // What the ranks sum at a check-in, so that all take the same decision at the same step.
  enum Vote : std::uint8_t { loss, stop, save, steps_to_next, vote_count };

  [[nodiscard]] bool leads() const { return worker_.rank() == 0; }
  [[nodiscard]] std::int64_t step() const { return learner_.step(); }
  [[nodiscard]] std::int64_t steps_per_epoch() const { return dataset_.lanes.steps_per_epoch(); }
  [[nodiscard]] std::string epoch_label(std::int64_t step) const {
    return cat("epoch ", (step - 1) / steps_per_epoch() + 1, '/', settings_.epochs);
  }
  [[nodiscard]] Error diverged() const {
    return failure("the loss is no longer finite by step ", step(), "; try a lower --learning-rate");
  }

  // Only rank 0 reads, so the nodes need no shared disk.
  void restore() {
    Checkpoint saved;
    if (leads()) {
      auto newest = checkpoints_.load(parameter_count(architecture_.widths),
                                      [this](const std::string& note) { progress_.line(note); });
      if (newest)
        progress_.line(cat("resuming from step ", newest->state.step, " of ", schedule_.total_steps, ", saved in ",
                           checkpoints_.folder().string()));
      saved = newest ? std::move(*newest) : Checkpoint{initial_state(architecture_.widths, settings_.seed)};
    }
    saved.state.step = parse_integer(worker_.all_gather(cat(saved.state.step)).front()).value_or(0);
    best_ = std::move(saved.best);
    learner_.resume(saved.state);
  }

  // Returns the signal that stopped it, or 0.
  int train_to_end_of_epoch() {
    const std::int64_t first = step();
    const std::int64_t end = (first / steps_per_epoch() + 1) * steps_per_epoch();
    const std::int64_t batch = dataset_.lanes.batch_size();
    const auto start = Clock::now();
    epoch_loss_ = 0;
    while (step() < end) {
      const auto steps = static_cast<int>(std::min(steps_to_next_, end - step()));
      const auto leg_start = Clock::now();
      learner_.train(steps);
      if (const int signal = check_in(steps, leg_start); signal != 0) return signal;
      epoch_rows_ = static_cast<double>(
          std::min((step() - first) * batch, dataset_.lanes.rows() - first % steps_per_epoch() * batch));
      progress_.update(epoch_label(end), 1 - static_cast<double>(end - step()) / static_cast<double>(steps_per_epoch()),
                       "loss " + fixed(epoch_loss_ / epoch_rows_, 4));
    }
    rates_.push_back(epoch_rows_ / seconds_since(start));
    return 0;
  }

  // About twenty times a second, not at every step: reading from a GPU makes it wait.
  int check_in(int steps, Clock::time_point since) {
    std::vector<float> votes(vote_count);
    votes[loss] = static_cast<float>(learner_.take_loss());
    votes[stop] = Worker::stop_signal() == 0 ? 0 : 1;
    if (leads()) {
      const double affordable = seconds_between_check_ins * steps / seconds_since(since);
      votes[steps_to_next] = static_cast<float>(std::clamp(affordable, 1.0, most_steps_between_check_ins));
      votes[save] = Clock::now() - last_save_ >= settings_.checkpoint_every ? 1 : 0;
    }
    device_.upload(votes_.data(), votes);
    device_.all_reduce(votes_.data(), vote_count);
    votes = device_.download(votes_.data(), vote_count);

    if (!std::isfinite(votes[loss])) throw diverged();
    epoch_loss_ += votes[loss];
    steps_to_next_ = static_cast<std::int64_t>(votes[steps_to_next]);
    if (step() == schedule_.total_steps || (votes[stop] == 0 && votes[save] == 0)) return 0;
    save_checkpoint();
    if (votes[stop] == 0) return 0;
    progress_.line(
        cat("stopped at step ", step(), "; the same command will resume from ", checkpoints_.folder().string()));
    return Worker::stop_signal() == 0 ? SIGTERM : Worker::stop_signal();  // It may not have arrived here yet.
  }

  void save_checkpoint() {
    const Checkpoint checkpoint{learner_.network().state(step()), best_};
    if (!all_finite(checkpoint.state.parameters) || !all_finite(checkpoint.state.variance)) throw diverged();
    if (leads()) checkpoints_.save(checkpoint);
    last_save_ = Clock::now();
  }

  // Returns whether training is over.
  bool judge_epoch() {
    score_ = learner_.evaluate();
    if (!std::isfinite(score_.loss)) throw diverged();
    report_epoch();
    if (settings_.patience == 0) return step() == schedule_.total_steps;
    const auto epoch = static_cast<int>(step() / steps_per_epoch());
    std::vector<float> parameters = learner_.network().parameters();
    if (leads() && (best_.epoch == 0 || score_.loss < best_.loss)) best_ = {epoch, score_.loss, std::move(parameters)};
    // Only rank 0 knows the best from before a checkpoint.
    const bool over =
        worker_.all_gather(epoch - best_.epoch >= settings_.patience || epoch == settings_.epochs ? "over" : "")
            .front() == "over";
    if (over)
      progress_.line(cat(epoch < settings_.epochs ? "stopping early; " : "", "keeping epoch ", best_.epoch,
                         ", which had the lowest held-out loss"));
    return over;
  }

  // A regression's loss is that of the standardised label.
  [[nodiscard]] std::pair<std::string, double> quality() const {
    if (!dataset_.encoding.is_regression()) return {"accuracy", score_.accuracy};
    return {"rmse", std::sqrt(score_.loss) * dataset_.encoding.label.deviation};
  }

  void report_epoch() {
    const auto [name, value] = quality();
    std::map<std::string, double> metrics = {{"loss", score_.loss}, {name, value}};
    if (!rates_.empty()) metrics["train_loss"] = epoch_loss_ / epoch_rows_;
    progress_.line(cat(epoch_label(step()), rates_.empty() ? "" : "  loss " + fixed(metrics["train_loss"], 4),
                       "  held-out loss ", fixed(score_.loss, 4), "  ", name, ' ', significant(value, 4),
                       rates_.empty() ? "" : cat("  ", fixed(rates_.back(), 0), " samples/s")));
    if (leads()) worker_.report_metrics(step(), metrics);
  }

  // The first epoch warms up, so it counts only if it is the only one.
  [[nodiscard]] double median_rate() const {
    if (rates_.empty()) return 0;
    std::vector<double> rates(rates_.begin() + (rates_.size() > 1 ? 1 : 0), rates_.end());
    std::ranges::sort(rates);
    return (rates[(rates.size() - 1) / 2] + rates[rates.size() / 2]) / 2;
  }

  void write_results(std::vector<float> parameters) {
    if (!all_finite(parameters)) throw diverged();
    const auto [name, value] = quality();
    // A tuning service takes the last report for the model's.
    if (settings_.patience > 0) worker_.report_metrics(step() + 1, {{"loss", score_.loss}, {name, value}});
    const Json metrics = Json::object({{"world_size", worker_.world_size()},
                                       {"device", device_.kind()},
                                       {"loss", score_.loss},
                                       {name, value},
                                       {"samples_per_second", std::llround(median_rate())}});
    const fs::path output = settings_.output;
    replace_file(output / model_file_name,
                 encode_model({dataset_.encoding, architecture_.widths, std::move(parameters)}));
    replace_file(output / "metrics.json", metrics.dump(2) + '\n');
    checkpoints_.clear();
    progress_.line(cat("wrote ", model_file_name, " and metrics.json to ", output.string()));
  }

  Worker& worker_;
  Device& device_;
  Progress& progress_;
  const Settings& settings_;
  const Dataset& dataset_;
  Architecture architecture_;
  Schedule schedule_;
  Checkpoints checkpoints_;
  Learner learner_;
  Buffer<float> votes_;
  Score score_;
  BestEpoch best_;  // on rank 0
  std::int64_t steps_to_next_ = 1;
  Clock::time_point last_save_ = Clock::now();
  double epoch_loss_ = 0;  // summed over epoch_rows_
  double epoch_rows_ = 0;
  std::vector<double> rates_;  // samples per second, of each epoch
};

void require_agreement(Worker& worker, const StringMap& identity) {
  std::string own;
  for (const auto& [name, value] : identity) own += value + ' ';
  const Strings all = worker.all_gather(own);
  const auto other = std::ranges::find_if(all, [&](const std::string& entry) { return entry != all.front(); });
  if (other != all.end())
    throw input_error("rank ", other - all.begin(),
                      " has other --data or settings than rank 0; expected the same on every node");
}

}  // namespace

int train(Worker& worker, const Settings& given) {
  if (worker.rank() < 0) return 0;
  const Settings settings = with_real_paths(given, worker.topology());
  Progress::Style style = Progress::Style::silent;
  if (worker.rank() == 0) {
    make_folder(settings.output);
    make_folder(settings.checkpoint_dir);
    ::rmdir(settings.checkpoint_dir.c_str());  // That was only a test. It comes back with the first checkpoint.
    style = worker.on_terminal() ? Progress::Style::bar : Progress::Style::lines;
  }
  Progress progress(style);
  backend::avoid_graph_registration();
  Device device = worker.open_device(settings.device);
  progress.line("device " + device.description());
  if (device.kind() == "cpu" && settings.precision != backend::Precision::fp32)
    throw usage_error("--precision tf32 and bf16 need a GPU");

  const auto start = Clock::now();
  Dataset dataset = load_dataset(settings.data, {worker.rank(), worker.world_size(), settings.batch_size,
                                                 static_cast<std::uint64_t>(settings.seed)});
  for (const std::string& note : dataset.notes) progress.line(note);
  progress.line(cat("loaded the data in ", fixed(seconds_since(start), 3), " s"));
  StringMap identity = settings.identity();
  identity["data"] = dataset.fingerprint;
  require_agreement(worker, identity);
  const int status = Trainer(worker, device, progress, settings, dataset, identity).run();
  device.barrier();  // An earlier exit might end the job while rank 0 is saving.
  return status;
}

}  // namespace muster::train
