// Turns a backend's class into its C table, and ends its exceptions there.
#pragma once

#include <exception>
#include <functional>
#include <string>

#include "backend.hpp"

namespace muster::backend {

Failure guarded(const auto& work) noexcept {
  thread_local std::string reason;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return (reason = error.what()).c_str();
  }
}

/// The method may be static, or of a base class.
template <class Backend, auto method, class... Arguments>
Failure call(void* self, Arguments... arguments) noexcept {
  return guarded([&] {
    if constexpr (std::is_member_function_pointer_v<decltype(method)>) {
      std::invoke(method, *static_cast<Backend*>(self), arguments...);
    } else {
      method(arguments...);
    }
  });
}

template <class B>
constexpr Table make_table() {
  return {
      .open = [](const Options* options, void** self) { return guarded([&] { *self = new B(*options); }); },
      .close =
          [](void* self, bool orderly) {
            if (orderly) call<B, &B::disconnect>(self);
            delete static_cast<B*>(self);
          },
      .describe = [](void* self) { return static_cast<B*>(self)->description().c_str(); },
      .make_id = call<B, &B::make_id>,
      .connect = call<B, &B::connect>,
      .allocate = call<B, &B::allocate>,
      .release = call<B, &B::release>,
      .upload = call<B, &B::upload>,
      .download = call<B, &B::download>,
      .gather_rows = call<B, &B::gather_rows>,
      .dense_forward = call<B, &B::dense_forward>,
      .dense_backward = call<B, &B::dense_backward>,
      .cross_entropy = call<B, &B::cross_entropy>,
      .adamw = call<B, &B::adamw>,
      .all_reduce = call<B, &B::all_reduce>,
      .reduce_scatter = call<B, &B::reduce_scatter>,
      .all_gather = call<B, &B::all_gather>,
      .broadcast = call<B, &B::broadcast>,
  };
}

}  // namespace muster::backend
