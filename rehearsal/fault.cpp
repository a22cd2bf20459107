#include "rehearsal/fault.hpp"

#include "base/option_values.hpp"
#include "rehearsal/cluster.hpp"

namespace muster {

Fault read_fault(const std::string& text, bool isolated) {
  using enum Fault::Kind;
  static const std::map<std::string, Fault::Kind> kinds = {
      {"kill", kill}, {"gone", gone},     {"preempt", preempt},     {"freeze", freeze},
      {"late", late}, {"absent", absent}, {"partition", partition}, {"late-dns", late_dns}};
  const std::size_t colon = text.find(':');
  const std::size_t at = text.find('@');
  const auto kind = kinds.find(text.substr(0, colon));
  if (kind == kinds.end() || colon == std::string::npos || (at == std::string::npos && kind->second != absent)) {
    throw usage_error("--fault is ", excerpt(text),
                      "; expected KIND:NODE@TIME or KIND:NODE@/REGEX/, such as kill:1@5s, with a KIND of kill, ",
                      "gone, preempt, freeze, late, absent, partition or late-dns");
  }
  if (!isolated && (kind->second == partition || kind->second == late_dns))
    throw usage_error("--fault ", kind->first, " needs --isolate");

  const std::string node = text.substr(colon + 1, at - colon - 1);
  Fault fault{.kind = kind->second, .machine = read_integer("the NODE of --fault", node, 0, max_emulated_replicas - 1)};
  if (at == std::string::npos) return fault;
  std::string when = text.substr(at + 1);
  // An expression may hold a plus of its own.
  const std::size_t plus = when.find('+', when.starts_with('/') ? when.rfind('/') : 0);
  if (plus != std::string::npos) {
    if (fault.kind == late || fault.kind == absent || fault.kind == late_dns)
      throw usage_error("--fault ", kind->first, " takes no +BACK, since the node has not gone anywhere");
    fault.back = read_duration("the BACK of --fault", when.substr(plus + 1));
    when.resize(plus);
  }
  if (when.size() > 1 && when.starts_with('/') && when.ends_with('/')) {
    fault.pattern.emplace(when.substr(1, when.size() - 2));
  } else {
    fault.at = read_duration("the TIME of --fault", when);
  }
  return fault;
}

}  // namespace muster
