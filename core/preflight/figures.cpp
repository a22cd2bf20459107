#include "preflight/figures.hpp"

#include "base/format.hpp"

namespace muster::preflight {
namespace {

const char* result_of(const Reading& reading, bool is_slow) {
  if (reading.fault == Fault::wrong_result) return "wrong";
  if (reading.fault == Fault::hang) return "hung";
  if (reading.has_failed()) return "failed";
  return is_slow ? "slow" : "ok";
}

Json gpu_json(int gpu) { return gpu == cpu ? Json() : Json(gpu); }

Json rate_json(const Reading& reading) { return reading.has_failed() ? Json() : Json(std::round(reading.rate)); }

Json link_json(const Probe& probe, const Reading& reading, bool is_slow) {
  const DeviceId first = probe.devices.front();
  const std::set<int> nodes = {first.node, probe.devices.back().node};
  return Json::object({{"nodes", Json::array(nodes)},
                       {"gpu", probe.test == Test::gpu_link ? Json(first.gpu) : Json()},
                       {"bytes_per_second", rate_json(reading)},
                       {"result", result_of(reading, is_slow)}});
}

// Such as "12.1 GB/s", "6.05 GB/s SLOW" or "HUNG".
std::string cell_of(const Json& rate, std::string (*text_of)(double), const Json& result) {
  std::string mark = result.text() == "ok" ? "" : upper(result.text());
  if (rate.is_null()) return mark;
  return std::string(trim(cat(text_of(parse_number(rate.text()).value_or(0)), ' ', mark)));
}

// Collects cells by the labels of their row and the title of their column, and keeps the order in which those came.
class Grid {
 public:
  explicit Grid(Strings header) : rows_{std::move(header)} {}

  void put(const Strings& labels, const std::string& title, std::string cell) {
    const auto [row, is_new] = row_numbers_.try_emplace(labels, rows_.size());
    if (is_new) rows_.push_back(labels);
    Strings& header = rows_.front();
    const auto column = static_cast<std::size_t>(std::ranges::find(header, title) - header.begin());
    if (column == header.size()) header.push_back(title);
    rows_[row->second].resize(header.size(), "-");
    rows_[row->second][column] = std::move(cell);
  }

  std::vector<Strings> take() {
    if (row_numbers_.empty()) return {};
    for (Strings& row : rows_) row.resize(rows_.front().size(), "-");
    return std::move(rows_);
  }

 private:
  std::vector<Strings> rows_;
  std::map<Strings, std::size_t> row_numbers_;
};

std::string with_unit(double value, const char* prefix, const char* unit) {
  return cat(value < 100 ? significant(value, 3) : fixed(value, 0), ' ', prefix, unit);
}

}  // namespace

std::string flops_text(double per_second) {
  return per_second < 1e12 ? with_unit(per_second / 1e9, "G", "FLOP/s") : with_unit(per_second / 1e12, "T", "FLOP/s");
}

std::string bandwidth_text(double bytes_per_second) {
  if (bytes_per_second < 1e9) return with_unit(bytes_per_second / 1e6, "M", "B/s");
  return with_unit(bytes_per_second / 1e9, "G", "B/s");
}

Json figures_of(const Examination& examination) {
  Json devices = Json::array();
  for (const SoloTests::Subject& subject : examination.devices().subjects()) {
    const DeviceId device = subject.probe.devices.front();
    devices.push(Json::object({{"node", device.node},
                               {"host", examination.nodes().at(device.node).host},
                               {"gpu", gpu_json(device.gpu)},
                               {"model", subject.reading.model},
                               {"flops_per_second", rate_json(subject.reading)},
                               {"result", result_of(subject.reading, subject.is_slow())}}));
  }
  Json links = Json::array();
  for (const SoloTests::Subject& subject : examination.within_nodes().subjects())
    links.push(link_json(subject.probe, subject.reading, subject.is_slow()));
  for (const Measurement& link : examination.links().measurements())
    links.push(link_json(link.probe, link.reading, !examination.links().is_good(link)));
  return Json::object({{"devices", devices}, {"links", links}});
}

std::vector<Strings> device_table(const Json& figures) {
  // A device that has hung has not told its model.
  StringMap models;
  for (const Json& device : figures["devices"].items()) {
    if (!device["model"].text().empty()) models.try_emplace(device["node"].text(), device["model"].text());
  }
  Grid grid({"NODE", "HOST", "MODEL"});
  for (const Json& device : figures["devices"].items()) {
    const std::string& node = device["node"].text();
    grid.put({node, device["host"].text(), models.contains(node) ? models.at(node) : "-"},
             device.has("gpu") ? "GPU " + device["gpu"].text() : "CPU",
             cell_of(device["flops_per_second"], flops_text, device["result"]));
  }
  return grid.take();
}

std::vector<Strings> link_table(const Json& figures) {
  Grid grid({"LINK"});
  for (const Json& link : figures["links"].items()) {
    Strings nodes;
    for (const Json& node : link["nodes"].items()) nodes.push_back(node.text());
    const std::string cell = cell_of(link["bytes_per_second"], bandwidth_text, link["result"]);
    if (nodes.size() == 1) {
      grid.put({"within node " + nodes.front()}, "ALL GPUS", cell);
    } else {
      grid.put({"nodes " + join(nodes, " and ")}, link.has("gpu") ? "GPU " + link["gpu"].text() : "TCP", cell);
    }
  }
  return grid.take();
}

}  // namespace muster::preflight
