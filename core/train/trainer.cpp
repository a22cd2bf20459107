#include "train/trainer.hpp"

#include <unistd.h>

#include <cmath>
#include <csignal>

#include "base/format.hpp"
#include "train/checkpoints.hpp"
#include "train/learner.hpp"
#include "train/progress.hpp"
#include "train/safetensors.hpp"

namespace muster::train {
namespace {

constexpr std::size_t most_parameters = 1'000'000'000;
constexpr double seconds_between_check_ins = 0.05;
constexpr double most_steps_between_check_ins = 1000;

bool all_finite(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

class Trainer {
 public:
  Trainer(Worker& worker, Device& device, Progress& progress, const Settings& settings, Paths paths, Dataset dataset,
          std::vector<int> widths)
      : worker_(worker),
        device_(device),
        progress_(progress),
        settings_(settings),
        paths_(std::move(paths)),
        widths_(std::move(widths)),
        scale_(dataset.scale),
        checkpoints_(paths_.checkpoints, {{"data", dataset.fingerprint},
                                          {"--hidden", join(settings.hidden, ",")},
                                          {"--epochs", cat(settings.epochs)},
                                          {"--batch-size", cat(settings.batch_size)},
                                          {"--learning-rate", Json(settings.learning_rate).text()},
                                          {"--seed", cat(settings.seed)}}),
        learner_(worker, device, std::move(dataset), widths_),
        votes_(device.allocate<float>(vote_count)) {}

  int run() {
    restore();
    worker_.catch_stop_signals();
    Score score{};
    while (network().step() < last_step()) {
      if (const int signal = train_to_end_of_epoch(); signal != 0) return exit_status::after_signal(signal);
      score = learner_.evaluate();
      if (!std::isfinite(score.loss)) throw diverged();
      report_epoch(score);
    }
    const std::vector<float> parameters = network().parameters();
    if (leads()) write_results(parameters, score);
    return 0;
  }

 private:
  // What the ranks sum at a check-in, so that all take the same decision at the same step.
  enum Vote : std::uint8_t { loss, stop, save, steps_to_next, vote_count };

  Network& network() { return learner_.network(); }
  [[nodiscard]] bool leads() const { return worker_.rank() == 0; }
  [[nodiscard]] std::int64_t steps_per_epoch() const { return learner_.lanes().steps_per_epoch(); }
  [[nodiscard]] std::int64_t last_step() const { return steps_per_epoch() * settings_.epochs; }
  [[nodiscard]] std::string epoch_label(std::int64_t step) const {
    return cat("epoch ", (step - 1) / steps_per_epoch() + 1, '/', settings_.epochs);
  }

  Error diverged() {
    return failure("the loss is no longer finite by step ", network().step(), "; try a lower --learning-rate");
  }

  // Only rank 0 reads, so the nodes need no shared disk.
  void restore() {
    TrainingState state;
    if (leads()) {
      auto saved =
          checkpoints_.load(parameter_count(widths_), [this](const std::string& note) { progress_.line(note); });
      if (saved)
        progress_.line(cat("resuming from step ", saved->step, " of ", last_step(), ", saved in ",
                           checkpoints_.folder().string()));
      state = saved ? std::move(*saved) : initial_state(widths_, settings_.seed);
    }
    state.step = parse_integer(worker_.all_gather(cat(state.step)).front()).value_or(0);
    network().load(state);
  }

  // Returns the signal that stopped it, or 0.
  int train_to_end_of_epoch() {
    const AdamW optimizer{.learning_rate = static_cast<float>(settings_.learning_rate)};
    const std::int64_t first = network().step();
    const std::int64_t end = (first / steps_per_epoch() + 1) * steps_per_epoch();
    const auto start = Clock::now();
    epoch_loss_ = 0;
    while (network().step() < end) {
      const std::int64_t steps = std::min(steps_to_next_, end - network().step());
      const auto leg_start = Clock::now();
      for (std::int64_t step = 0; step < steps; ++step) {
        learner_.backpropagate();
        network().update(optimizer);
      }
      if (const int signal = check_in(steps, leg_start); signal != 0) return signal;
      const std::int64_t batch = learner_.lanes().batch_size();
      const std::int64_t skipped = first % steps_per_epoch() * batch;
      epoch_rows_ =
          static_cast<double>(std::min((network().step() - first) * batch, learner_.lanes().rows() - skipped));
      progress_.update(epoch_label(end),
                       1 - static_cast<double>(end - network().step()) / static_cast<double>(steps_per_epoch()),
                       "loss " + fixed(epoch_loss_ / epoch_rows_, 4));
    }
    rates_.push_back(epoch_rows_ / seconds_since(start));
    return 0;
  }

  // About twenty times a second, not at every step: reading from a GPU makes it wait.
  int check_in(std::int64_t steps, Clock::time_point since) {
    std::vector<float> votes(vote_count);
    votes[loss] = static_cast<float>(learner_.take_loss());
    votes[stop] = Worker::stop_signal() == 0 ? 0 : 1;
    if (leads()) {
      const double affordable = seconds_between_check_ins * static_cast<double>(steps) / seconds_since(since);
      votes[steps_to_next] = static_cast<float>(std::clamp(affordable, 1.0, most_steps_between_check_ins));
      votes[save] = Clock::now() - last_save_ >= settings_.checkpoint_every ? 1 : 0;
    }
    device_.upload(votes_.data(), votes);
    device_.all_reduce(votes_.data(), vote_count);
    votes = device_.download(votes_.data(), vote_count);

    if (!std::isfinite(votes[loss])) throw diverged();
    epoch_loss_ += votes[loss];
    steps_to_next_ = static_cast<std::int64_t>(votes[steps_to_next]);
    if (network().step() == last_step() || (votes[stop] == 0 && votes[save] == 0)) return 0;
    save_checkpoint();
    if (votes[stop] == 0) return 0;
    progress_.line(cat("stopped at step ", network().step(), "; the same command will resume from ",
                       checkpoints_.folder().string()));
    return Worker::stop_signal() == 0 ? SIGTERM : Worker::stop_signal();  // It may not have arrived here yet.
  }

  void save_checkpoint() {
    const TrainingState state = network().state();
    if (!all_finite(state.parameters) || !all_finite(state.variance)) throw diverged();
    if (leads()) checkpoints_.save(state);
    last_save_ = Clock::now();
  }

  void report_epoch(Score score) {
    const double training_loss = epoch_loss_ / epoch_rows_;
    progress_.line(cat(epoch_label(network().step()), "  loss ", fixed(training_loss, 4), "  held-out loss ",
                       fixed(score.loss, 4), "  accuracy ", fixed(score.accuracy, 4), "  ", fixed(rates_.back(), 0),
                       " samples/s"));
    if (leads())
      worker_.report_metrics(network().step(),
                             {{"train_loss", training_loss}, {"loss", score.loss}, {"accuracy", score.accuracy}});
  }

  // The first epoch warms up, so it counts only if it is the only one.
  [[nodiscard]] double median_rate() const {
    std::vector<double> rates(rates_.begin() + (rates_.size() > 1 ? 1 : 0), rates_.end());
    std::ranges::sort(rates);
    return (rates[(rates.size() - 1) / 2] + rates[rates.size() / 2]) / 2;
  }

  void write_results(const std::vector<float>& parameters, Score score) {
    if (!all_finite(parameters)) throw diverged();
    const Json metrics = Json::object({{"world_size", worker_.world_size()},
                                       {"device", device_.kind()},
                                       {"loss", score.loss},
                                       {"accuracy", score.accuracy},
                                       {"samples_per_second", std::round(median_rate())}});
    replace_file(paths_.output / "model.safetensors", encode_model(widths_, parameters, scale_));
    replace_file(paths_.output / "metrics.json", metrics.dump(2) + '\n');
    checkpoints_.clear();
    progress_.line(cat("wrote model.safetensors and metrics.json to ", paths_.output.string()));
  }

  Worker& worker_;
  Device& device_;
  Progress& progress_;
  const Settings& settings_;
  Paths paths_;
  std::vector<int> widths_;
  float scale_;
  Checkpoints checkpoints_;
  Learner learner_;
  Buffer<float> votes_;
  std::int64_t steps_to_next_ = 1;
  Clock::time_point last_save_ = Clock::now();
  double epoch_loss_ = 0;  // summed over epoch_rows_
  double epoch_rows_ = 0;
  std::vector<double> rates_;  // samples per second, of each epoch
};

std::vector<int> layer_widths(const Settings& settings, const Dataset& dataset) {
  std::vector<int> widths = {dataset.features};
  for (const int width : settings.hidden) widths.push_back(width);
  widths.push_back(dataset.classes);
  if (parameter_count(widths) > most_parameters) {
    throw usage_error("--hidden ", join(settings.hidden, ","), " makes ", parameter_count(widths),
                      " parameters; the limit is ", most_parameters);
  }
  return widths;
}

void require_same_data(Worker& worker, const Dataset& dataset, const Settings& settings) {
  const Strings all =
      worker.all_gather(cat(dataset.fingerprint, ' ', join(settings.hidden, ","), ' ', settings.epochs, ' ',
                            settings.batch_size, ' ', settings.seed, ' ', Json(settings.learning_rate).text()));
  const auto other = std::ranges::find_if(all, [&](const std::string& entry) { return entry != all.front(); });
  if (other != all.end())
    throw input_error("rank ", other - all.begin(),
                      " has other --data or settings than rank 0; expected the same on every node");
}

}  // namespace

int train(Worker& worker, const Settings& settings) {
  if (worker.rank() < 0) return 0;
  Paths paths = resolve_paths(settings, worker.topology());
  Progress::Style style = Progress::Style::silent;
  if (worker.rank() == 0) {
    make_folder(paths.output);
    make_folder(paths.checkpoints);
    ::rmdir(paths.checkpoints.c_str());  // That was only a test. It comes back with the first checkpoint.
    style = worker.on_terminal() ? Progress::Style::bar : Progress::Style::lines;
  }
  Progress progress(style);
  Device device = worker.open_device(settings.device);
  progress.line("device " + device.description());

  Dataset dataset = load_idx_dataset(
      paths.data, {worker.rank(), worker.world_size(), settings.batch_size, static_cast<std::uint64_t>(settings.seed)});
  require_same_data(worker, dataset, settings);
  std::vector<int> widths = layer_widths(settings, dataset);
  progress.line(cat(dataset.lanes.rows(), " training rows, ", dataset.held_out_rows, " held out",
                    dataset.split_off ? " (every tenth row)" : "", "; layers ", join(widths, "-"), "; batch ",
                    dataset.lanes.batch_size(), " over ", count_of(worker.world_size(), "rank")));
  return Trainer(worker, device, progress, settings, std::move(paths), std::move(dataset), std::move(widths)).run();
}

}  // namespace muster::train
