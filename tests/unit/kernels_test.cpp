// One list of cases for every backend, against plain loops in double precision.
#include <gtest/gtest.h>

#include <cmath>

#include "base/library.hpp"
#include "base/seeded.hpp"
#include "process/resources.hpp"
#include "train/network.hpp"
#include "worker/backend_instance.hpp"

namespace muster {
namespace {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;

constexpr float guard = 12345;
const std::vector<DenseShape> odd_shapes = {{0, 3, 2}, {1, 1, 2}, {3, 17, 5}, {33, 65, 31}, {130, 257, 301}};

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

// Returns the summed loss, and leaves its gradient in `logits`.
double cross_entropy(Doubles& logits, const Floats& labels, int classes) {
  double loss = 0;
  for (std::size_t row = 0; row < labels.size(); ++row) {
    const std::span values(&logits[row * classes], classes);
    double sum = 0;
    for (const double value : values) sum += std::exp(value);
    loss += std::log(sum) - values[static_cast<int>(labels[row])];
    for (double& value : values) value = std::exp(value) / sum;
    values[static_cast<int>(labels[row])] -= 1;
  }
  return loss;
}

class Kernels : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (std::string_view(GetParam()) == "cuda" && visible_gpus(current_environment()).empty())
      GTEST_SKIP() << "there is no GPU";
    device_ = std::make_unique<Device>(std::make_shared<backend::Instance>(library_folder() / "backends", GetParam(),
                                                                           backend::Options{0, 1, 0, 2, 60000}));
  }

  Device& device() { return *device_; }

  Floats random(int count, float scale = 1) {
    Floats values(count);
    for (float& value : values) value = scale * random_.symmetric();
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

  void expect(const float* memory, const Doubles& want, double tolerance) {
    const Floats got = device().download(memory, want.size() + 1);
    EXPECT_EQ(got.back(), guard);
    for (std::size_t at = 0; at < want.size(); ++at) {
      ASSERT_TRUE(std::abs(got[at] - want[at]) <= tolerance * (1 + std::abs(want[at])))  // False for NaN.
          << "at " << at << ": " << got[at] << ", not " << want[at];
    }
  }

 private:
  std::unique_ptr<Device> device_;
  std::vector<Buffer<float>> buffers_;
  Seeded random_{1};
};

TEST_P(Kernels, DenseLayers) {
  for (const DenseShape shape : odd_shapes) {
    const auto [rows, inputs, outputs] = shape;
    SCOPED_TRACE(cat(rows, " x ", inputs, " x ", outputs));
    const Floats x = random(rows * inputs);
    const Floats w = random(outputs * inputs);
    const Floats bias = random(outputs);
    const Floats dy = random(rows * outputs);
    for (const bool relu : {false, true}) {
      float* y = put(Floats(dy.size(), NAN));
      device().dense_forward(shape, put(x), put(w), put(bias), y, relu);
      expect(y, dense(shape, x, w, bias, relu), 2e-5);
    }

    float* dw = put(Floats(w.size(), NAN));
    float* dbias = put(Floats(bias.size(), NAN));
    float* dx = put(Floats(x.size(), NAN));
    device().dense_backward(shape, put(x), put(w), put(dy), dw, dbias, dx);
    expect(dw, product(outputs, inputs, rows, dy, {1, outputs}, x, {inputs, 1}), 2e-5);
    expect(dbias, product(outputs, 1, rows, dy, {1, outputs}, Floats{1}, {0, 0}), 2e-5);
    Doubles want = product(rows, inputs, outputs, dy, {outputs, 1}, w, {inputs, 1});
    for (std::size_t at = 0; at < want.size(); ++at) want[at] *= x[at] > 0 ? 1 : 0;
    expect(dx, want, 2e-5);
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

    float* memory = put(logits);
    const auto totals = device().copy_of(std::vector<LossTotals>{{1, 2}});
    device().cross_entropy(memory, put(answers), rows, classes, 0.5F, totals.data());
    expect(memory, gradient, 1e-6);
    EXPECT_NEAR(device().download(totals.data(), 1)[0].loss, 1 + loss, 1e-6 * (1 + loss));
    EXPECT_EQ(device().download(totals.data(), 1)[0].correct, 2 + correct);
  }
}

TEST_P(Kernels, NanReachesTheLoss) {
  const auto totals = device().allocate<LossTotals>(1);
  device().cross_entropy(put({1, NAN, 2}), put({0}), 1, 3, 1, totals.data());
  EXPECT_TRUE(std::isnan(device().download(totals.data(), 1)[0].loss));
}

TEST_P(Kernels, AdamW) {
  constexpr int count = 70001;
  const Floats start = random(count);
  Doubles want(start.begin(), start.end());
  Doubles mean(count);
  Doubles variance(count);
  float* parameters = put(start);
  float* device_mean = put(Floats(count));
  float* device_variance = put(Floats(count));
  for (int step = 1; step <= 3; ++step) {
    const Floats gradient = random(count);
    device().adamw({.learning_rate = 0.1F}, step, parameters, put(gradient), device_mean, device_variance, count);
    for (int at = 0; at < count; ++at) {
      mean[at] = 0.9 * mean[at] + 0.1 * gradient[at];
      variance[at] = 0.999 * variance[at] + 0.001 * gradient[at] * gradient[at];
      want[at] -= 0.1 * (0.01 * want[at] + mean[at] / (1 - std::pow(0.9, step)) /
                                               (std::sqrt(variance[at] / (1 - std::pow(0.999, step))) + 1e-8));
    }
  }
  expect(parameters, want, 1e-5);
  expect(device_mean, mean, 1e-6);
}

TEST_P(Kernels, GatherRows) {
  float* out = put(Floats(6));
  const auto rows = device().copy_of(std::vector<std::int32_t>{2, 0, 2});
  device().gather_rows(out, put({1, 2, 3, 4, 5, 6}), rows.data(), 3, 2);
  expect(out, {5, 6, 1, 2, 5, 6}, 0);
}

TEST_P(Kernels, GradientsAgreeWithFiniteDifferences) {
  constexpr int rows = 9;
  const std::vector<int> widths = {7, 11, 6, 4};
  const Floats x = random(rows * widths.front());
  const Floats answers = labels(rows, widths.back());
  train::TrainingState state = train::initial_state(widths, 1);
  state.parameters = random(static_cast<int>(state.parameters.size()));

  train::Network network(device(), widths, rows, 0, 1);
  network.load(state);
  device().upload(network.inputs(), x);
  device().upload(network.labels(), answers);
  const auto totals = device().allocate<LossTotals>(1);
  network.backpropagate(rows, 1, totals.data());

  const auto loss_with = [&](std::size_t index, double change) {
    Doubles parameters(state.parameters.begin(), state.parameters.end());
    parameters[index] += change;
    Doubles values(x.begin(), x.end());
    const double* weights = parameters.data();
    for (std::size_t at = 1; at < widths.size(); ++at) {
      const double* bias = weights + std::ptrdiff_t{widths[at - 1]} * widths[at];
      values = dense({rows, widths[at - 1], widths[at]}, values, weights, bias, at + 1 < widths.size());
      weights = bias + widths[at];
    }
    return cross_entropy(values, answers, widths.back());
  };
  Doubles differences(state.parameters.size());
  for (std::size_t at = 0; at < differences.size(); ++at)
    differences[at] = (loss_with(at, 1e-6) - loss_with(at, -1e-6)) / 2e-6;
  expect(put(network.summed_gradient()), differences, 1e-5);
}

INSTANTIATE_TEST_SUITE_P(Backends, Kernels, testing::Values("cpu", "cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace muster
