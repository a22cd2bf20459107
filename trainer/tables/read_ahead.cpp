// A parser thread fills batches of rows, and the caller's thread consumes them. The batches form a ring, which both
// threads go round in the same direction:
//
//   batch      0       1          2      3      4         5 to 7
//   is_full    no      yes        yes    yes    no        no
//                      consumer                 parser
//
// A full batch belongs to the consumer and any other to the parser, so only `is_full` needs the mutex. The parser waits
// when it comes to a batch that is still full, which bounds the memory, and the consumer waits at one that is not full
// yet. An error travels in the batch in which it arose, so the consumer sees every row before it first, as it would
// without the thread.
#include "trainer/tables/read_ahead.hpp"

#include <array>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

namespace muster::tables {
namespace {

// The two threads work on neighbouring batches, so each batch has cache lines of its own.
struct alignas(64) Batch {
  bool is_full = false;
  std::vector<std::int64_t> row_numbers;
  std::vector<double> numbers;           // row by row
  std::string letters;                   // all the texts, row by row, with nothing between them
  std::vector<std::size_t> text_bounds;  // text i is the letters from text_bounds[i] up to text_bounds[i + 1]
  // The text of each cell that was read as a number and is none, by row and column.
  std::map<std::pair<std::size_t, int>, std::string> no_numbers;
  bool is_last = false;
  std::exception_ptr error;  // to be thrown once the rows have been consumed
};

class ReadAhead final : public Reader {
 public:
  ReadAhead(std::unique_ptr<Reader> source, std::vector<int> numbers, std::vector<int> texts)
      : source_(std::move(source)), numbers_(std::move(numbers)), texts_(std::move(texts)) {
    if (source_->has_header()) {
      set_names(source_->names());
    } else {
      number_columns(source_->names().size());
    }
    number_slots_ = slots_of(numbers_);
    text_slots_ = slots_of(texts_);
    filler_ = std::jthread([this](const std::stop_token& stop) { fill_batches(stop); });
    await(*batch_, /*is_full=*/true);
  }

  bool next() override {
    ++row_;
    while (row_ >= batch_->row_numbers.size()) {
      if (batch_->error) std::rethrow_exception(batch_->error);
      if (batch_->is_last) return false;
      mark(*batch_, /*is_full=*/false);
      batch_ = after(batch_);
      await(*batch_, /*is_full=*/true);
      row_ = 0;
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
  // The source belongs to the parser thread until that has delivered the last batch.
  [[nodiscard]] std::string summary() const override { return batch_->is_last ? source_->summary() : ""; }
  [[nodiscard]] bool had_points_for_thousands() const override {
    return batch_->is_last && source_->had_points_for_thousands();
  }

 private:
  // For each of the file's columns, its position in `columns`, or -1.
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

  // Returns false if it was stopped before the batch came into that state.
  bool await(const Batch& batch, bool is_full, const std::stop_token& stop = {}) {
    std::unique_lock lock(mutex_);
    return changed_.wait(lock, stop, [&] { return batch.is_full == is_full; });
  }

  Batch* after(Batch* batch) { return batch == &ring_.back() ? ring_.data() : batch + 1; }

  void fill_batches(const std::stop_token& stop) {
    for (Batch* batch = ring_.data();; batch = after(batch)) {
      const bool is_free = await(*batch, /*is_full=*/false, stop);
      if (!is_free) return;
      try {
        fill(*batch);
      } catch (...) {
        batch->is_last = true;
        batch->error = std::current_exception();
      }
      const bool is_last = batch->is_last;  // Once the batch is marked, this thread may not touch it.
      mark(*batch, /*is_full=*/true);
      if (is_last) return;
    }
  }

  void fill(Batch& batch) const {
    constexpr std::size_t most_cells = 1 << 15;
    constexpr std::size_t most_letters = 1 << 18;
    // The members share cache lines with what the consumer writes for each row, so the loop works on local copies.
    Reader& source = *source_;
    const std::span numbers(numbers_);
    const std::span texts(texts_);
    const std::size_t rows = most_cells / (numbers.size() + texts.size()) + 1;
    batch.row_numbers.clear();
    batch.numbers.resize(rows * numbers.size());
    batch.letters.clear();
    batch.text_bounds.assign(1, 0);
    batch.no_numbers.clear();
    for (std::size_t row = 0; row < rows; ++row) {
      // Long texts end a batch early, so that its size stays bounded.
      if (batch.letters.size() >= most_letters || batch.no_numbers.size() >= rows) return;
      batch.is_last = !source.next();
      if (batch.is_last) return;
      double* const values = batch.numbers.data() + row * numbers.size();
      source.numbers(numbers, values);
      for (std::size_t at = 0; at < numbers.size(); ++at) {
        if (values[at] == no_number) batch.no_numbers[{row, numbers[at]}] = source.text(numbers[at]);
      }
      for (const int column : texts) {
        batch.letters.append(source.text(column));
        batch.text_bounds.push_back(batch.letters.size());
      }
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
  Batch* batch_ = ring_.data();  // the one that is being consumed
  std::size_t row_ = -1;         // within that batch; the first next() wraps it round to 0
  std::jthread filler_;          // It is the last member, so it is stopped before anything that it uses is destroyed.
};

}  // namespace

std::unique_ptr<Reader> read_ahead(std::unique_ptr<Reader> source, std::vector<int> numbers, std::vector<int> texts) {
  return std::make_unique<ReadAhead>(std::move(source), std::move(numbers), std::move(texts));
}

}  // namespace muster::tables
