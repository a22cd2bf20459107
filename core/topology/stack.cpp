#include "topology/stack.hpp"

namespace muster {
namespace {

bool is_in_package(const std::string& file) {
  return contains(file, "/site-packages/") || contains(file, "/dist-packages/");
}

}  // namespace

bool Frame::is_in_standard_library() const {
  if (is_in_package(file)) return false;
  return file.starts_with("<frozen ") || contains(file, "/lib/python3") || contains(file, "/lib64/python3");
}

bool Frame::is_users() const {
  return !is_in_package(file) && !is_in_standard_library() && !contains(file, "/lib/muster/");
}

std::string Frame::text() const { return cat(file.substr(file.rfind('/') + 1), ':', line, " in ", function); }

Json Frame::json() const {
  if (!is_known()) return {};
  return Json::object({{"file", file}, {"line", line}, {"function", function}});
}

Frame location_in(const Stack& stack) {
  const auto own = std::ranges::find_if(stack, &Frame::is_users);
  return own == stack.end() ? Frame{} : *own;
}

Json stack_json(const Stack& stack) {
  Json frames = Json::array();
  for (const Frame& frame : stack) frames.push(frame.json());
  return frames;
}

}  // namespace muster
