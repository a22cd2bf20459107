#include "trainer/loop/trainer.hpp"

#include <unistd.h>

#include <csignal>

#include "base/format.hpp"
#include "base/wire.hpp"
#include "trainer/features/giveaways.hpp"
#include "trainer/loop/checkpoints.hpp"
#include "trainer/loop/learner.hpp"
#include "trainer/loop/progress.hpp"
#include "trainer/loop/verdict.hpp"
#include "trainer/model/model.hpp"
#include "trainer/model/recipes.hpp"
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
  Layers layers = layers_for(encoding, settings.hidden);
  if (parameter_count(layers) > most_parameters)
    throw usage_error("--hidden ", join(settings.hidden, ","), " makes ", parameter_count(layers),
                      " parameters; the limit is ", most_parameters);
  const backend::Loss loss = encoding.is_regression() ? backend::Loss::squared_error : backend::Loss::cross_entropy;
  return {.layers = std::move(layers), .loss = loss, .precision = settings.precision};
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
                       join(widths_of(architecture_.layers), "-"), "; batch ", dataset_.lanes.batch_size(), " over ",
                       count_of(worker_.world_size(), "rank")));
    if (learner_.rows_are_pinned())
      progress_.line("the rows do not fit on the GPU, so each batch is read from pinned host memory");
    tell_of_idle_gpus();
    restore();
    worker_.catch_stop_signals();
    // A checkpoint from the end of an epoch was saved before that epoch was evaluated, so that comes first.
    const bool resumed_at_end_of_epoch = step() > 0 && step() % steps_per_epoch() == 0;
    bool is_over = false;
    if (resumed_at_end_of_epoch) is_over = finish_epoch();
    while (!is_over) {
      const int signal = train_to_end_of_epoch();
      if (signal != 0) return exit_status::after_signal(signal);
      is_over = finish_epoch();
    }
    if (settings_.patience > 0) {
      learner_.parameters().load(best_.parameters);
      score_ = learner_.evaluator().score();
    }
    std::vector<float> parameters = learner_.parameters().download();
    const Importances importances = learner_.evaluator().importances();
    if (leads()) write_results(std::move(parameters), importances);
    return 0;
  }

 private:
  // The positions in the vector that the ranks sum at a check-in.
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

  // A step's exchange takes at least 20 us however small it is, and a GPU does about 2 GFLOP in that time.
  void tell_of_idle_gpus() {
    constexpr double least_flops_of_a_gpu = 2e9;
    constexpr double flops_of_a_weight = 6;  // For each row: a multiply-add in each of three products.
    double weights = 0;
    for (const Layer& layer : architecture_.layers) {
      if (std::holds_alternative<DenseLayer>(layer)) weights += static_cast<double>(parameter_count({layer}));
    }
    const double flops = flops_of_a_weight * weights * dataset_.lanes.batch_size();
    const std::int64_t useful = std::max<std::int64_t>(1, std::llround(flops / least_flops_of_a_gpu));
    if (device_.kind() == "cpu" || worker_.world_size() <= useful) return;
    progress_.line(cat("a step is too small for ", worker_.world_size(),
                       " GPUs, which will mostly wait for each other; ", count_of(useful, "GPU"),
                       " would likely be faster (--procs-per-node), or raise --batch-size"));
  }

  // Only rank 0 reads, so the nodes need no shared disk.
  void restore() {
    Checkpoint start;
    if (leads()) start = newest_or_initial_checkpoint();
    start.state.step = parse_integer(worker_.all_gather(cat(start.state.step)).front()).value_or(0);
    best_ = std::move(start.best);
    // The release that saved it may have had another measure of the best epoch.
    if (worker_.all_gather(cat(best_.epoch)).front() != "0") {
      learner_.parameters().load(best_.parameters);
      best_.error = error_of(learner_.evaluator().score());
    }
    learner_.resume(start.state);
  }

  Checkpoint newest_or_initial_checkpoint() {
    const auto print_note = [this](const std::string& note) { progress_.line(note); };
    std::optional<Checkpoint> newest = checkpoints_.load(parameter_count(architecture_.layers), print_note);
    if (!newest) return {initial_state(architecture_.layers, settings_.seed)};
    progress_.line(cat("resuming from step ", newest->state.step, " of ", schedule_.total_steps, ", saved in ",
                       checkpoints_.folder().string()));
    return std::move(*newest);
  }

  // Returns the signal that stopped it, or 0.
  int train_to_end_of_epoch() {
    const std::int64_t first = step();
    const std::int64_t end = (first / steps_per_epoch() + 1) * steps_per_epoch();
    const std::int64_t batch = dataset_.lanes.batch_size();
    const std::int64_t rows_before_resuming = (first % steps_per_epoch()) * batch;
    const std::int64_t rows_to_train = dataset_.lanes.rows() - rows_before_resuming;
    const auto start = Clock::now();
    epoch_loss_ = 0;
    while (step() < end) {
      const auto steps = static_cast<int>(std::min(steps_to_next_, end - step()));
      const auto steps_start = Clock::now();
      learner_.train(steps);
      const int signal = check_in(steps, steps_start);
      if (signal != 0) return signal;
      epoch_rows_ = static_cast<double>(std::min((step() - first) * batch, rows_to_train));
      const double fraction_left = static_cast<double>(end - step()) / static_cast<double>(steps_per_epoch());
      progress_.update(epoch_label(end), 1 - fraction_left, "loss " + fixed(epoch_loss_ / epoch_rows_, 4));
    }
    throughputs_.push_back(epoch_rows_ / seconds_since(start));
    return 0;
  }

  // Saving and stopping are collective, so all ranks must decide on them at the same step. But a signal reaches each
  // rank at another moment, and their clocks differ. So the ranks check in: each fills in a vector of votes, an
  // all-reduce sums them, and all act on the sums. Here rank 1 has had a SIGTERM, so all three save and stop:
  //
  //               loss    stop    save    steps_to_next
  //     rank 0    41.2    0       0       120              Only rank 0 votes on what depends on a clock.
  //     rank 1    39.7    1       0       0
  //     rank 2    40.3    0       0       0
  //     sum      121.2    1       0       120
  //
  // Reading the sums waits for the GPU to run dry, so the ranks do not check in at every step. Rank 0 times the last
  // steps, and sets the number until the next check-in so that there are about twenty in a second.
  std::vector<float> sum_votes(int steps, Clock::time_point since) {
    std::vector<float> votes(vote_count);
    votes[loss] = static_cast<float>(learner_.take_loss());
    votes[stop] = Worker::stop_signal() == 0 ? 0 : 1;
    if (leads()) {
      const double affordable = seconds_between_check_ins * steps / seconds_since(since);
      votes[steps_to_next] = static_cast<float>(std::clamp(affordable, 1.0, most_steps_between_check_ins));
      const bool save_is_due = Clock::now() - last_save_ >= settings_.checkpoint_every;
      votes[save] = save_is_due ? 1 : 0;
    }
    device_.upload(votes_.data(), votes);
    device_.all_reduce(votes_.data(), vote_count);
    return device_.download(votes_.data(), vote_count);
  }

  // `steps` have been taken `since` that time. Returns the signal that stops the training, or 0.
  int check_in(int steps, Clock::time_point since) {
    const std::vector<float> votes = sum_votes(steps, since);
    if (!std::isfinite(votes[loss])) throw diverged();
    epoch_loss_ += votes[loss];
    steps_to_next_ = static_cast<std::int64_t>(votes[steps_to_next]);
    if (step() == schedule_.total_steps) return 0;  // Only the results are left to write, so it is better to finish.

    const bool must_stop = votes[stop] != 0;
    if (must_stop || votes[save] != 0) save_checkpoint();
    if (!must_stop) return 0;
    progress_.line(
        cat("stopped at step ", step(), "; the same command will resume from ", checkpoints_.folder().string()));
    // The signal that another rank voted for may not have reached this one yet.
    return Worker::stop_signal() == 0 ? SIGTERM : Worker::stop_signal();
  }

  void save_checkpoint() {
    const Checkpoint checkpoint{learner_.parameters().state(step()), best_};
    if (!all_finite(checkpoint.state.parameters) || !all_finite(checkpoint.state.variance)) throw diverged();
    if (leads()) checkpoints_.save(checkpoint);
    last_save_ = Clock::now();
  }

  // What the best epoch has least of. A rare class hardly moves the accuracy, so it goes by the AUC. The loss
  // only decides between equals, since it counts for less than a row.
  [[nodiscard]] double error_of(const Score& score) const {
    constexpr double overwhelming_share = 0.9;
    if (!score.classes || dataset_.encoding.model == ModelKind::mlp) return score.loss;
    const bool others_are_rare = score.classes->share_of(score.classes->commonest_class()) > overwhelming_share;
    const std::optional<double> auc = score.classes->auc();
    const double quality = others_are_rare ? auc.value_or(score.accuracy) : score.accuracy;
    return 1 - quality + score.loss / (1 + score.loss) / dataset_.held_out_rows;
  }

  // Evaluates and reports the epoch that has just ended. Returns whether training is over.
  bool finish_epoch() {
    score_ = learner_.evaluator().score();
    if (!std::isfinite(score_.loss)) throw diverged();
    report_epoch();
    if (settings_.patience == 0) return step() == schedule_.total_steps;

    const auto epoch = static_cast<int>(step() / steps_per_epoch());
    std::vector<float> parameters = learner_.parameters().download();  // This is collective, so every rank calls it.
    const bool is_best = best_.epoch == 0 || error_of(score_) < best_.error;
    if (leads() && is_best) best_ = {epoch, error_of(score_), std::move(parameters)};

    // Only rank 0 knows the best epoch from before a checkpoint, so all ranks follow its verdict.
    const bool seems_over = epoch - best_.epoch >= settings_.patience || epoch == settings_.epochs;
    const Strings verdicts = worker_.all_gather(seems_over ? "over" : "");
    if (verdicts.front() != "over") return false;
    const char* prefix = epoch < settings_.epochs ? "stopping early; " : "";
    progress_.line(cat(prefix, "keeping epoch ", best_.epoch, ", which did best on the held-out rows"));
    return true;
  }

  void report_epoch() {
    std::map<std::string, double> metrics = figures_of(score_, dataset_.encoding);
    // There are no training figures if this run resumed at the very end of the epoch.
    const bool has_trained = !throughputs_.empty();
    std::string line = epoch_label(step());
    if (has_trained) {
      metrics["train_loss"] = epoch_loss_ / epoch_rows_;
      line += "  loss " + fixed(metrics["train_loss"], 4);
    }
    const std::string quality = score_.classes ? "accuracy" : "rmse";
    line += cat("  held-out loss ", fixed(score_.loss, 4), "  ", quality, ' ', significant(metrics.at(quality), 4));
    if (has_trained) line += cat("  ", fixed(throughputs_.back(), 0), " samples/s");
    progress_.line(line);
    if (leads()) worker_.report_metrics(step(), metrics);
  }

  // The first epoch warms up, so it counts only if it is the only one.
  [[nodiscard]] double median_throughput() const {
    if (throughputs_.empty()) return 0;
    std::vector<double> sorted = throughputs_;
    if (sorted.size() > 1) sorted.erase(sorted.begin());
    std::ranges::sort(sorted);
    const double lower_middle = sorted[(sorted.size() - 1) / 2];
    const double upper_middle = sorted[sorted.size() / 2];
    return (lower_middle + upper_middle) / 2;
  }

  void write_results(std::vector<float> parameters, const Importances& importances) {
    if (!all_finite(parameters)) throw diverged();
    // A tuning service takes the last report as the model's score, so the kept epoch's figures are reported again.
    if (settings_.patience > 0) worker_.report_metrics(step() + 1, figures_of(score_, dataset_.encoding));
    for (const std::string& line : verdict_lines(score_, importances, dataset_.encoding)) progress_.line(line);
    Json metrics = verdict_json(score_, importances, dataset_.encoding);
    metrics.set("world_size", worker_.world_size());
    metrics.set("device", device_.kind());
    metrics.set("samples_per_second", std::llround(median_throughput()));
    const fs::path output = settings_.output;
    replace_file(output / model_file_name,
                 encode_model({dataset_.encoding, architecture_.layers, std::move(parameters)}));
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
  std::vector<double> throughputs_;  // samples per second, of each epoch
};

