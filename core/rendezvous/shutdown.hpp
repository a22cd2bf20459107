#pragma once

#include "rendezvous/leader_context.hpp"

namespace muster {

/// The last phase. A job ends in two steps, because on some platforms the first replica to exit gets the others
/// killed. End has every replica stop its workers, report and flush. Only when all have said Done does Release let
/// them exit. The leader goes last, since on some platforms its exit ends the others.
class Shutdown {
 public:
  /// `silence` is the time since the last progress, for the journal.
  Shutdown(LeaderContext& context, const Outcome& outcome, Duration silence);

  void joined(const Seat& seat);
  void lost(const Seat& seat, const Outcome& cause);
  void handle(const Seat& seat, const message::Active& active);
  void handle(const Seat& seat, const message::Done& done);
  /// A replica has been signalled, so the end waits for no slow reader.
  void hurry() { is_hurried_ = true; }
  void advance();

  [[nodiscard]] const Outcome& outcome() const { return outcome_; }
  [[nodiscard]] bool is_over() const { return stage_ == Stage::over; }

 private:
  enum class Stage : std::uint8_t { reporting, winding_up, releasing, over };

  void announce(const Outcome& outcome, Duration silence);

  LeaderContext& context_;
  Stage stage_ = Stage::reporting;
  Outcome outcome_;
  std::optional<Outcome> late_loss_;  // It has shown only after the job's success.
  std::set<Replica> reporting_;       // They have not said Done.
  std::set<Replica> still_at_work_;   // As on an upload, well after the job's end.
  bool is_hurried_ = false;
  Time announced_{};
  Time deadline_{};
};

}  // namespace muster
