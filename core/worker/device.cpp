#include "muster/device.hpp"

#include <cmath>

#include "worker/backend_instance.hpp"

namespace muster {

using backend::Table;

const std::string& Device::kind() const { return instance_->kind; }
const std::string& Device::description() const { return instance_->description; }

std::shared_ptr<void> Device::allocate_bytes(std::size_t bytes) {
  void* memory = nullptr;
  instance_->call(&Table::allocate, bytes, &memory);
  return {memory, [instance = instance_](void* done) {
            // On the way out after an error, a GPU may be stuck in a collective that freeing would wait for.
            if (instance->kind == "cpu" || std::uncaught_exceptions() == 0)
              instance->table->release(instance->self, done);
          }};
}

void Device::upload_bytes(void* to, const void* from, std::size_t bytes) {
  instance_->call(&Table::upload, to, from, bytes);
}
void Device::download_bytes(void* to, const void* from, std::size_t bytes) {
  instance_->call(&Table::download, to, from, bytes);
}

void Device::gather_rows(float* out, const float* table, const std::int32_t* rows, int count, int width) {
  instance_->call(&Table::gather_rows, out, table, rows, count, width);
}

void Device::dense_forward(DenseShape shape, const float* x, const float* w, const float* bias, float* y, bool relu) {
  instance_->call(&Table::dense_forward, shape, x, w, bias, y, relu);
}

void Device::dense_backward(DenseShape shape, const float* x, const float* w, const float* dy, float* dw, float* dbias,
                            float* dx) {
  instance_->call(&Table::dense_backward, shape, x, w, dy, dw, dbias, dx);
}

void Device::cross_entropy(float* logits, const float* labels, int rows, int classes, float scale, LossTotals* totals) {
  instance_->call(&Table::cross_entropy, logits, labels, rows, classes, scale, totals);
}

void Device::adamw(const AdamW& settings, std::int64_t step, float* parameters, const float* gradients, float* mean,
                   float* variance, std::size_t count) {
  const auto bias_left = [&](double beta) { return 1 - std::pow(beta, static_cast<double>(step)); };
  const backend::AdamStep prepared{settings.beta1,
                                   settings.beta2,
                                   settings.epsilon,
                                   1 - settings.learning_rate * settings.weight_decay,
                                   static_cast<float>(settings.learning_rate / bias_left(settings.beta1)),
                                   static_cast<float>(1 / std::sqrt(bias_left(settings.beta2)))};
  instance_->call(&Table::adamw, prepared, parameters, gradients, mean, variance, count);
}

void Device::all_reduce(float* data, std::size_t count) { instance_->call(&Table::all_reduce, data, count); }
void Device::reduce_scatter(const float* data, float* out, std::size_t shard) {
  instance_->call(&Table::reduce_scatter, data, out, shard);
}
void Device::all_gather(float* data, std::size_t shard) { instance_->call(&Table::all_gather, data, shard); }
void Device::broadcast(float* data, std::size_t count) { instance_->call(&Table::broadcast, data, count); }

}  // namespace muster
