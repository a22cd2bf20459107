#include "base/seeded.hpp"
#include "generators.hpp"
#include "support.hpp"
#include "trainer/features/dataset.hpp"
#include "trainer/tables/cells.hpp"
#include "trainer/tables/records.hpp"
#include "trainer/tables/swar.hpp"

namespace muster::tables {
namespace {

std::string quoted(const std::string& text) {
  std::string field = "\"";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
  return field + '"';
}

RC_GTEST_PROP(Records, ComeBackHoweverTheTextIsCut, ()) {
  std::vector<Strings> rows(any_between(1, 4));
  std::string text;
  for (Strings& row : rows) {
    Strings fields;
    for (int left = any_between(2, 4); left > 0; --left) {
      const std::string& value = row.emplace_back(any_text_of("a;\"\n,"));
      fields.push_back(value.find_first_of(";\"\n") != std::string::npos || any_between(0, 1) == 0 ? quoted(value)
                                                                                                   : value);
    }
    text += join(fields, ";") + *rc::gen::element<std::string>("\n", "\r\n", "\r");
  }
  std::vector<Strings> read;
  Record record;
  for (std::size_t done = 0, end = 0; done < text.size();) {
    std::string_view known = std::string_view(text).substr(done, end - done);
    const Record::Result result = record.take(known, ';', end == text.size());
    RC_ASSERT(result == Record::Result::whole || (result == Record::Result::needs_more && end++ < text.size()));
    if (result != Record::Result::whole) continue;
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

TEST(Numbers, AsPeopleWriteThem) {
  for (const char* text : {"-1,234.5", "-$1,234.50", "(1 234.5)", "−1234.5", "-1.2345E+3", "-123450%", "-1'234.5 €"})
    EXPECT_EQ(read_number(text, '.'), -1234.5) << text;
  for (const char* text : {"1.234,5", "+1234,5", "1\u00A0234,5", "1,2345e3"})
    EXPECT_EQ(read_number(text, ','), 1234.5) << text;
  for (const char* text : {"", "-", ".", "1,5", "0,123", "1,23,456", "1.2.3", "inf", "nan", "1e999", "0x1F", "12 kg",
                           "2020-01-02", "--1", "e5", "$"})
    EXPECT_EQ(read_number(text, '.'), std::nullopt) << text;
}

// Every row is used, or counted in a note, or else the error names the file.
RC_GTEST_PROP(Tables, DamagedOnesAreRefusedOrAccountedFor, ()) {
  std::string text = "size,kind,label\n";
  for (int row = 0; row < 40; ++row) text += cat(row, ".5,\"k", row % 3, "\",c", row % 2, '\n');
  text = damaged(text);
  const ScratchFolder folder("/dev/shm");
  write_file(folder.path() / "t.csv", text);
  const std::string error = error_of([&] {
    const train::Dataset dataset = train::load_dataset({.data = folder.path() / "t.csv"}, {});
    const bool noted =
        contains(join(dataset.notes, "\n"), "skipped") || contains(join(dataset.notes, "\n"), "from line");
    RC_ASSERT(noted || dataset.lanes.rows() + dataset.held_out_rows >= std::ranges::count(text, '\n') - 3);
  });
  RC_ASSERT(error.empty() || contains(error, "/t.csv"));
}

}  // namespace
}  // namespace muster::tables
