// Arbitrary bytes as the messages that a leader gets from replicas that have passed the handshake.
#include "rendezvous/coordinator.hpp"
#include "rendezvous/handshake.hpp"

namespace muster {
namespace {

class NoLinks final : public Links {
  void send(const std::vector<LinkId>& /*links*/, const Message& message) override {
    wire::decode<Message>(wire::encode(message));
  }
  void close(LinkId /*link*/) override {}
};

void fuzz(std::string_view bytes) {
  constexpr int trainers = 3;
  static const Log log(Redactor({}), Log::Format::text, Log::Level::debug, [](const std::string& /*line*/) {});
  NoLinks links;
  Coordinator coordinator(links, {.trainers = trainers, .stages = 2},
                          {.max_restarts = 1, .replicas_return = bytes.size() % 2 == 0, .declared = {trainers}}, log);
  // A fuzzer would rarely find a valid greeting, so the job starts out running.
  for (int index = 0; index < trainers; ++index) {
    const Offer offer{.replica = {Role::trainer, index}, .node = index};
    coordinator.received(
        index, message::Hello{.terms = {.trainers = trainers, .stages = 2}, .offer = offer, .time_to_join = 1h});
    coordinator.received(index, message::Idle{{1024}});
  }
  for (Time now{}; bytes.size() >= 2;) {
    const auto control = static_cast<unsigned char>(bytes[0]);
    const std::string_view content = bytes.substr(2, static_cast<unsigned char>(bytes[1]));
    bytes.remove_prefix(2 + content.size());
    const LinkId link = control % 5U;
    std::optional<Message> message;
    try {
      if (control % 2U == 0) message = wire::Reader(content).next<Message>();
      if (control % 2U == 1) handshake::version_mismatch(content);
    } catch (const Error&) {
      coordinator.closed(link, "garbage", Parting::presumed);
    }
    if (message) coordinator.received(link, *message);
    now += 1s * (control / 16U);
    coordinator.tick(now);
  }
}

}  // namespace
}  // namespace muster

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  muster::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
