// One list of cases for every backend, against plain loops in double precision.
#include <gtest/gtest.h>

#include <atomic>
#include <bit>
#include <cmath>
#include <csignal>
#include <numeric>
#include <thread>

#include "base/files.hpp"
#include "base/library.hpp"
#include "base/seeded.hpp"
#include "process/gpus.hpp"
#include "support.hpp"
#include "trainer/loop/schedule.hpp"
#include "trainer/model/network.hpp"
#include "worker/backend_instance.hpp"

namespace muster {
namespace {

using backend::DenseShape;
using backend::Loss;
using backend::LossTotals;
using backend::Precision;
using backend::Table;
using Floats = std::vector<float>;
using Doubles = std::vector<double>;

constexpr float guard = 12288;
const std::vector<DenseShape> odd_shapes = {{0, 3, 2},       {1, 1, 2},     {3, 17, 5},   {33, 65, 31},
                                            {130, 257, 301}, {40, 110, 90}, {5, 1025, 70}};
// A regression's last layer, a classifier's, and one whose rows are aligned, as the fastest GPU products need.
const std::vector<DenseShape> real_shapes = {{64, 32, 1}, {256, 256, 10}, {256, 784, 512}};
// A GPU sums their columns in slices.
const std::vector<DenseShape> tall_shapes = {{777, 72, 80}, {530, 33, 65}};

// With strides, so that one function serves every transposition.
Doubles product(int m, int n, int k, const auto& a, std::pair<int, int> a_strides, const auto& b,
                std::pair<int, int> b_strides) {
  Doubles c(std::size_t{1} * m * n);
  for (int at = 0; at < m * n; ++at) {
    for (int inner = 0; inner < k; ++inner) {
      c[at] += 1.0 * a[at / n * a_strides.first + inner * a_strides.second] *
               b[inner * b_strides.first + at % n * b_strides.second];
    }
  }
  return c;
}

Doubles dense(DenseShape shape, const auto& x, const auto& w, const auto& bias, bool relu) {
  Doubles y = product(shape.rows, shape.outputs, shape.inputs, x, {shape.inputs, 1}, w, {1, shape.inputs});
  for (std::size_t at = 0; at < y.size(); ++at)
    y[at] = std::max(y[at] + bias[at % shape.outputs], relu ? 0.0 : -HUGE_VAL);
  return y;
}

Doubles column_sums(const Floats& matrix, int rows, int width) {
  return product(width, 1, rows, matrix, {1, width}, Floats{1}, {0, 0});
}

double silu(double x) { return x / (1 + std::exp(-x)); }

// What a row of its column's table counts for in a cell's vector.
double weight_of_row(const backend::EmbeddedColumn& column, double cell, int row) {
  if (!column.is_number) return cell == row ? 1 : 0;
  const int bins = column.rows - 1;
  if (std::isnan(cell) || row == bins) return std::isnan(cell) && row == bins ? 1 : 0;
  const double covered = std::clamp(cell - row, row == 0 ? -HUGE_VAL : 0, row == bins - 1 ? HUGE_VAL : 1);
  return row < bins / 2 ? covered - 1 : covered;
}

Doubles embed(const train::EmbeddingLayer& layer, const Doubles& cells, const double* tables) {
  Doubles y;
  for (std::size_t at = 0; at < cells.size(); ++at) {
    const backend::EmbeddedColumn& column = layer.columns[at % layer.columns.size()];
    for (int output = 0; output < column.width; ++output) {
      double& sum = y.emplace_back();
      for (int row = 0; row < column.rows; ++row)
        sum += weight_of_row(column, cells[at], row) * tables[column.first_parameter + row * column.width + output];
    }
  }
  return y;
}

// Returns the summed loss, and leaves its gradient in `logits`.
double cross_entropy(Doubles& logits, const Floats& labels, int classes) {
  double loss = 0;
  for (std::size_t row = 0; row < labels.size(); ++row) {
    const std::span values(&logits[row * classes], classes);
    const double largest = std::ranges::max(values);
    for (double& value : values) value -= largest;
    double sum = 0;
    for (const double value : values) sum += std::exp(value);
    loss += std::log(sum) - values[static_cast<int>(labels[row])];
    for (double& value : values) value = std::exp(value) / sum;
    values[static_cast<int>(labels[row])] -= 1;
  }
  return loss;
}

float to_bf16(float value) { return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0xFFFF0000U); }

// Tensor cores cut each partial sum off toward zero, so the error of a long sum grows with its length.
double tolerance_of_sum(int terms) { return 2e-5 * std::max(1.0, terms / 256.0); }

fs::path stand_in() { return own_executable().parent_path() / "stand_in/cuda.so"; }

// A parameter is such as cuda_bf16. `standin` is the CUDA backend's code on the CPU: see tests/stand_in.
class Kernels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string name = split(GetParam(), "_").front();
    const backend::Options options{.rank = 0, .world_size = 1, .local_rank = 0, .threads = 2, .timeout_ms = 60000};
    if (name == "standin") {
      if (!fs::exists(stand_in())) GTEST_SKIP() << "this build has no CUDA";
      device_ = std::make_unique<Device>(std::make_shared<backend::Instance>(stand_in(), "cuda", options));
    } else if (name == "cuda") {
      if (visible_gpus(current_environment()).empty()) GTEST_SKIP() << "there is no GPU";
      device_ = std::make_unique<Device>(backend::open(DeviceChoice::cuda, options, {}));
    } else {
      if (precision() == Precision::bf16 && !contains(read_file("/proc/cpuinfo").value_or(""), "avx512_bf16"))
        GTEST_SKIP() << "this processor has no bf16";
      device_ = std::make_unique<Device>(backend::open(DeviceChoice::cpu, options, {}));
    }
    if (precision() != Precision::fp32 && contains(device().description(), "sm_75"))
      GTEST_SKIP() << "this GPU has only fp32";
    call(&Table::use_precision, precision());
  }

  static Precision precision() {
    if (GetParam().ends_with("fp32")) return Precision::fp32;
    return GetParam().ends_with("tf32") ? Precision::tf32 : Precision::bf16;
  }
  static bool is_narrow() { return precision() == Precision::bf16 && GetParam() != "cpu_bf16"; }
  Device& device() { return *device_; }
  void call(auto function, auto... arguments) { backend_of(device()).call(function, arguments...); }

  // Exact in every precision, so that only the results are rounded.
  Floats random(int count, float scale = 1) {
    Floats values(count);
    for (float& value : values) value = scale * random_.symmetric();
    if (precision() != Precision::fp32) std::ranges::transform(values, values.begin(), to_bf16);
    return values;
  }
  Floats labels(int rows, int classes) {
    Floats values(rows);
    for (float& value : values) value = static_cast<float>(random_.next() % classes);
    return values;
  }

  // Followed by a guard, which expect() checks.
  float* put(Floats values) {
    values.push_back(guard);
    return buffers_.emplace_back(device().copy_of(values)).data();
  }
  // In the precision's type.
  void* put_values(const Floats& values) {
    void* memory = put(values);
    call(&Table::round, put(values), memory, values.size() + 1);
    return memory;
  }

  void expect(const float* memory, const Doubles& want, double tolerance) {
    compare(device().download(memory, want.size() + 1), want, tolerance);
  }
  Floats values_at(const void* memory, std::size_t count) {
    if (!is_narrow()) return device().download(static_cast<const float*>(memory), count);
    Floats values;
    for (const std::uint32_t bits : device().download(static_cast<const std::uint16_t*>(memory), count))
      values.push_back(std::bit_cast<float>(bits << 16U));
    return values;
  }
  void expect_values(const void* memory, const Doubles& want, double tolerance) {
    compare(values_at(memory, want.size() + 1), want, tolerance + (is_narrow() ? 0x1p-8 : 0));
  }

  // Takes a table's two batches, one by an order and features, and one as it is stored. Returns the sealed table.
  backend::SealedTable check_batches(std::size_t table_bytes) {
    const Buffer<float> memory(backend_of(device()).allocate(&Table::allocate_table, table_bytes), 9);
    device().upload(memory.data(), {0.5F, 0, 7, 1.5F, 1, 8, 2.5F, 1, 9});
    backend::SealedTable table{};
    call(&Table::seal_table, memory.data(), &table);
    const auto order = device().copy_of(std::vector<std::int32_t>{1, 1, 1, 2, 0});
    const auto cursor = device().copy_of(std::vector<std::int32_t>{1});
    const auto features = device().copy_of(std::vector<backend::Feature>{{1, 0}, {1, 1}, {0, -1}});
    backend::Batch batch{
        table.rows,    3, order.data(), cursor.data(), 3, 2, features.data(), 3, 4, put_values(Floats(8, 5)),
        put(Floats(2))};
    call(&Table::load_batch, batch);
    expect_values(batch.inputs, {0, 1, 2.5, 5, 1, 0, 0.5, 5}, 0);
    expect(batch.labels, {9, 7}, 0);
    batch = {.table = table.rows,
             .stored_width = 3,
             .rows = 2,
             .width = 2,
             .pitch = 2,
             .inputs = put_values(Floats(4)),
             .labels = batch.labels};
    call(&Table::load_batch, batch);
    expect_values(batch.inputs, {0.5, 0, 1.5, 1}, 0);
    return table;
  }

 private:
  static void compare(const Floats& got, const Doubles& want, double tolerance) {
    EXPECT_EQ(got.back(), guard);
    for (std::size_t at = 0; at < want.size(); ++at) {
      ASSERT_TRUE(std::abs(got[at] - want[at]) <= tolerance * (1 + std::abs(want[at])))  // False for NaN.
          << "at " << at << ": " << got[at] << ", not " << want[at];
    }
  }

  std::unique_ptr<Device> device_;
  std::vector<Buffer<float>> buffers_;
  Seeded random_{1};
};

