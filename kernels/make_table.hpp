// Turns a backend's class into its C table, and ends its exceptions there.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>

#include "backend.hpp"

namespace muster::backend {

Failure guarded(const auto& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    thread_local std::string reason;
    reason = error.what();
    return reason.c_str();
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
            std::unique_ptr<B> backend(static_cast<B*>(self));
            const bool disconnected = orderly && call<B, &B::disconnect>(self) == nullptr;
            if (!disconnected) guarded([&] { B::abandon(std::move(backend)); });
          },
      .describe = [](void* self) { return static_cast<B*>(self)->description().c_str(); },
      .get_traits = call<B, &B::get_traits>,
      .read_clock = call<B, &B::read_clock>,
      .make_id = call<B, &B::make_id>,
      .connect = call<B, &B::connect>,
      .allocate = call<B, &B::allocate>,
      .allocate_exchanged = call<B, &B::allocate_exchanged>,
      .allocate_table = call<B, &B::allocate_table>,
      .seal_table = call<B, &B::seal_table>,
      .release = call<B, &B::release>,
      .upload = call<B, &B::upload>,
      .download = call<B, &B::download>,
      .use_precision = call<B, &B::use_precision>,
      .round = call<B, &B::round>,
      .load_batch = call<B, &B::load_batch>,
      .dense_forward = call<B, &B::dense_forward>,
      .dense_backward = call<B, &B::dense_backward>,
      .embed_forward = call<B, &B::embed_forward>,
      .embed_backward = call<B, &B::embed_backward>,
      .silu_forward = call<B, &B::silu_forward>,
      .silu_backward = call<B, &B::silu_backward>,
      .loss = call<B, &B::loss>,
      .update = call<B, &B::update>,
      .exchange = call<B, &B::exchange>,
      .finish_step = call<B, &B::finish_step>,
      .begin_recording = call<B, &B::begin_recording>,
      .end_recording = call<B, &B::end_recording>,
      .replay = call<B, &B::replay>,
      .all_reduce = call<B, &B::all_reduce>,
      .all_gather = call<B, &B::all_gather>,
      .broadcast = call<B, &B::broadcast>,
      .get_handles = call<B, &B::get_handles>,
      .complete_call = call<B, &B::complete_call>,
  };
}

}  // namespace muster::backend
