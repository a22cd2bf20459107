// What the preflight tests, and what a test gives.
#pragma once

#include <map>
#include <tuple>

#include "base/time.hpp"
#include "muster/topology.hpp"

namespace muster::preflight {

/// In place of a GPU's number: the node's processor, or in a test of TCP the node itself.
constexpr int cpu = -1;

struct DeviceId {
  int node = 0;  // The platform's number.
  int gpu = cpu;

  auto operator<=>(const DeviceId&) const = default;
};

struct Node {
  std::string host;
  std::vector<int> gpus;
};

using Nodes = std::map<int, Node>;

enum class Test : std::uint8_t {
  products,     // Of matrices, on one device.
  within_node,  // An all-reduce among all the GPUs of a node.
  gpu_link,     // An all-reduce between the GPUs that have the same number on two nodes.
  tcp_link,     // A transfer each way between two nodes.
};

/// One run of a test. Each of its devices has a process.
struct Probe {
  Test test = Test::products;
  std::vector<DeviceId> devices;
  bool is_alone = true;  // No other test of a link runs on its nodes meanwhile.

  auto operator<=>(const Probe&) const = default;
};

enum class Fault : std::uint8_t { none, wrong_result, hang, error };

struct Reading {
  Fault fault = Fault::none;
  std::string error;
  double rate = 0;  // A second's floating-point operations for products, and otherwise its bytes.
  std::string model;
  bool leaves_rdma_idle = false;  // The node has RDMA adapters, and yet its GPUs have talked through sockets.
  double share_without_cpu = 0;   // Of a TCP transfer's time: its processes were ready, but others had the processors.

  [[nodiscard]] bool has_failed() const { return fault != Fault::none; }
  static auto fields(auto& self) {
    return std::tie(self.fault, self.error, self.rate, self.model, self.leaves_rdma_idle, self.share_without_cpu);
  }
};

struct Measurement {
  Probe probe;
  Reading reading;
};

using Measurements = std::vector<Measurement>;

/// One process's part in a probe.
struct Task {
  std::uint64_t probe = 0;
  Test test = Test::products;
  int gpu = cpu;
  int rank = 0;
  int size = 1;
  Replica first;        // That of rank 0.
  std::string meeting;  // What rank 0 has said that the others need in order to find it.
  Duration timeout{};

  static auto fields(auto& self) {
    return std::tie(self.probe, self.test, self.gpu, self.rank, self.size, self.first, self.meeting, self.timeout);
  }
};

/// A device or a link that has failed, or is slow.
struct Finding {
  Test test = Test::products;
  DeviceId device;
  Reading reading;  // Its best.
  double usual_rate = 0;
};

}  // namespace muster::preflight