TEST_P(Kernels, DenseLayers) {
  std::vector<DenseShape> shapes = odd_shapes;
  shapes.insert(shapes.end(), real_shapes.begin(), real_shapes.end());
  shapes.insert(shapes.end(), tall_shapes.begin(), tall_shapes.end());
  for (const DenseShape shape : shapes) {
    const auto [rows, inputs, outputs] = shape;
    SCOPED_TRACE(cat(rows, " x ", inputs, " x ", outputs));
    const Floats x = random(rows * inputs);
    const Floats w = random(outputs * inputs);
    const Floats bias = random(outputs);
    const Floats dy = random(rows * outputs);
    for (const bool relu : {false, true}) {
      void* y = put_values(Floats(dy.size(), NAN));
      call(&Table::dense_forward, shape, put_values(x), put_values(w), put_values(bias), y, relu);
      // In bf16 it may be rounded before the bias too.
      expect_values(y, dense(shape, x, w, bias, relu), tolerance_of_sum(inputs) + (is_narrow() ? 0x1p-8 : 0));
    }

    float* dw = put(Floats(w.size(), NAN));
    float* dbias = put(Floats(bias.size(), NAN));
    void* dx = put_values(Floats(x.size(), NAN));
    backend::DenseGradients gradients{put_values(dy), dw, dbias, dx};
    call(&Table::dense_backward, shape, put_values(x), put_values(w), gradients);
    expect(dw, product(outputs, inputs, rows, dy, {1, outputs}, x, {inputs, 1}), tolerance_of_sum(rows));
    expect(dbias, column_sums(dy, rows, outputs), tolerance_of_sum(rows));
    Doubles want = product(rows, inputs, outputs, dy, {outputs, 1}, w, {inputs, 1});
    expect_values(dx, want, tolerance_of_sum(outputs));

    gradients.earlier_dbias = put(Floats(inputs, NAN));
    call(&Table::dense_backward, shape, put_values(x), put_values(w), gradients);
    for (std::size_t at = 0; at < want.size(); ++at) want[at] *= x[at] > 0 ? 1 : 0;
    expect_values(dx, want, tolerance_of_sum(outputs));
    expect(gradients.earlier_dbias, column_sums(values_at(dx, want.size()), rows, inputs), 5 * tolerance_of_sum(rows));
  }
}

