// An event file is a list of TFRecords, each holding an Event protocol buffer. Scalars need six of its fields.
#include <boost/crc.hpp>

#include "base/random.hpp"
#include "base/wire.hpp"
#include "report/metric_sinks.hpp"

namespace muster {
namespace {

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

enum WireType : std::uint8_t { variable = 0, eight_bytes = 1, counted = 2, four_bytes = 5 };

std::string field(unsigned number, WireType type, const std::string& bytes) {
  return cat(varint(number << 3U | type), type == counted ? varint(bytes.size()) : "", bytes);
}

std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc32c;
  crc32c.process_bytes(bytes.data(), bytes.size());
  return bytes + wire::encode(std::rotr<std::uint32_t>(crc32c.checksum(), 15) + 0xA282EAD8U);
}

std::string record(double time, const std::string& fields) {
  const std::string event = field(1, eight_bytes, wire::encode(time)) + fields;
  return with_checksum(wire::encode(std::uint64_t{event.size()})) + with_checksum(event);
}

class TensorBoardSink final : public MetricSink {
 public:
  TensorBoardSink(fs::path folder, std::string host) : folder_(std::move(folder)), host_(std::move(host)) {}

  // On a bucket mount, each append may upload the whole file again.
  [[nodiscard]] Duration period() const override { return 5s; }

  void write(const std::vector<Metric>& metrics) override {
    if (metrics.empty()) return;
    // After a failed write its end may be torn, so the next goes to a new file.
    fs::path file = std::exchange(file_, {});
    std::string bytes;
    if (file.empty()) {
      make_folder(folder_);
      file = folder_ / cat("events.out.tfevents.", static_cast<std::int64_t>(metrics.front().time), '.', host_, '.',
                           random_number() >> 40U);
      bytes = record(metrics.front().time, field(3, counted, "brain.Event:2"));
    }
    for (const auto& [name, value, step, time] : metrics) {
      const std::string scalar =
          field(1, counted, name) + field(2, four_bytes, wire::encode(static_cast<float>(value)));
      bytes += record(time, field(2, variable, varint(step)) + field(5, counted, field(1, counted, scalar)));
    }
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
