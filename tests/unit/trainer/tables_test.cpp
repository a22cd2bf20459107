#include <iomanip>
#include <sstream>

#include "base/format.hpp"
#include "base/seeded.hpp"
#include "generators.hpp"
#include "support.hpp"
#include "trainer/features/dataset.hpp"
#include "trainer/tables/cells.hpp"
#include "trainer/tables/dates.hpp"
#include "trainer/tables/records.hpp"
#include "trainer/tables/swar.hpp"

namespace muster::tables {
namespace {

std::string quoted(const std::string& text) {
  std::string field = "\"";
  for (const char letter : text) {
    if (letter == '"') field += '"';
    field += letter;
  }
  return field + '"';
}

RC_GTEST_PROP(Records, ComeBackHoweverTheTextIsCut, ()) {
  std::vector<Strings> rows(any_between(1, 4));
  std::string text;
  for (Strings& row : rows) {
    Strings fields;
    for (int left = any_between(2, 4); left > 0; --left) {
      const std::string value = any_text_of("a;\"\n,");
      row.push_back(value);
      const bool needs_quotes = value.find_first_of(";\"\n") != std::string::npos;
      const bool gets_quotes = needs_quotes || any_between(0, 1) == 0;
      fields.push_back(gets_quotes ? quoted(value) : value);
    }
    text += join(fields, ";") + *rc::gen::element<std::string>("\n", "\r\n", "\r");
  }
  std::vector<Strings> read;
  Record record;
  std::size_t done = 0;
  std::size_t end = 0;  // The text arrives one letter at a time.
  while (done < text.size()) {
    std::string_view known = std::string_view(text).substr(done, end - done);
    const Record::Result result = record.take(known, ';', end == text.size());
    if (result != Record::Result::whole) {
      RC_ASSERT(result == Record::Result::needs_more);
      RC_ASSERT(end < text.size());
      ++end;
      continue;
    }
    read.emplace_back(record.fields().begin(), record.fields().end());
    done = end - known.size();
  }
  RC_ASSERT(read == rows);
}

RC_GTEST_PROP(Records, AreTheSameOnTheQuickPath, ()) {
  std::string line;
  for (int left = any_between(0, 12); left > 0; --left) line += any_text_of("a1;;:\t \xBB");
  line += *rc::gen::element<std::string>("\n", "\r\n");
  const std::string longer = line + std::string(swar::reach, 'x');
  std::string_view alone = line;
  std::string_view followed = longer;
  Record slow;
  Record quick;
  slow.take(alone, ';', true);
  quick.take(followed, ';', true);
  RC_ASSERT(quick.is_padded() && !slow.is_padded());
  RC_ASSERT(quick.fields() == slow.fields());
  RC_ASSERT(followed.size() == swar::reach);
}

TEST(PlacesOf, BothFormsAgreeWithAPlainLoop) {
  Seeded random({2});
  for (int round = 0; round < 20'000; ++round) {
    const auto wanted = static_cast<char>(round);  // This goes through all 256 bytes.
    // Bytes that differ from the wanted one in their lowest or highest bit are those that a carry could make match.
    constexpr std::array<int, 8> flipped_bits = {0, 0, 0, 0x01, 0x80, 0x81, 0x7F, 0xFF};
    std::string buffer(swar::reach + random.next() % 16, 0);
    for (char& letter : buffer) {
      const int flipped = flipped_bits.at(random.next() % flipped_bits.size());
      const bool is_arbitrary = random.next() % 4 == 0;
      letter = static_cast<char>(is_arbitrary ? random.next() : wanted ^ flipped);
    }
    const char* text = &buffer[buffer.size() - swar::reach];  // Its alignment varies with the buffer's size.
    std::uint64_t expected = 0;
    for (std::size_t at = 0; at < swar::reach; ++at) {
      if (text[at] == wanted) expected |= std::uint64_t{1} << at;
    }
    ASSERT_EQ(swar::places_of(wanted, text), expected) << "round " << round;
    ASSERT_EQ(swar::portable_places_of(wanted, text), expected) << "round " << round;
  }
}

TEST(Numbers, TheQuickPathIsRightOrDeclines) {
  Seeded random({1});
  int taken = 0;
  for (int left = 200'000; left > 0; --left) {
    constexpr std::string_view letters = "01234567890123456789012345678901234567890123456789...-/:e\xB0\xFF";
    std::string padded(swar::reach, 0);
    for (char& letter : padded) letter = letters[random.next() % letters.size()];
    const std::string_view text(padded.data(), random.next() % 18);
    const double value = swar::short_decimal(text, '.');
    if (std::isnan(value)) continue;
    ++taken;
    ASSERT_EQ(value, parse_number(text)) << text;
  }
  EXPECT_GT(taken, 50'000);
}

RC_GTEST_PROP(Numbers, AreRoundedAsTheStandardLibraryDoes, ()) {
  std::string text =
      cat(any_between(0, 1) == 0 ? "-" : "", any_between(0, 99999999), '.', any_text_of("0123456789"), '1');
  const auto expected = parse_number(text);
  RC_ASSERT(read_number(text, '.') == expected);
  std::ranges::replace(text, '.', ',');
  RC_ASSERT(read_number(text, ',') == expected);
}

RC_GTEST_PROP(Dates, MeanTheSameInEverySpelling, ()) {
  const std::time_t seconds = std::time_t{any_between(0, 35'000)} * 86400 + std::time_t{any_between(0, 1439)} * 60;
  std::tm parts{};
  ::gmtime_r(&seconds, &parts);
  const auto read = [&](const char* format, DateOrder order) {
    std::ostringstream text;
    text << std::put_time(&parts, format);
    return read_date(text.str()).in(order).value_or(-1);
  };
  const auto want = static_cast<double>(seconds);
  for (const char* format :
       {"%FT%T.000Z", "%F %R+00", "%Y/%m/%d %R", "%d.%m.%Y %R", "%d-%b-%y %R", "%B %d, %Y %I:%M %p"})
    RC_ASSERT(read(format, DateOrder::unknown) == want);
  RC_ASSERT(read("%F %R+01:30", DateOrder::unknown) == want - 5400);
  RC_ASSERT(read("%F %T -0530", DateOrder::unknown) == want + 19800);
  RC_ASSERT(read("%d/%m/%Y %T", DateOrder::day_first) == want);
  RC_ASSERT(read("%m/%d/%y %I:%M%p", DateOrder::month_first) == want);
  const bool is_doubtful = parts.tm_mday <= 12 && parts.tm_mday != parts.tm_mon + 1;
  RC_ASSERT(read("%d/%m/%Y %T", DateOrder::unknown) == (is_doubtful ? -1 : want));
}

TEST(Dates, OtherTextIsNone) {
  for (const char* text :
       {"", "2-5", "1.2.10", "2023-02-29", "2024-13-01", "2024-03-05 or so", "10.0.0.1", "1 2 30", "May"})
    EXPECT_FALSE(read_date(text).is_date()) << text;
}

TEST(Numbers, AsPeopleWriteThem) {
  for (const char* text : {"-1,234.5", "-$1,234.50", "(1 234.5)", "−1234.5", "-1.2345E+3", "-123450%", "-1'234.5 €"})
    EXPECT_EQ(read_number(text, '.'), -1234.5) << text;
  for (const char* text : {"1.234,5", "+1234,5", "1\u00A0234,5", "1,2345e3"})
    EXPECT_EQ(read_number(text, ','), 1234.5) << text;
  for (const char* text : {"", "-", ".", "1,5", "0,123", "1,23,456", "1.2.3", "inf", "nan", "1e999", "0x1F", "12 kg",
                           "2020-01-02", "--1", "e5", "$"})
    EXPECT_EQ(read_number(text, '.'), std::nullopt) << text;
}

struct ExampleRow {
  double size;
  std::string kind;
  std::string label;
};

// Every kind and every label occurs more than once, so that each gets a category of its own.
std::vector<ExampleRow> any_example_rows() {
  const int count = any_between(20, 60);
  const int kinds = any_between(1, 5);
  const int labels = any_between(2, 4);
  std::vector<ExampleRow> rows;
  for (int row = 0; row < count; ++row)
    rows.push_back({any_between(-999, 999) + 0.5, cat('k', row % kinds), cat('c', row % labels)});
  return rows;
}

std::string csv_of(const std::vector<ExampleRow>& rows) {
  std::string text = "size,kind,label\n";
  for (const ExampleRow& row : rows) text += cat(fixed(row.size, 1), ',', quoted(row.kind), ',', row.label, '\n');
  return text;
}

// Decodes each stored row by the data set's own encoding, which must give back what was written.
void assert_loads_as(const fs::path& file, const std::vector<ExampleRow>& rows) {
  // With --validation nothing is split off, so the training rows are the file's, in order.
  const train::Dataset dataset = train::load_dataset({.data = file, .validation = file}, {});
  const train::Encoding& encoding = dataset.encoding;
  RC_ASSERT(dataset.training.count == rows.size());
  RC_ASSERT(dataset.training.width == 3U);
  for (std::size_t at = 0; at < rows.size(); ++at) {
    const float* stored = &dataset.training.chunks.front().at(at * dataset.training.width);
    const double size = stored[0] * encoding.columns[0].deviation + encoding.columns[0].mean;
    RC_ASSERT(std::abs(size - rows[at].size) < 1e-3);
    RC_ASSERT(encoding.columns[1].categories.value().at(static_cast<std::size_t>(stored[1])) == rows[at].kind);
    RC_ASSERT(encoding.label.categories.value().at(static_cast<std::size_t>(stored[2])) == rows[at].label);
  }
}

// A whole table loads exactly. Of a damaged one, every row is used or counted in a note, or the error names the file.
RC_GTEST_PROP(Tables, DamagedOnesAreRefusedOrAccountedFor, ()) {
  const std::vector<ExampleRow> rows = any_example_rows();
  const ScratchFolder folder("/dev/shm");
  const fs::path file = folder.path() / "t.csv";
  write_file(file, csv_of(rows));
  assert_loads_as(file, rows);

  const std::string text = damaged(csv_of(rows));
  write_file(file, text);
  const std::string error = error_of([&] {
    const train::Dataset dataset = train::load_dataset({.data = file}, {});
    const std::string notes = join(dataset.notes, "\n");
    const bool noted = contains(notes, "skipped") || contains(notes, "from line") || contains(notes, "line breaks");
    RC_ASSERT(noted || dataset.lanes.rows() + dataset.held_out_rows >= std::ranges::count(text, '\n') - 3);
  });
  RC_ASSERT(error.empty() || contains(error, "/t.csv"));
}

}  // namespace
}  // namespace muster::tables
