#pragma once

#include "rendezvous/admission.hpp"
#include "rendezvous/leader_context.hpp"

namespace muster {

/// Decides who holds each seat: it admits replicas, settles rival claims, and gives up on those that fall silent.
class Membership {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void joined(const Seat& seat) = 0;
    /// The seat is vacant by now.
    virtual void lost(const Seat& seat, const Outcome& cause) = 0;
    /// The job's own replica for a seat that must be filled has been set up wrongly.
    virtual void refused(const Outcome& cause) = 0;
  };

  Membership(LeaderContext& context, Listener& listener) : context_(context), listener_(listener) {}

  void admit(LinkId link, const message::Hello& hello);
  void answered(Seat& seat, const message::Pong& pong);
  void closed(LinkId link, const std::string& reason, Parting parting);
  void tick();

  /// By then the workers of all lost replicas have been killed by their leases.
  [[nodiscard]] Time end_of_lost_leases() const { return end_of_lost_leases_; }
  [[nodiscard]] bool has_member_with_broken_link() const;

 private:
  void challenge_holder(Seat& holder, LinkId link, const message::Hello& hello);
  void refuse(LinkId link, const Refusal& refusal);
  /// `instead` is the cause to give if the loss is not that replica's own fault.
  void lose(Replica replica, const std::string& reason, Parting parting,
            const std::optional<Outcome>& instead = std::nullopt);
  void send_heartbeats();
  [[nodiscard]] std::optional<Outcome> own_isolation() const;

  LeaderContext& context_;
  Listener& listener_;
  int refusals_told_ = 0;
  Time next_ping_{};
  Time end_of_lost_leases_{};
};

}  // namespace muster