// Its columns have fewer categories than the batch has rows, more than that, and numbers with gaps.
TEST_P(Kernels, GradientsOfEmbeddings) {
  train::EmbeddingLayer layer;
  layer.add_column(3, 6, /*is_number=*/false);
  layer.add_column(500, 16, /*is_number=*/false);
  layer.add_column(9, 3, /*is_number=*/true);
  const auto columns = device().copy_of(layer.columns);
  for (const int rows : {0, 5, 150}) {
    const Floats few = labels(rows, 3);
    const Floats many = labels(rows, 500);
    const Floats positions = random(rows, 6);
    Floats cells;
    for (int row = 0; row < rows; ++row)
      cells.insert(cells.end(), {few[row], many[row % 100], row % 7 == 3 ? NAN : positions[row] + 4});
    const Floats dy = random(rows * layer.outputs);
    Doubles want(layer.parameters);
    for (int at = 0; at < 3 * rows; ++at) {
      const backend::EmbeddedColumn& column = layer.columns[at % 3];
      for (int within = 0; within < column.rows * column.width; ++within) {
        want[column.first_parameter + within] +=
            weight_of_row(column, cells[at], within / column.width) *
            dy[at / 3 * layer.outputs + column.first_output + within % column.width];
      }
    }
    float* dtables = put(Floats(layer.parameters, NAN));
    const backend::Embedding embedding{columns.data(), 3, layer.parameters, nullptr, put(cells)};
    call(&Table::embed_backward, embedding, rows, layer.outputs, put_values(dy), dtables);
    expect(dtables, want, 1e-4);
  }
}

