// Muster's binary encoding: little-endian integers, and counted strings and lists.
// A struct takes part by listing its members:  static auto fields(auto& self) { return std::tie(self.a, self.b); }
#pragma once

#include <array>
#include <bit>
#include <chrono>
#include <cstring>
#include <memory>
#include <tuple>
#include <utility>
#include <variant>

#include "muster/topology.hpp"

namespace muster::wire {

static_assert(std::endian::native == std::endian::little);

/// Specialised for types that cannot list their own members.
template <class T>
struct Fields {
  static auto of(auto& self) { return T::fields(self); }
};

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

class Writer {
 public:
  template <class T>
  void put(const T& value) {
    if constexpr (Scalar<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (!std::is_empty_v<T>) {
      std::apply([this](const auto&... field) { (this->put(field), ...); }, Fields<T>::of(value));
    }
  }
  void put(std::chrono::milliseconds duration) { put(duration.count()); }
  void put(const std::string& text) {
    put(static_cast<std::uint32_t>(text.size()));
    bytes_ += text;
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<std::uint32_t>(items.size()));
    for (const T& item : items) put(item);
  }
  template <class T>
  void put(const std::shared_ptr<const T>& shared) {
    put(*shared);
  }
  template <class... T>
  void put(const std::variant<T...>& choice) {
    put(static_cast<std::uint8_t>(choice.index()));
    std::visit([this](const auto& value) { this->put(value); }, choice);
  }

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <class T>
  void get(T& value) {
    if constexpr (Scalar<T>) {
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
    } else if constexpr (!std::is_empty_v<T>) {
      std::apply([this](auto&... field) { (this->get(field), ...); }, Fields<T>::of(value));
    }
  }
  void get(bool& flag) { flag = next<std::uint8_t>() != 0; }
  void get(std::chrono::milliseconds& duration) { duration = std::chrono::milliseconds(next<std::int64_t>()); }
  void get(std::string& text) { text = take(next<std::uint32_t>()); }
  template <class T>
  void get(std::vector<T>& items) {
    // Grown item by item, so that a false count costs no memory.
    for (auto count = next<std::uint32_t>(); count > 0; --count) items.push_back(next<T>());
  }
  template <class T>
  void get(std::shared_ptr<const T>& shared) {
    shared = std::make_shared<const T>(next<T>());
  }
  template <class... T>
  void get(std::variant<T...>& choice) {
    const std::size_t index = next<std::uint8_t>();
    if (index >= sizeof...(T)) throw input_error("a message is of an unknown kind");
    const std::array<void (*)(Reader&, std::variant<T...>&), sizeof...(T)> readers = {get_alternative<T>...};
    readers[index](*this, choice);
  }

  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }
  [[nodiscard]] bool at_end() const { return rest_.empty(); }

 private:
  template <class T, class Variant>
  static void get_alternative(Reader& reader, Variant& choice) {
    choice = reader.next<T>();
  }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) throw input_error("a message is cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
};

template <class T>
std::string encode(const T& value) {
  Writer writer;
  writer.put(value);
  return writer.take();
}

/// Throws an input error unless `bytes` is exactly one T.
template <class T>
T decode(std::string_view bytes) {
  Reader reader(bytes);
  T value = reader.next<T>();
  if (!reader.at_end()) throw input_error("a message has trailing bytes");
  return value;
}

/// On a stream, each message follows its length.
template <class T>
std::string frame(const T& value) {
  return encode(encode(value));
}

/// Removes the first message from `received`, if all of it is there. Throws at once if it claims more than `limit`.
inline std::optional<std::string_view> unframe(std::string_view& received, std::size_t limit) {
  constexpr std::size_t header = sizeof(std::uint32_t);
  if (received.size() < header) return std::nullopt;
  const std::size_t size = Reader(received).next<std::uint32_t>();
  if (size > limit) throw input_error("a message claims ", size, " bytes; the limit is ", limit);
  if (received.size() < header + size) return std::nullopt;
  const std::string_view message = received.substr(header, size);
  received.remove_prefix(header + size);
  return message;
}

template <>
struct Fields<Replica> {
  static auto of(auto& self) { return std::tie(self.role, self.index); }
};

}  // namespace muster::wire
