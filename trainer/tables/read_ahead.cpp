#include "trainer/tables/read_ahead.hpp"

#include <array>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

namespace muster::tables {
namespace {

struct alignas(64) Batch {  // Its own cache lines, since the threads work on neighbours.
  bool is_full = false;
  std::vector<std::int64_t> row_numbers;
  std::vector<double> numbers;  // row by row, as are the texts
  std::string letters;
  std::vector<std::size_t> text_bounds;                           // in the letters
  std::map<std::pair<std::size_t, int>, std::string> no_numbers;  // by row and column
  bool is_last = false;
  std::exception_ptr error;  // after the rows
};

class ReadAhead final : public Reader {
 public:
  ReadAhead(std::unique_ptr<Reader> source, std::vector<int> numbers, std::vector<int> texts)
      : source_(std::move(source)), numbers_(std::move(numbers)), texts_(std::move(texts)) {
    source_->has_header() ? set_names(source_->names()) : number_columns(source_->names().size());
    number_slots_ = slots_of(numbers_);
    text_slots_ = slots_of(texts_);
    filler_ = std::jthread([this](const std::stop_token& stop) { fill_batches(stop); });
    await(*batch_, true);
  }

  bool next() override {
    for (++row_; row_ >= batch_->row_numbers.size(); row_ = 0) {
      if (batch_->error) std::rethrow_exception(batch_->error);
      if (batch_->is_last) return false;
      mark(*batch_, false);
      batch_ = after(batch_);
      await(*batch_, true);
    }
    return true;
  }

  double number(int column) override { return batch_->numbers[row_ * numbers_.size() + number_slots_[column]]; }

  std::string_view text(int column) override {
    if (text_slots_[column] < 0) return batch_->no_numbers[{row_, column}];
    const std::size_t* const bounds = &batch_->text_bounds[row_ * texts_.size() + text_slots_[column]];
    return {&batch_->letters[bounds[0]], bounds[1] - bounds[0]};
  }

  [[nodiscard]] std::int64_t row_number() const override { return batch_->row_numbers.at(row_); }
  [[nodiscard]] std::string place_of(std::int64_t row_number) const override { return source_->place_of(row_number); }
  [[nodiscard]] std::string summary() const override { return batch_->is_last ? source_->summary() : ""; }

 private:
  [[nodiscard]] std::vector<int> slots_of(const std::vector<int>& columns) const {
    std::vector<int> slots(names().size(), -1);
    for (int slot = 0; slot < std::ssize(columns); ++slot) slots[columns[slot]] = slot;
    return slots;
  }

  void mark(Batch& batch, bool is_full) {
    const std::scoped_lock lock(mutex_);
    batch.is_full = is_full;
    changed_.notify_all();
  }

  bool await(const Batch& batch, bool is_full, const std::stop_token& stop = {}) {
    std::unique_lock lock(mutex_);
    return changed_.wait(lock, stop, [&] { return batch.is_full == is_full; });
  }

  Batch* after(Batch* batch) { return batch == &ring_.back() ? ring_.data() : batch + 1; }

  void fill_batches(const std::stop_token& stop) {
    bool is_last = false;
    for (Batch* batch = ring_.data(); !is_last && await(*batch, false, stop); batch = after(batch)) {
      try {
        fill(*batch);
      } catch (...) {
        batch->is_last = true;
        batch->error = std::current_exception();
      }
      is_last = batch->is_last;
      mark(*batch, true);
    }
  }

  void fill(Batch& batch) const {
    constexpr std::size_t most_cells = 1 << 15;
    constexpr std::size_t most_letters = 1 << 18;
    // Not the members, which share cache lines with what the other thread writes.
    Reader& source = *source_;
    const std::span numbers(numbers_);
    const std::span texts(texts_);
    const std::size_t rows = most_cells / (numbers.size() + texts.size()) + 1;
    batch.row_numbers.clear();
    batch.numbers.resize(rows * numbers.size());
    batch.letters.clear();
    batch.text_bounds.assign(1, 0);
    batch.no_numbers.clear();
    for (std::size_t row = 0; row < rows && batch.letters.size() < most_letters && batch.no_numbers.size() < rows;
         ++row) {
      batch.is_last = !source.next();
      if (batch.is_last) return;
      double* const values = batch.numbers.data() + row * numbers.size();
      source.numbers(numbers, values);
      for (std::size_t at = 0; at < numbers.size(); ++at) {
        if (values[at] == no_number) batch.no_numbers[{row, numbers[at]}] = source.text(numbers[at]);
      }
      for (const int column : texts) batch.text_bounds.push_back(batch.letters.append(source.text(column)).size());
      batch.row_numbers.push_back(source.row_number());
    }
  }

  std::unique_ptr<Reader> source_;
  std::vector<int> numbers_;
  std::vector<int> texts_;
  std::vector<int> number_slots_;  // by column
  std::vector<int> text_slots_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::array<Batch, 8> ring_;
  Batch* batch_ = ring_.data();
  std::size_t row_ = -1;  // in it
  std::jthread filler_;   // Last, so that it ends first.
};

}  // namespace

std::unique_ptr<Reader> read_ahead(std::unique_ptr<Reader> source, std::vector<int> numbers, std::vector<int> texts) {
  return std::make_unique<ReadAhead>(std::move(source), std::move(numbers), std::move(texts));
}

}  // namespace muster::tables