TEST_P(Kernels, SiluDropsItsShareAndKeepsTheMean) {
  constexpr int rows = 37;
  constexpr int width = 301;
  const Floats x = random(rows * width, 20);
  std::vector<std::uint32_t> seeds(rows);
  std::iota(seeds.begin(), seeds.end(), 0);
  const auto row_seeds = device().copy_of(seeds);
  for (const float dropout : {0.0F, 0.25F}) {
    void* values = put_values(x);
    void* slopes = put_values(Floats(x.size(), NAN));
    call(&Table::silu_forward, backend::Silu{rows, width, 0.25F, dropout > 0 ? row_seeds.data() : nullptr, 1}, values,
         slopes);
    void* gradients = put_values(Floats(x.size(), 2));
    call(&Table::silu_backward, x.size(), slopes, gradients);

    const Floats got = values_at(values, x.size());
    Doubles want;
    Doubles want_gradients;
    for (std::size_t at = 0; at < x.size(); ++at) {
      const double factor = got[at] == 0 ? 0 : 1 / (1.0 - dropout);
      want.push_back(factor * silu(x[at]));
      want_gradients.push_back(2 * factor * (silu(x[at] + 1e-6) - silu(x[at] - 1e-6)) / 2e-6);
    }
    expect_values(values, want, 1e-6);
    expect_values(gradients, want_gradients, 1e-5);
    EXPECT_NEAR(static_cast<double>(std::ranges::count(got, 0.0F)) / rows / width, dropout, 0.015);
  }
}

TEST_P(Kernels, CrossEntropy) {
  for (const auto [rows, spread, classes] : odd_shapes) {
    const Floats logits = random(rows * classes, static_cast<float>(spread));
    const Floats answers = labels(rows, classes);
    double correct = 0;
    for (std::size_t row = 0; row < answers.size(); ++row) {
      const std::span values(&logits[row * classes], classes);
      correct += std::ranges::max_element(values) - values.begin() == static_cast<int>(answers[row]) ? 1 : 0;
    }
    Doubles gradient(logits.begin(), logits.end());
    const double loss = cross_entropy(gradient, answers, classes);
    for (double& value : gradient) value /= 2;

    void* memory = put_values(logits);
    const auto totals = device().copy_of(std::vector<LossTotals>{{1, 2}});
    call(&Table::loss, Loss::cross_entropy, backend::Outputs{memory, rows, classes, classes}, put(answers), 0.5F,
         totals.data());
    expect_values(memory, gradient, 1e-6);
    EXPECT_NEAR(device().download(totals.data(), 1)[0].loss, 1 + loss, 1e-6 * (1 + loss));
    EXPECT_EQ(device().download(totals.data(), 1)[0].correct, 2 + correct);
  }
}

