// What the embedding library promises its caller. The first argument picks the part.
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <muster/muster.hpp>

namespace {

using namespace muster;

void own_handler(int /*signal*/) {}

bool has_own_handler() {
  struct sigaction action{};
  ::sigaction(SIGTERM, nullptr, &action);
  return action.sa_handler == own_handler;
}

int gather(bool one_leaves) {
  Worker worker;
  Device device = worker.open_device(DeviceChoice::cpu);
  if (one_leaves && worker.rank() == 1) return 5;
  std::vector<float> values(worker.world_size());
  values.at(worker.rank()) = static_cast<float>(10 + worker.rank());
  const auto buffer = device.copy_of(values);
  device.all_gather(buffer.data(), 1);
  values = device.download(buffer.data(), buffer.size());
  std::cout << "gathered " << values.front() << ' ' << values.back() << ' '
            << join(worker.all_gather(cat('r', worker.rank())), ",") << '\n';
  return 0;
}

int idle() {
  std::cout << "up\n" << std::flush;
  return ::pause();
}

template <class Call>
void print_error_of(Call call) {
  try {
    call();
  } catch (const Error& error) {
    std::cout << "caught " << error.status() << ": " << error.what() << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const Strings words(argv + 1, argv + argc);
  if (Worker::available())
    return words.at(0) == "gather" || words.at(0) == "leave" ? gather(words.at(0) == "leave") : idle();
  if (words.at(0) == "errors") {
    print_error_of([] { describe_replica(); });
    print_error_of([] { const Worker worker; });
    return 0;
  }
  if (::chdir("/") != 0) return 1;
  std::signal(SIGTERM, own_handler);
  const int status = launch({words, {words.begin() + 1, words.end()}, words.at(0) == "forward"});
  std::cout << "status " << status << (has_own_handler() ? " with" : " without") << " own handler\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
