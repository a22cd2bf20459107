#include "rendezvous/munge.hpp"

#include <dlfcn.h>

#include "muster/error.hpp"

namespace muster {
namespace {

// As in munge.h. The library is loaded only when it is needed, since most machines lack it.
using MungeEncode = int (*)(char** credential, void* context, const void* payload, int length);
using MungeDecode = int (*)(const char* credential, void* context, void** payload, int* length, uid_t* user,
                            gid_t* group);
constexpr int munge_socket_error = 6;
constexpr int munge_timeout = 7;

using Allocated = std::unique_ptr<void, decltype(&std::free)>;

class Munge final : public handshake::UserAuthority {
 public:
  // In a user namespace the daemon knows this user by another number, so it is asked for that.
  Munge(MungeEncode encode, MungeDecode decode) : encode_(encode), decode_(decode) {
    const std::optional<Statement> own = read(sign("muster"));
    if (!own) throw failure("MUNGE refuses its own credential");
    own_user_ = own->user;
  }

  [[nodiscard]] std::string sign(const std::string& payload) const override {
    char* credential = nullptr;
    const int error = encode_(&credential, nullptr, payload.data(), static_cast<int>(payload.size()));
    const Allocated owner(credential, &std::free);
    if (error != 0) throw failure("MUNGE does not answer");
    return credential;
  }

  [[nodiscard]] bool is_signed_by_own_user(const std::string& credential, const std::string& payload) const override {
    const std::optional<Statement> statement = read(credential);
    return statement && statement->user == own_user_ && statement->payload == payload;
  }

 private:
  struct Statement {
    uid_t user = 0;
    std::string payload;
  };

  [[nodiscard]] std::optional<Statement> read(const std::string& credential) const {
    void* payload = nullptr;
    int length = 0;
    uid_t user = 0;
    const int error = decode_(credential.c_str(), nullptr, &payload, &length, &user, nullptr);
    const Allocated owner(payload, &std::free);
    if (error == munge_socket_error || error == munge_timeout) throw failure("MUNGE does not answer");
    if (error != 0 || payload == nullptr) return std::nullopt;
    return Statement{user, std::string(static_cast<const char*>(payload), length)};
  }

  MungeEncode encode_;
  MungeDecode decode_;
  uid_t own_user_ = 0;
};

}  // namespace

std::shared_ptr<const handshake::UserAuthority> open_munge() {
  void* const library = ::dlopen("libmunge.so.2", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  const auto encode = reinterpret_cast<MungeEncode>(::dlsym(library, "munge_encode"));
  const auto decode = reinterpret_cast<MungeDecode>(::dlsym(library, "munge_decode"));
  if (encode == nullptr || decode == nullptr) return nullptr;
  try {
    return std::make_shared<const Munge>(encode, decode);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace muster