// The defaults depend on the data and on the checkpoint, whose paths are among the settings.
Settings choose_settings(Worker& worker, const ReadSettings& read_settings) {
  const Settings paths = with_real_paths(read_settings({}), worker.topology());
  Defaults defaults;
  if (worker.rank() == 0) defaults = Defaults::of(Checkpoints::settings_in(paths.checkpoint_dir), paths.data.data);
  defaults = wire::decode<Defaults>(worker.all_gather(wire::encode(defaults)).front());
  return with_real_paths(read_settings(defaults), worker.topology());
}

// Before the data is loaded, which may take long.
void require_precision(Device& device, backend::Precision precision) {
  const backend::Instance& instance = backend_of(device);
  if (const backend::Failure reason = instance.table->use_precision(instance.self, precision))
    throw usage_error("--precision: ", reason);
}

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

int train(Worker& worker, const ReadSettings& read_settings) {
  if (worker.rank() < 0) return 0;  // This replica has a role that does not train.
  Settings settings = choose_settings(worker, read_settings);
  Progress::Style style = Progress::Style::silent;
  if (worker.rank() == 0) {
    // Making the folders now shows a bad path before any time is spent on training. The checkpoint folder is removed
    // again if it is empty, and comes back with the first checkpoint.
    make_folder(settings.output);
    make_folder(settings.checkpoint_dir);
    ::rmdir(settings.checkpoint_dir.c_str());
    style = worker.on_terminal() ? Progress::Style::bar : Progress::Style::lines;
  }
  Progress progress(style);
  backend::avoid_graph_registration();
  Device device = worker.open_device(settings.device);
  progress.line("device " + device.description());
  require_precision(device, settings.precision);

  const auto start = Clock::now();
  const Share share{.rank = worker.rank(),
                    .world_size = worker.world_size(),
                    .batch_size = settings.batch_size,
                    .seed = static_cast<std::uint64_t>(settings.seed)};
  Dataset dataset = load_dataset(settings.data, share);
  for (const std::string& note : dataset.notes) progress.line(note);
  progress.line(cat("loaded the data in ", fixed(seconds_since(start), 3), " s"));
  if (const Strings names = find_giveaways(dataset); !names.empty()) {
    progress.line(cat("warning: the label can be told from ", listed(names), " alone; if new rows will not have ",
                      "such a column, or it is filled in afterwards, --drop it"));
  }
  settings = fitted_to(dataset, settings);
  StringMap identity = settings.identity();
  identity["data"] = dataset.fingerprint;
  // A checkpoint may be resumed in another precision, but the ranks of one job exchange values of the same size.
  StringMap shared_by_ranks = identity;
  shared_by_ranks["--precision"] = cat(static_cast<int>(settings.precision));
  require_agreement(worker, shared_by_ranks);
  const int status = Trainer(worker, device, progress, settings, dataset, identity).run();
  device.barrier();  // An earlier exit might end the job while rank 0 is saving.
  return status;
}

}  // namespace muster::train
