#include "preflight/verdict.hpp"

#include "base/format.hpp"
#include "preflight/figures.hpp"

namespace muster::preflight {
namespace {

double share_of(const Finding& finding) {
  return finding.reading.has_failed() ? 0 : finding.reading.rate / finding.usual_rate;
}

std::string subject_of(const Finding& finding) {
  const int gpu = finding.device.gpu;
  if (finding.test == Test::within_node) return "the all-reduce among the node's GPUs";
  if (finding.test == Test::gpu_link) return cat("the link of GPU ", gpu);
  if (finding.test == Test::tcp_link) return "the network link";
  return gpu == cpu ? "the CPU" : cat("GPU ", gpu);
}

std::string predicate_of(const Finding& finding) {
  const Reading& reading = finding.reading;
  if (reading.fault == Fault::wrong_result) return "gave a wrong result, " + reading.error;
  if (reading.fault == Fault::hang) return "did not finish its test in time (--preflight-timeout)";
  if (reading.has_failed()) return "failed: " + reading.error;
  const auto text_of = finding.test == Test::products ? flops_text : bandwidth_text;
  return cat("reached only ", fixed(100 * share_of(finding), 0), "% of the usual speed (", text_of(reading.rate),
             " against ", text_of(finding.usual_rate), ')');
}

class Judge {
 public:
  explicit Judge(const Examination& examination) : examination_(examination) {}

  Verdict rule(int spares) {
    std::vector<Finding> findings = examination_.findings();
    std::ranges::stable_sort(findings, {}, share_of);
    for (const Finding& finding : findings) {
      const int node = finding.device.node;
      if (verdict_.unfit.contains(node)) continue;
      if (finding.reading.has_failed() || std::ssize(verdict_.unfit) < spares) {
        verdict_.unfit[node] = describe(finding);
      } else {
        verdict_.doubts.push_back(cat("on ", name_of(node), ", ", describe(finding)));
      }
    }
    add_missing_gpus();
    add_shared_failures();
    add_unexplained_links();
    add_idle_adapters();
    return verdict_;
  }

 private:
  [[nodiscard]] std::string name_of(int node) const {
    return cat("node ", node, " (", examination_.nodes().at(node).host, ')');
  }

  // Nodes may differ on purpose, so this makes none unfit.
  void add_missing_gpus() {
    std::vector<std::size_t> counts;
    for (const auto& [number, node] : examination_.nodes()) counts.push_back(node.gpus.size());
    std::ranges::sort(counts);
    for (const auto& [number, node] : examination_.nodes()) {
      const std::size_t usual = counts[counts.size() / 2];
      if (node.gpus.size() < usual)
        verdict_.doubts.push_back(
            cat(name_of(number), " has ", count_of(std::ssize(node.gpus), "GPU"), ", where others have ", usual));
    }
  }

  void add_shared_failures() {
    if (examination_.shared_failures().empty()) return;
    const Finding& first = examination_.shared_failures().front();
    verdict_.doubts.push_back(cat("on ", name_of(first.device.node), ", ", describe(first),
                                  "; no node has passed that test, so none is blamed"));
  }

  void add_unexplained_links() {
    const PairTests& links = examination_.links();
    const Measurements bad = links.unexplained();
    if (bad.empty()) return;
    const auto& [probe, reading] = bad.back();
    const Finding finding{probe.test, probe.devices.front(), reading, links.usual_rate(probe)};
    verdict_.doubts.push_back(cat("between ", name_of(probe.devices.front().node), " and ",
                                  name_of(probe.devices.back().node), ", ", describe(finding),
                                  "; neither end is shown to be at fault"));
  }

  void add_idle_adapters() {
    const Measurements& links = examination_.links().measurements();
    const auto has_idle_adapters = [](const Measurement& link) { return link.reading.leaves_rdma_idle; };
    const auto count = std::ranges::count_if(links, has_idle_adapters);
    if (count == 0) return;
    const std::vector<DeviceId>& first = std::ranges::find_if(links, has_idle_adapters)->probe.devices;
    verdict_.advice.push_back(cat("NCCL has fallen back to sockets although there are RDMA adapters, in ", count,
                                  " of ", count_of(std::ssize(links), "test"), " such as that of ",
                                  name_of(first.front().node), " and ", name_of(first.back().node),
                                  "; see that the container has /dev/infiniband, the verbs libraries and the cloud's "
                                  "network plugin, and that NCCL_IB_DISABLE and NCCL_NET are not set"));
  }

  const Examination& examination_;
  Verdict verdict_;
};

}  // namespace

std::string describe(const Finding& finding) { return cat(subject_of(finding), ' ', predicate_of(finding)); }

Verdict judge(const Examination& examination, int spares) { return Judge(examination).rule(spares); }

}  // namespace muster::preflight
