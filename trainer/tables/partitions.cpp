#include "trainer/tables/partitions.hpp"

#include <charconv>

#include "trainer/tables/cells.hpp"

namespace muster::tables {
namespace {

std::string unescaped(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    unsigned char code = 0;
    const bool is_escape = text.size() >= 3 && text[0] == '%' &&
                           std::from_chars(&text[1], text.begin() + 3, code, 16).ptr == text.begin() + 3;
    plain += is_escape ? static_cast<char>(code) : text[0];
    text.remove_prefix(is_escape ? 3 : 1);
  }
  return plain;
}

class PartitionReader final : public Reader {
 public:
  PartitionReader(std::unique_ptr<Reader> source, const Partition& partition, Strings missing)
      : source_(std::move(source)),
        own_columns_(static_cast<int>(source_->names().size())),
        missing_(std::move(missing)) {
    Strings names = source_->names();
    for (const auto& [name, value] : partition) {
      names.push_back(name);
      values_.push_back(value);
    }
    set_names(std::move(names));
  }

  [[nodiscard]] ColumnType type_of(int column) const override {
    return column < own_columns_ ? source_->type_of(column) : ColumnType::unknown;
  }

  bool next() override { return source_->next(); }

  double number(int column) override {
    if (column < own_columns_) return source_->number(column);
    if (is_gap(text(column))) return gap;
    return read_number(text(column), '.').value_or(no_number);
  }
  std::string_view text(int column) override {
    if (column < own_columns_) return source_->text(column);
    const std::string_view value = written_text(column);
    return std::ranges::count(missing_, value) > 0 ? "" : value;
  }
  std::string_view written_text(int column) override {
    if (column < own_columns_) return source_->written_text(column);
    return values_[column - own_columns_];
  }

  [[nodiscard]] std::int64_t row_number() const override { return source_->row_number(); }
  [[nodiscard]] std::string place_of(std::int64_t row_number) const override { return source_->place_of(row_number); }
  [[nodiscard]] std::string summary() const override { return source_->summary() + ", partitioned"; }
  [[nodiscard]] bool had_points_for_thousands() const override { return source_->had_points_for_thousands(); }

 private:
  std::unique_ptr<Reader> source_;
  int own_columns_;
  Strings missing_;
  Strings values_;
};

}  // namespace

Partition partition_of(const fs::path& folders) {
  Partition partition;
  for (const std::string folder : folders) {
    const std::size_t equals = folder.find('=');
    if (equals == std::string::npos) continue;
    const std::string value = unescaped(folder.substr(equals + 1));
    partition.emplace_back(unescaped(folder.substr(0, equals)), value == "__HIVE_DEFAULT_PARTITION__" ? "" : value);
  }
  return partition;
}

std::unique_ptr<Reader> with_partition(std::unique_ptr<Reader> source, Partition partition,
                                       const ReadOptions& options) {
  std::erase_if(partition, [&](const auto& column) { return source->find(column.first).has_value(); });
  if (partition.empty()) return source;
  return std::make_unique<PartitionReader>(std::move(source), partition, options.missing);
}

}  // namespace muster::tables