TEST_P(Kernels, SquaredError) {
  constexpr int rows = 70001;  // More than one launch takes.
  const Floats outputs = random(rows);
  const Floats answers = random(rows);
  Doubles gradient;
  double loss = 0;
  for (int row = 0; row < rows; ++row) loss += std::pow(gradient.emplace_back(1.0 * outputs[row] - answers[row]), 2);
  void* memory = put_values(outputs);
  const auto totals = device().allocate<LossTotals>(1);
  call(&Table::loss, Loss::squared_error, backend::Outputs{memory, rows, 1, 1}, put(answers), 0.5F, totals.data());
  expect_values(memory, gradient, 1e-6);
  EXPECT_NEAR(device().download(totals.data(), 1)[0].loss, loss, 1e-6 * loss);
}

TEST_P(Kernels, NanReachesTheLoss) {
  for (const Loss loss : {Loss::cross_entropy, Loss::squared_error}) {
    const auto totals = device().allocate<LossTotals>(1);
    call(&Table::loss, loss, backend::Outputs{put_values({NAN, 1, 2, 3}), 2, loss == Loss::squared_error ? 1 : 2, 2},
         put({0, 0}), 1.0F, totals.data());
    EXPECT_TRUE(std::isnan(device().download(totals.data(), 1)[0].loss));
  }
}

TEST_P(Kernels, Optimizers) {
  constexpr int count = 35001;
  const Floats start = random(count);
  Doubles by_adamw(start.begin(), start.end());
  Doubles by_sgd = by_adamw;
  Doubles mean(count);
  Doubles variance(count);
  Doubles velocity(count);
  const std::array memory = {put(start), put(Floats(count)), put(Floats(count)), put(start), put(Floats(count))};
  for (int step = 1; step <= 3; ++step) {
    const Floats gradient = random(count);
    device().adamw({.learning_rate = 0.1F}, step, memory[0], put(gradient), memory[1], memory[2], count);
    device().sgd({0.1F, 0.8F, 0.01F}, memory[3], put(gradient), memory[4], count);
    for (int at = 0; at < count; ++at) {
      mean[at] = 0.9 * mean[at] + 0.1 * gradient[at];
      variance[at] = 0.999 * variance[at] + 0.001 * gradient[at] * gradient[at];
      by_adamw[at] -= 0.1 * (0.01 * by_adamw[at] + mean[at] / (1 - std::pow(0.9, step)) /
                                                       (std::sqrt(variance[at] / (1 - std::pow(0.999, step))) + 1e-8));
      velocity[at] = 0.8 * velocity[at] + gradient[at] + 0.01 * by_sgd[at];
      by_sgd[at] -= 0.1 * velocity[at];
    }
  }
  expect(memory[0], by_adamw, 1e-5);
  expect(memory[1], mean, 1e-6);
  expect(memory[3], by_sgd, 1e-6);
}

TEST_P(Kernels, Batches) { EXPECT_FALSE(check_batches(9 * sizeof(float)).is_pinned); }

class GpuKernels : public Kernels {
 protected:
  // Takes the GPU's memory until less than two blocks are left.
  std::vector<Buffer<std::byte>> fill_gpu(std::size_t block_bytes) {
    std::vector<Buffer<std::byte>> blocks;
    const std::string error = error_of([&] {
      while (true) blocks.push_back(device().allocate<std::byte>(block_bytes));
    });
    EXPECT_THAT(error, testing::HasSubstr("out of memory"));
    if (!blocks.empty()) blocks.pop_back();
    return blocks;
  }
};

TEST_P(GpuKernels, ATableThatDoesNotFitIsPinned) {
  constexpr std::size_t block_bytes = std::size_t{256} << 20U;
  const auto ballast = fill_gpu(block_bytes);
  EXPECT_TRUE(check_batches(block_bytes).is_pinned);
}

// The reference for whole networks.
struct Problem {
  static constexpr int rows = 9;
  train::Layers layers;
  Floats x;
  Floats answers;

  [[nodiscard]] int columns() const { return static_cast<int>(x.size()) / rows; }

  [[nodiscard]] Floats table() const {
    Floats stored;
    for (int at = 0; at < std::ssize(x); ++at) {
      stored.push_back(x[at]);
      if ((at + 1) % columns() == 0) stored.push_back(answers[at / columns()]);
    }
    return stored;
  }

