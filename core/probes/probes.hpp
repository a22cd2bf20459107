// The preflight's tests. Each runs in a process of its own, since a GPU that has failed or hung cannot be used again.
// The leader keeps their deadline, and their replica kills them.
#pragma once

#include <functional>

#include "preflight/probe_channel.hpp"
#include "worker/backend_instance.hpp"

namespace muster::preflight {

/// Passes on to the other ranks what they need in order to meet rank 0.
using Announce = std::function<void(const std::string& meeting)>;

// These throw if the test cannot be done.
Reading test_products(const Request& request);
Reading test_all_reduce(const Request& request, const Announce& announce);
Reading test_tcp(const Request& request, const Announce& announce);

/// The task's GPU, or the CPU with one thread.
std::shared_ptr<backend::Instance> open_device(const Task& task);

/// Does what the replica at the other end of that socket asks for, and ends the process.
[[noreturn]] void serve_probe(int socket);

}  // namespace muster::preflight
