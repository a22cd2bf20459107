// Usage: kernel_times ROWS WIDTH. Times each operation of the CUDA backend alone, in bf16, on a batch of that shape.
// It prints one object of JSON, with the microseconds of each.
#include <iostream>

#include "base/seeded.hpp"
#include "muster/json.hpp"
#include "trainer/model/layers.hpp"
#include "worker/backend_instance.hpp"

namespace muster {
namespace {

using backend::Table;

class KernelTimer {
 public:
  KernelTimer(int rows, int width)
      : rows_(rows), width_(width), values_(static_cast<std::size_t>(std::max(rows, width)) * width) {
    call(&Table::use_precision, backend::Precision::bf16);
  }

  Json time_all() {
    time_dense_layer();
    time_rows();
    time_embedding("16 numbers of 48 bins", 16, 49, 4, /*is_number=*/true);
    time_embedding("16 columns of 8 categories", 16, 8, 8, /*is_number=*/false);
    time_embedding("65,536 categories", 1, 65536, 16, /*is_number=*/false);
    const backend::Update update{.rule = {.beta1 = 0.9F, .beta2 = 0.999F, .epsilon = 1e-8F},
                                 .parameters = zeros(values_),
                                 .gradients = zeros(values_),
                                 .mean = zeros(values_),
                                 .variance = zeros(values_),
                                 .rounded = zeros(values_),
                                 .count = static_cast<std::size_t>(width_) * width_};
    time("update", &Table::update, update);
    return times_;
  }

 private:
  void call(auto function, auto... arguments) { backend_of(device_).call(function, arguments...); }

  float* zeros(std::size_t count) { return buffers_.emplace_back(device_.allocate<float>(count)).data(); }

  // From a graph, as in training, so that the host's time for a launch does not count.
  void time(const std::string& name, auto function, auto... arguments) {
    constexpr int launches_in_graph = 4;
    constexpr int replays = 5;
    call(function, arguments...);
    device_.wait();
    bool is_recording = false;
    call(&Table::begin_recording, &is_recording);
    for (int launch = 0; launch < launches_in_graph; ++launch) call(function, arguments...);
    backend_of(device_).handles();  // That joins the side streams.
    call(&Table::end_recording);
    call(&Table::replay, 1);
    const double start = backend_of(device_).read_clock();
    call(&Table::replay, replays);
    const double seconds = (backend_of(device_).read_clock() - start) / (launches_in_graph * replays);
    times_.set(name, std::round(seconds * 1e7) / 10);
  }

  // The mask has no operation of its own. Its time is the difference of the last two.
  void time_dense_layer() {
    const backend::DenseShape shape{rows_, width_, width_};
    const float* x = zeros(values_);
    const float* w = zeros(values_);
    float* y = zeros(values_);
    float* result = zeros(values_);
    float* bias = zeros(width_);
    time("dense_forward", &Table::dense_forward, shape, x, w, bias, y, /*relu=*/true);
    const auto backward = [&](const char* name, backend::DenseGradients gradients) {
      gradients.dy = y;
      time(name, &Table::dense_backward, shape, x, w, gradients);
    };
    backward("dw", {.dw = result});
    backward("sum_columns", {.dbias = bias});
    backward("dx", {.dx = result});
    backward("dx and the masked sum_columns", {.dx = result, .earlier_dbias = bias});
  }

  void time_rows() {
    constexpr int classes = 10;
    float* values = zeros(values_);
    float* slopes = zeros(values_);
    float* labels = zeros(rows_);
    const backend::Batch batch{.table = zeros(values_ + rows_),
                               .stored_width = width_ + 1,
                               .rows = rows_,
                               .width = width_,
                               .pitch = width_,
                               .inputs = values,
                               .labels = labels};
    time("load_batch", &Table::load_batch, batch);
    time("silu_forward", &Table::silu_forward, backend::Silu{.rows = rows_, .width = width_}, values, slopes);
    time("silu_backward", &Table::silu_backward, static_cast<std::size_t>(rows_) * width_, slopes, values);
    const auto totals = device_.allocate<backend::LossTotals>(1);
    const backend::Outputs outputs{values, rows_, classes, width_};
    time("cross_entropy", &Table::loss, backend::Loss::cross_entropy, outputs, labels, 1.0F, totals.data());
  }

  void time_embedding(const std::string& name, int columns, int table_rows, int width, bool is_number) {
    train::EmbeddingLayer layer;
    for (int column = 0; column < columns; ++column) layer.add_column(table_rows, width, is_number);
    std::vector<float> cells(static_cast<std::size_t>(rows_) * (columns + 1));
    Seeded random({1});
    for (float& cell : cells) cell = static_cast<float>(random.next() % (table_rows - 1));
    const auto table = device_.copy_of(cells);
    const auto embedded_columns = device_.copy_of(layer.columns);
    const backend::Embedding embedding{embedded_columns.data(), columns, layer.parameters, zeros(layer.parameters),
                                       zeros(cells.size())};
    const backend::Batch batch{.table = table.data(),
                               .stored_width = columns + 1,
                               .rows = rows_,
                               .width = layer.outputs,
                               .pitch = layer.outputs,
                               .inputs = zeros(static_cast<std::size_t>(rows_) * layer.outputs),
                               .labels = zeros(rows_)};
    time("embed_forward of " + name, &Table::embed_forward, batch, embedding);
    time("embed_backward of " + name, &Table::embed_backward, embedding, rows_, batch.pitch, batch.inputs,
         zeros(layer.parameters));
  }

  Device device_{backend::open_kind("cuda", {.world_size = 1, .threads = 1, .timeout_ms = 60000})};
  int rows_;
  int width_;
  std::size_t values_;
  std::vector<Buffer<float>> buffers_;
  Json times_;
};

}  // namespace
}  // namespace muster

int main(int count, char** words) try {
  if (count != 3) throw muster::usage_error("expected ROWS and WIDTH");
  muster::KernelTimer timer(muster::integer_in("ROWS", words[1], 1, 65536),
                            muster::integer_in("WIDTH", words[2], 16, 16384));
  std::cout << timer.time_all().dump() << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "kernel_times: " << error.what() << '\n';
  return 1;
}
