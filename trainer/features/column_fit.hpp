#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>

#include "muster/error.hpp"
#include "trainer/features/encoding.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::train {

/// Numbers a column's distinct texts, up to a limit, so that an id column cannot fill the memory.
class Dictionary {
 public:
  static constexpr int capacity = 65536;
  static constexpr std::size_t longest_text = 256;
  static constexpr int gap = 0;
  static constexpr int overflow = -1;

  /// With `keeps_doubtful`, a text such as None is a value and no gap.
  explicit Dictionary(bool keeps_doubtful = false) : keeps_doubtful_(keeps_doubtful) {}

  int id_of(std::string_view cell);
  /// In UTF-8, by id.
  [[nodiscard]] const Strings& texts() const { return texts_; }
  /// The category that a cell stands for: in UTF-8, and "" for a gap.
  [[nodiscard]] std::string canonical(std::string_view cell) const;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  int add(std::string_view cell);

  bool keeps_doubtful_;
  // By each spelling. Most are short, and those are found faster as one word.
  boost::unordered_flat_map<std::uint64_t, int> short_ids_;
  boost::unordered_flat_map<std::string, int, Hash, std::equal_to<>> long_ids_;
  Strings texts_ = {""};
};

/// Learns one column's encoding while the rows pass by, and afterwards turns what was kept of them into its values.
class ColumnFit {
 public:
  enum class Kind : std::uint8_t { unknown, number, text };

  explicit ColumnFit(std::string name, Kind kind = Kind::unknown, bool is_label = false)
      : name_(std::move(name)), kind_(kind), dictionary_(is_label) {}

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] std::int64_t gaps() const { return gaps_; }
  [[nodiscard]] const Strings& texts() const { return dictionary_.texts(); }

  /// The cell's number, or its text's id, or NaN for a gap. Throws if a column of numbers has text.
  double read(tables::Reader& reader, int column) {
    if (kind_ == Kind::text) return read_text(reader, column);
    const double value = reader.number(column);
    return std::abs(value) <= largest && !std::isnan(pivot_) ? value : read_unusual(reader, column, value);
  }
  /// Counts a value of a training row.
  void learn(double value) {
    if (std::isnan(value)) {
      ++gaps_;
    } else if (kind_ == Kind::number) {
      ++count_;
      sum_ += value - pivot_;
      squares_ += (value - pivot_) * (value - pivot_);
    } else {
      count_category(static_cast<int>(value));
    }
  }
  /// What to keep of a value until finish(). A float could not hold a timestamp, but it can hold a difference of two.
  [[nodiscard]] float provisional(double value) const {
    return static_cast<float>(kind_ == Kind::number ? value - pivot_ : value);
  }

  /// Keeps the commonest categories that occur more than once.
  Column finish(int max_categories);
  [[nodiscard]] float final(float provisional) const {
    if (kind_ == Kind::text)
      return codes_[static_cast<std::size_t>((std::isnan(provisional) ? Dictionary::gap : provisional) + 1)];
    return std::isnan(provisional) || count_ == 0 ? 0 : static_cast<float>((provisional - offset_) / deviation_);
  }
  /// Whether finish() left categories out.
  [[nodiscard]] bool is_cut() const { return cut_; }

 private:
  static constexpr double largest = 1e37;  // Differences must fit a float.

  /// A gap, the first number, or something wrong.
  double read_unusual(tables::Reader& reader, int column, double value);
  double read_text(tables::Reader& reader, int column);
  void count_category(int id);

  std::string name_;
  Kind kind_;
  Dictionary dictionary_;
  double pivot_ = tables::gap;  // the first number
  std::int64_t gaps_ = 0;
  std::int64_t count_ = 0;
  double sum_ = 0;  // of the differences from the pivot
  double squares_ = 0;
  std::vector<std::int64_t> counts_;  // by id
  bool cut_ = false;
  double offset_ = 0;
  double deviation_ = 1;
  std::vector<float> codes_;  // by id + 1
};

/// The error for a cell that should have been a number.
Error not_a_number(tables::Reader& reader, int column, std::string_view cure);

}  // namespace muster::train
