#pragma once

#include <tuple>

#include "muster/topology.hpp"

namespace muster {

/// Why an attempt or a job ended. The leader picks one, and every replica reports that.
struct Outcome {
  enum class Kind : std::uint8_t { success, worker, signal, lost, missing, hang, setup };

  Kind kind = Kind::success;
  int status = 0;
  int signal = 0;       // that killed the worker, or stopped the replica
  std::string summary;  // one line
  std::string replica;  // whose fault it is; "" if no single replica's
  std::string host;
  int node = -1;
  int rank = -1;
  Strings last_lines;
  bool is_victim = false;  // the worker seems to have died of another's death
  std::string cause;       // where the error is a known one
  std::string cure;
  bool permanent = false;  // a restart would meet it again

  bool operator==(const Outcome&) const = default;
  [[nodiscard]] bool failed() const { return kind != Kind::success; }
  [[nodiscard]] std::string text() const { return failed() ? cat("status ", status, ", ", summary) : "success"; }

  static Outcome of(Kind kind, int status, std::string summary) {
    Outcome outcome;
    outcome.kind = kind;
    outcome.status = status;
    outcome.summary = std::move(summary);
    return outcome;
  }
  static auto fields(auto& self) {
    return std::tie(self.kind, self.status, self.signal, self.summary, self.replica, self.host, self.node, self.rank,
                    self.last_lines, self.is_victim, self.cause, self.cure, self.permanent);
  }
};

}  // namespace muster
