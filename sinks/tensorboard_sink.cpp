// An event file is a list of records, each holding an Event protocol buffer. Scalars need so few of its fields that
// they are encoded here by hand. With the field numbers in brackets, the first event and a later one are:
//
//   wall_time[1]: 1700000000.5  file_version[3]: "brain.Event:2"
//   wall_time[1]: 1700000000.5  step[2]: 3  summary[5] { value[1] { tag[1]: "loss"  simple_value[2]: 0.2 } }
#include <boost/crc.hpp>

#include "base/random.hpp"
#include "base/wire.hpp"
#include "sinks/metric_sinks.hpp"

namespace muster {
namespace {

constexpr unsigned event_wall_time = 1;
constexpr unsigned event_step = 2;
constexpr unsigned event_file_version = 3;
constexpr unsigned event_summary = 5;
constexpr unsigned summary_value = 1;
constexpr unsigned value_tag = 1;
constexpr unsigned value_simple_value = 2;

// Seven bits go into each byte, lowest first, and the top bit says that more follow. So 300 is AC 02.
std::string varint(std::uint64_t value) {
  std::string bytes;
  while (value >= 0x80) {
    bytes += static_cast<char>(value | 0x80U);
    value >>= 7U;
  }
  bytes += static_cast<char>(value);
  return bytes;
}

enum class WireType : std::uint8_t { varint = 0, fixed64 = 1, length_delimited = 2, fixed32 = 5 };

std::string field(unsigned number, WireType type, const std::string& bytes) {
  std::string encoded = varint((number << 3U) | static_cast<unsigned>(type));
  if (type == WireType::length_delimited) encoded += varint(bytes.size());
  return encoded + bytes;
}

// The format's checksum is a CRC-32C that is then "masked" by a rotation and an addition.
std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc32c;
  crc32c.process_bytes(bytes.data(), bytes.size());
  const std::uint32_t masked = std::rotr<std::uint32_t>(crc32c.checksum(), 15) + 0xA282EAD8U;
  return bytes + wire::encode(masked);
}

// A record is the event's length and then the event, each followed by its checksum.
std::string record(double time, const std::string& fields) {
  const std::string event = field(event_wall_time, WireType::fixed64, wire::encode(time)) + fields;
  const std::string length = wire::encode(std::uint64_t{event.size()});
  return with_checksum(length) + with_checksum(event);
}

std::string scalar_record(const Metric& metric) {
  const std::string tag = field(value_tag, WireType::length_delimited, metric.name);
  const std::string number =
      field(value_simple_value, WireType::fixed32, wire::encode(static_cast<float>(metric.value)));
  const std::string value = field(summary_value, WireType::length_delimited, tag + number);
  const std::string summary = field(event_summary, WireType::length_delimited, value);
  const std::string step = field(event_step, WireType::varint, varint(metric.step));
  return record(metric.time, step + summary);
}

class TensorBoardSink final : public MetricSink {
 public:
  TensorBoardSink(fs::path folder, std::string host) : folder_(std::move(folder)), host_(std::move(host)) {}

  // On a bucket mount, each append may upload the whole file again.
  [[nodiscard]] Duration period() const override { return 5s; }

  void write(std::span<const Metric> metrics) override {
    if (metrics.empty()) return;
    // A write that fails may leave half a record at the file's end. So the file is forgotten until the write has
    // succeeded, and after a failure the next write starts a new one.
    fs::path file = file_;
    file_.clear();
    std::string bytes;
    if (file.empty()) {
      make_folder(folder_);
      const double start = metrics.front().time;
      const std::uint64_t unique_ending = random_number() >> 40U;
      file = folder_ / cat("events.out.tfevents.", static_cast<std::int64_t>(start), '.', host_, '.', unique_ending);
      bytes = record(start, field(event_file_version, WireType::length_delimited, "brain.Event:2"));
    }
    for (const Metric& metric : metrics) bytes += scalar_record(metric);
    append_to_file(file, bytes);
    file_ = file;
  }

 private:
  fs::path folder_;
  std::string host_;
  fs::path file_;
};

}  // namespace

std::unique_ptr<MetricSink> make_tensorboard_sink(fs::path folder, const std::string& host) {
  return std::make_unique<TensorBoardSink>(std::move(folder), host);
}

}  // namespace muster
