#include "rendezvous/session.hpp"

namespace muster {

void Session::attach(Write write, std::uint64_t received) {
  confirm(received);
  write_ = std::move(write);
  for (const auto& frame : unconfirmed_) write_(*frame);
}

void Session::send(std::shared_ptr<const std::string> frame) {
  if (write_) write_(*frame);
  unconfirmed_.push_back(std::move(frame));
}

void Session::confirm(std::uint64_t received) {
  if (received < confirmed_ || received - confirmed_ > unconfirmed_.size())
    throw input_error("its count of messages makes no sense");
  for (; confirmed_ < received; ++confirmed_) unconfirmed_.pop_front();
}

void Session::send_receipt() {
  if (!write_ || last_receipt_ == received_) return;
  last_receipt_ = received_;
  write_(frame_of(packet::Receipt{received_}));
}

}  // namespace muster
