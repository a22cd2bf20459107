// The first three messages on a connection. With a token, each side proves that it has it without sending it.
//
//   leader:  Challenge    replica:  Response    leader:  Verdict
#pragma once

#include "base/wire.hpp"

namespace muster::handshake {

constexpr const char* token_variable = "MUSTER_TOKEN";

/// The limit on a stranger's messages.
constexpr std::size_t largest_message = 1024;

struct Challenge {
  std::string protocol;  // first and of fixed form in every version, so that a mismatch can be named
  std::string nonce;
  std::string address;  // the leader's end of the connection
  static auto fields(auto& self) { return std::tie(self.protocol, self.nonce, self.address); }
};

struct Response {
  std::string nonce;
  std::string proof;
  static auto fields(auto& self) { return std::tie(self.nonce, self.proof); }
};

struct Verdict {
  bool accepted = false;
  std::string proof;
  static auto fields(auto& self) { return std::tie(self.accepted, self.proof); }
};

Challenge challenge(const std::string& own_address);
Response respond(const std::string& token, const Challenge& challenge);
Verdict judge(const std::string& token, const Challenge& challenge, const Response& response);
bool trusts(const std::string& token, const Challenge& challenge, const Response& response, const Verdict& verdict);

/// Says what is wrong if `bytes` is the Challenge of another version of Muster, else "".
std::string version_mismatch(std::string_view bytes);

}  // namespace muster::handshake