  [[nodiscard]] double loss(const Doubles& parameters) const {
    Doubles values(x.begin(), x.end());
    const double* weights = parameters.data();
    for (const train::Layer& layer : layers) {
      if (const auto* embedding = std::get_if<train::EmbeddingLayer>(&layer)) {
        values = embed(*embedding, values, weights);
      } else if (const auto* linear = std::get_if<train::DenseLayer>(&layer)) {
        const double* bias = weights + std::ptrdiff_t{linear->inputs} * linear->outputs;
        values = dense({rows, linear->inputs, linear->outputs}, values, weights, bias, linear->has_relu);
      } else if (std::holds_alternative<train::SiluLayer>(layer)) {
        std::ranges::transform(values, values.begin(), silu);
      }
      weights += train::parameter_count({layer});
    }
    return cross_entropy(values, answers, train::outputs_of(layers.back()));
  }

  [[nodiscard]] Doubles finite_differences(Doubles parameters) const {
    Doubles gradient;
    for (double& parameter : parameters) {
      parameter += 1e-6;
      const double above = loss(parameters);
      parameter -= 2e-6;
      gradient.push_back((above - loss(parameters)) / 2e-6);
      parameter += 1e-6;
    }
    return gradient;
  }
};

class NetworkKernels : public Kernels {
 protected:
  void expect_steps_to_follow_finite_differences(const Problem& problem);
};

// With several buckets and a schedule, and where the backend can, from a recording.
void NetworkKernels::expect_steps_to_follow_finite_differences(const Problem& problem) {
  constexpr int rows = Problem::rows;
  const Floats start = random(static_cast<int>(train::parameter_count(problem.layers)), 0.5F);
  Doubles want(start.begin(), start.end());
  train::Network network(device(), {problem.layers, Loss::cross_entropy, precision(), 1}, rows);
  network.parameters().load(start);
  const train::Schedule schedule{Sgd{0.004F, 0}, 3};
  const auto rates = device().copy_of(std::vector{schedule.rates(0), schedule.rates(1), schedule.rates(2)});
  const auto cursor = device().allocate<std::int32_t>(1);
  const auto totals = device().allocate<LossTotals>(1);
  const backend::Update optimizer{.rule = schedule.rule(), .schedule = rates.data(), .cursor = cursor.data()};
  const auto step = [&, table = put(problem.table())](const backend::Update* update) {
    network.forward({.table = table, .stored_width = problem.columns() + 1, .rows = rows});
    network.score(1, totals.data());
    network.backward(update);
    if (update != nullptr) call(&Table::finish_step, cursor.data());
  };
  const double tolerance = precision() == Precision::fp32 ? 1e-5 : 0.05;
  step(nullptr);
  expect(put(network.parameters().summed_gradient()), problem.finite_differences(want), tolerance);

  step(&optimizer);
  bool recording = false;
  call(&Table::begin_recording, &recording);
  step(&optimizer);
  if (recording) {
    call(&Table::end_recording);
    call(&Table::replay, 2);
  } else {
    step(&optimizer);
  }
  EXPECT_EQ(recording, device().kind() == "cuda");
  for (const double rate : {0.004 / 3, 0.008 / 3, 0.004}) {
    const Doubles gradient = problem.finite_differences(want);
    for (std::size_t at = 0; at < want.size(); ++at) want[at] -= rate * gradient[at];
  }
  expect(put(network.parameters().download()), want, tolerance / 20);
}

TEST_P(NetworkKernels, AnMlpFollowsFiniteDifferences) {
  const train::Layers layers = train::mlp_layers({7}, {11, 6, 4});
  expect_steps_to_follow_finite_differences({layers, random(Problem::rows * 7), labels(Problem::rows, 4)});
}

