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

}  // namespace

Challenge challenge(const std::string& own_address) { return {std::string(protocol), nonce(), own_address}; }

Response respond(const std::string& token, const Challenge& challenge) {
  const std::string own_nonce = nonce();
  return {own_nonce, proof(token, "replica", challenge, own_nonce)};
}

Verdict judge(const std::string& token, const Challenge& challenge, const Response& response) {
  if (!matches(response.proof, proof(token, "replica", challenge, response.nonce))) return {};
  return {true, proof(token, "leader", challenge, response.nonce)};
}

bool trusts(const std::string& token, const Challenge& challenge, const Response& response, const Verdict& verdict) {
  return verdict.accepted && matches(verdict.proof, proof(token, "leader", challenge, response.nonce));
}

std::string version_mismatch(std::string_view bytes) {
  const auto spoken = wire::Reader(bytes).next<std::string>();
  if (!spoken.starts_with(protocol_prefix)) throw input_error("something other than Muster listens there");
  if (spoken == protocol) return "";
  return cat("it speaks ", excerpt(spoken), " and this replica '", protocol,
             "'; use one version of Muster in every image");
}

}  // namespace muster::handshake
