#include "muster/device.hpp"

#include "muster/error.hpp"
#include "worker/backend_instance.hpp"
#include "worker/optimizer_steps.hpp"

namespace muster {

using backend::Table;
using backend::Update;

const std::string& Device::kind() const { return instance_->kind; }
const std::string& Device::description() const { return instance_->description; }

std::shared_ptr<void> Device::allocate_bytes(std::size_t bytes) { return instance_->allocate(&Table::allocate, bytes); }
void Device::upload_bytes(void* to, const void* from, std::size_t bytes) {
  instance_->call(&Table::upload, to, from, bytes);
}
void Device::download_bytes(void* to, const void* from, std::size_t bytes) {
  instance_->call(&Table::download, to, from, bytes);
}
void Device::wait() { download_bytes(nullptr, nullptr, 0); }

// NOLINTBEGIN(readability-non-const-parameter): they are written to through the Update
void Device::adamw(const AdamW& settings, std::int64_t step, float* parameters, const float* gradients, float* mean,
                   float* variance, std::size_t count) {
  if (step < 1) throw usage_error("AdamW's step is ", step, "; it counts from 1");
  instance_->call(&Table::update, Update{rule_of(settings), rates_of(settings, step), nullptr, nullptr, parameters,
                                         gradients, mean, variance, nullptr, count});
}

void Device::sgd(const Sgd& settings, float* parameters, const float* gradients, float* velocity, std::size_t count) {
  instance_->call(&Table::update, Update{rule_of(settings), rates_of(settings, 1), nullptr, nullptr, parameters,
                                         gradients, velocity, velocity, nullptr, count});
}
// NOLINTEND(readability-non-const-parameter)

void Device::all_reduce(float* data, std::size_t count) { instance_->call(&Table::all_reduce, data, count); }
void Device::broadcast(float* data, std::size_t count) { instance_->call(&Table::broadcast, data, count); }
void Device::all_gather(float* data, std::size_t shard) { instance_->call(&Table::all_gather, data, shard); }

CUstream_st* Device::stream() const { return static_cast<CUstream_st*>(instance_->handles().stream); }
ncclComm* Device::communicator() const { return static_cast<ncclComm*>(instance_->handles().communicator); }
void Device::complete(int nccl_result) { instance_->call(&Table::complete_call, nccl_result); }

void Device::barrier() {
  const Buffer<float> token = allocate<float>(1);
  all_reduce(token.data(), 1);
  wait();
}

}  // namespace muster