// Its cells are a category, a number with five bins that also has gaps and values beyond them, and one with one bin.
TEST_P(NetworkKernels, ATabularOneFollowsFiniteDifferences) {
  train::EmbeddingLayer embedding;
  embedding.add_column(4, 3, /*is_number=*/false);
  embedding.add_column(6, 5, /*is_number=*/true);
  embedding.add_column(2, 1, /*is_number=*/true);
  const Floats cells = {0, -0.5, 0,   3,  0.25, 1, 1, 1, 0.5, 1, 1.75, NAN, 0, 2.5,
                        2, 3,    3.5, -1, 1,    5, 0, 0, 6.5, 1, 3,    NAN, 0};
  const train::Layers layers = train::tabular_layers(embedding, {11, 6, 4}, /*dropout=*/0.5F);
  expect_steps_to_follow_finite_differences({layers, cells, labels(Problem::rows, 4)});
}

auto all_backends() {
  return testing::Values("cpu_fp32", "cpu_bf16", "standin_fp32", "standin_tf32", "standin_bf16", "cuda_fp32",
                         "cuda_tf32", "cuda_bf16");
}

INSTANTIATE_TEST_SUITE_P(Backends, Kernels, all_backends(), [](const auto& test) { return test.param; });

INSTANTIATE_TEST_SUITE_P(Backends, NetworkKernels, all_backends(), [](const auto& test) { return test.param; });

INSTANTIATE_TEST_SUITE_P(Backends, GpuKernels, testing::Values("standin_fp32", "cuda_fp32"),
                         [](const auto& test) { return test.param; });

std::atomic<int> signals_on_stack = 0;
std::atomic<int> signals_off_stack = 0;
const char* stack_of_test = nullptr;

void note_stack(int /*signal*/) {
  constexpr std::ptrdiff_t stack_size = 8 << 20;
  const auto* frame = static_cast<const char*>(__builtin_frame_address(0));
  if (std::abs(stack_of_test - frame) < stack_size) {
    ++signals_on_stack;
  } else {
    ++signals_off_stack;
  }
}

// The layer has so many outputs that oneDNN's kernel moves its stack to the heap.
TEST(Cpu, ASignalHandlerNeverRunsInsideAProduct) {
  constexpr DenseShape shape{64, 256, 2048};
  const backend::Options options{.rank = 0, .world_size = 1, .local_rank = 0, .threads = 1, .timeout_ms = 60000};
  Device device(backend::open(DeviceChoice::cpu, options, {}));
  const Floats zeros(std::size_t{1} * shape.inputs * shape.outputs);
  Floats results(zeros.size());
  stack_of_test = static_cast<const char*>(__builtin_frame_address(0));
  const auto handler_before = std::signal(SIGUSR1, note_stack);
  {
    const std::jthread sender([target = ::pthread_self()](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        ::pthread_kill(target, SIGUSR1);
        std::this_thread::sleep_for(std::chrono::microseconds(50));
      }
    });
    for (int products = 0; products < 100 || signals_on_stack == 0; ++products) {
      backend_of(device).call(&Table::dense_backward, shape, zeros.data(), zeros.data(),
                              backend::DenseGradients{zeros.data(), results.data(), results.data(), results.data()});
    }
  }
  std::ignore = std::signal(SIGUSR1, handler_before);
  EXPECT_EQ(signals_off_stack, 0);
}

TEST(StandIn, AWaitForARankThatNeverComesHasADeadline) {
  if (!fs::exists(stand_in())) GTEST_SKIP() << "this build has no CUDA";
  backend::Instance gpu(stand_in(), "cuda", {.rank = 0, .world_size = 2, .local_rank = 0, .timeout_ms = 50});
  backend::MeetingId id{};
  gpu.call(&Table::make_id, &id);
  EXPECT_THAT(error_of([&] { gpu.call(&Table::connect, &id); }), testing::HasSubstr("did not finish within"));
  EXPECT_THAT(error_of([&] { gpu.call(&Table::replay, 1); }), testing::HasSubstr("after its earlier failure"));
}

TEST(StandIn, DeviceMemoryFaultsOnTheHost) {
  if (!fs::exists(stand_in())) GTEST_SKIP() << "this build has no CUDA";
  Device gpu(std::make_shared<backend::Instance>(stand_in(), "cuda", backend::Options{0, 1, 0, 1, 60000}));
  const Buffer<float> memory = gpu.allocate<float>(1);
  EXPECT_EXIT(*static_cast<volatile float*>(memory.data()) = 1, testing::KilledBySignal(SIGSEGV), "");
}

}  // namespace
}  // namespace muster
