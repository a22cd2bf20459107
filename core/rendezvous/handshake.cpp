#include "rendezvous/handshake.hpp"

#include <sodium/crypto_auth_hmacsha256.h>
#include <sodium/crypto_verify_32.h>

#include "base/random.hpp"

namespace muster::handshake {
namespace {

constexpr std::string_view protocol_prefix = "muster/";
constexpr std::string_view protocol = "muster/3";

const unsigned char* bytes_of(const std::string& text) { return reinterpret_cast<const unsigned char*>(text.data()); }

std::string nonce() { return wire::encode(random_number()) + wire::encode(random_number()); }

// Naming the side keeps one side's proof from being played back as the other's.
std::string proof(const std::string& token, const char* side, const Challenge& challenge, const std::string& nonce) {
  const std::string transcript = cat(side, wire::encode(challenge), wire::encode(nonce));
  std::string mac(crypto_auth_hmacsha256_BYTES, '\0');
  crypto_auth_hmacsha256_state state;
  ::crypto_auth_hmacsha256_init(&state, bytes_of(token), token.size());
  ::crypto_auth_hmacsha256_update(&state, bytes_of(transcript), transcript.size());
  ::crypto_auth_hmacsha256_final(&state, reinterpret_cast<unsigned char*>(mac.data()));
  return mac;
}

bool matches(const std::string& given, const std::string& expected) {
  return given.size() == expected.size() && ::crypto_verify_32(bytes_of(given), bytes_of(expected)) == 0;
}

std::string credential_for(const Identity& self, const std::string& proof) {
  return self.authority ? self.authority->sign(proof) : "";
}

// `shown` is a Response or a Verdict.
Doubt doubt_of(const auto& shown, const Identity& self, const std::string& expected_proof) {
  if (!matches(shown.proof, expected_proof)) return Doubt::token;
  if (!self.authority) return shown.credential.empty() ? Doubt::none : Doubt::user;
  return self.authority->is_signed_by_own_user(shown.credential, expected_proof) ? Doubt::none : Doubt::user;
}

}  // namespace

Challenge challenge(const std::string& own_address) { return {std::string(protocol), nonce(), own_address}; }

Response respond(const Identity& replica, const Challenge& challenge) {
  Response response{.nonce = nonce()};
  response.proof = proof(replica.token, "replica", challenge, response.nonce);
  response.credential = credential_for(replica, response.proof);
  return response;
}

Verdict judge(const Identity& leader, const Challenge& challenge, const Response& response) {
  Verdict verdict{doubt_of(response, leader, proof(leader.token, "replica", challenge, response.nonce))};
  if (verdict.doubt != Doubt::none) return verdict;
  verdict.proof = proof(leader.token, "leader", challenge, response.nonce);
  verdict.credential = credential_for(leader, verdict.proof);
  return verdict;
}

Doubt doubt_after(const Identity& replica, const Challenge& challenge, const Response& response,
                  const Verdict& verdict) {
  if (verdict.doubt != Doubt::none) return verdict.doubt;
  return doubt_of(verdict, replica, proof(replica.token, "leader", challenge, response.nonce));
}

std::string explain(Doubt doubt) {
  if (doubt == Doubt::token)
    return cat(token_variable, " differs between the two; give all replicas the same, or none");
  return cat("MUNGE does not show that the two have the same user; if it cannot be reached from every node, give all ",
             "replicas one ", token_variable);
}

std::string version_mismatch(std::string_view bytes) {
  const auto spoken = wire::Reader(bytes).next<std::string>();
  if (!spoken.starts_with(protocol_prefix)) throw input_error("something other than Muster listens there");
  if (spoken == protocol) return "";
  return cat("it speaks ", excerpt(spoken), " and this replica '", protocol,
             "'; use one version of Muster in every image");
}

}  // namespace muster::handshake
