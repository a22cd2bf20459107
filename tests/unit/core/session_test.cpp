#include "rendezvous/session.hpp"

#include <numeric>

#include "generators.hpp"
#include "support.hpp"

namespace muster {
namespace {

// One end of a session, and the frames that are on their way to it.
struct SessionEnd {
  void send() {
    session.send(std::make_shared<const std::string>(frame_of(message::Ping{sent})));
    ++sent;
  }

  void take_one() {
    if (incoming.empty()) return;
    std::string_view frame = incoming.front();
    const auto packet = wire::decode<Packet>(wire::unframe(frame, 100).value_or(""));
    incoming.pop_front();
    if (const auto* receipt = std::get_if<packet::Receipt>(&packet)) {
      session.confirm(receipt->received);
    } else {
      session.count_message();
      tokens.push_back(std::get<message::Ping>(std::get<Message>(packet)).token);
    }
  }

  void connect_to(SessionEnd& other) {
    other.incoming.clear();
    session.attach([&other](std::string_view frame) { other.incoming.emplace_back(frame); }, other.session.received());
  }

  Session session;
  std::deque<std::string> incoming;
  std::uint64_t sent = 0;
  std::vector<std::uint64_t> tokens;
};

RC_GTEST_PROP(Sessions, DeliverEveryMessageOnceAndInOrderAcrossBreaks, ()) {
  std::array<SessionEnd, 2> ends;
  const auto reconnect = [&] {
    ends[0].connect_to(ends[1]);
    ends[1].connect_to(ends[0]);
  };
  for (int steps = any_between(0, 200); steps > 0; --steps) {
    SessionEnd& end = ends.at(any_between(0, 1));
    const int choice = any_between(0, 9);
    if (choice < 4) end.send();
    if (choice >= 4 && choice < 7) end.take_one();
    if (choice == 7) end.session.send_receipt();
    if (choice == 8) end.session.detach();
    if (choice == 9) reconnect();
  }
  reconnect();
  for (const int side : {0, 1}) {
    while (!ends.at(side).incoming.empty()) ends.at(side).take_one();
    std::vector<std::uint64_t> expected(ends.at(1 - side).sent);
    std::iota(expected.begin(), expected.end(), 0);
    RC_ASSERT(ends.at(side).tokens == expected);
  }
}

TEST(Sessions, RefuseACountOfMessagesThatWereNeverSent) {
  EXPECT_THAT(error_of([] { Session().confirm(1); }), testing::HasSubstr("makes no sense"));
}

}  // namespace
}  // namespace muster
