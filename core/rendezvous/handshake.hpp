// The first three messages on a connection. With a token, each side proves that it has it without sending it. With an
// authority on users, each has that sign its proof, which is new for each connection.
//
//   leader:  Challenge    replica:  Response    leader:  Verdict
#pragma once

#include <memory>

#include "base/wire.hpp"

namespace muster::handshake {

constexpr const char* token_variable = "MUSTER_TOKEN";

/// The limit on a stranger's messages.
constexpr std::size_t largest_message = 1024;

/// A service that all nodes trust to say who their users are. Both functions throw an Error if it does not answer.
class UserAuthority {
 public:
  virtual ~UserAuthority() = default;
  [[nodiscard]] virtual std::string sign(const std::string& payload) const = 0;
  [[nodiscard]] virtual bool is_signed_by_own_user(const std::string& credential, const std::string& payload) const = 0;
};

/// What one side proves itself with, and so what it asks of the other. It may have neither.
struct Identity {
  std::string token;
  std::shared_ptr<const UserAuthority> authority;
};

struct Challenge {
  std::string protocol;  // first and of fixed form in every version, so that a mismatch can be named
  std::string nonce;
  std::string address;  // the leader's end of the connection
  static auto fields(auto& self) { return std::tie(self.protocol, self.nonce, self.address); }
};

struct Response {
  std::string nonce;
  std::string proof;
  std::string credential;
  static auto fields(auto& self) { return std::tie(self.nonce, self.proof, self.credential); }
};

enum class Doubt : std::uint8_t { none, token, user };

struct Verdict {
  Doubt doubt = Doubt::token;
  std::string proof;
  std::string credential;
  static auto fields(auto& self) { return std::tie(self.doubt, self.proof, self.credential); }
};

Challenge challenge(const std::string& own_address);
Response respond(const Identity& replica, const Challenge& challenge);
Verdict judge(const Identity& leader, const Challenge& challenge, const Response& response);
/// The leader's doubt of the replica, or else the replica's of the leader.
Doubt doubt_after(const Identity& replica, const Challenge& challenge, const Response& response,
                  const Verdict& verdict);

/// For either side's log, with the cure.
std::string explain(Doubt doubt);

/// Says what is wrong if `bytes` is the Challenge of another version of Muster, else "".
std::string version_mismatch(std::string_view bytes);

}  // namespace muster::handshake
