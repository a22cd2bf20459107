#include <set>

#include "generators.hpp"
#include "support.hpp"
#include "trainer/features/dictionary.hpp"
#include "trainer/features/lanes.hpp"
#include "trainer/loop/checkpoints.hpp"
#include "trainer/loop/schedule.hpp"
#include "trainer/tables/array_reader.hpp"

namespace muster::train {
namespace {

using testing::HasSubstr;

RC_GTEST_PROP(Dictionary, GivesEachCategoryOneIdWhateverItsLength, ()) {
  Dictionary dictionary([](std::string_view /*cell*/) { return false; });
  std::set<std::string> categories = {""};
  for (int left = 200; left > 0; --left) {
    const std::string cell = any_text_of({'a', 'b', '\0', '\xE9'}).substr(0, any_between(0, 10));
    const int id = dictionary.id_of(cell);
    std::string category = cell;
    std::erase(category, '\0');
    RC_ASSERT(dictionary.texts().at(id) == category);
    categories.insert(category);
  }
  RC_ASSERT(dictionary.texts().size() == categories.size());
}

std::vector<std::vector<int>> rows_by_step(int rows, int batch_size, int world_size, int epoch) {
  std::vector<std::vector<int>> steps;
  for (int rank = 0; rank < world_size; ++rank) {
    Lanes lanes(batch_size, 7, rank, world_size);
    std::vector<int> kept;
    for (int row = 0; row < rows; ++row) {
      if (lanes.deal()) kept.push_back(row);
    }
    const auto order = lanes.order(epoch);
    steps.resize(lanes.steps_per_epoch());
    for (int step = 0; step < lanes.steps_per_epoch(); ++step) {
      for (int at = 0; at < lanes.own_rows_in(step); ++at)
        steps[step].push_back(kept.at(order.at(step * lanes.own_lanes() + at)));
    }
  }
  return steps;
}

RC_GTEST_PROP(Lanes, UseEveryRowOnceAndIgnoreTheWorldSize, ()) {
  const int rows = any_between(1, 300);
  const int batch_size = any_between(1, 40);
  const int epoch = any_between(0, 3);
  const auto alone = rows_by_step(rows, batch_size, 1, epoch);
  RC_ASSERT(rows_by_step(rows, batch_size, any_between(2, 7), epoch) == alone);
  std::vector<int> uses(rows);
  for (const auto& step : alone) {
    for (const int row : step) ++uses.at(row);
  }
  RC_ASSERT(std::ranges::count(uses, 1) == rows);
}

TEST(Lanes, ShuffleAnewEachEpoch) { EXPECT_NE(rows_by_step(100, 10, 1, 0), rows_by_step(100, 10, 1, 1)); }

TEST(Schedule, WarmsUpAndThenFalls) {
  const Schedule schedule{Sgd{2}, 4, true, 104};
  for (const auto& [step, rate] : {std::pair(0, 0.5), {3, 2}, {4, 2}, {54, 1}, {104, 0}})
    EXPECT_NEAR(schedule.rates(step).step_size, rate, 1e-6);
}

std::vector<float> read_idx(const std::string& bytes) {
  const ScratchFolder folder("/dev/shm");
  write_file(folder.path() / "file", bytes);
  const auto reader = tables::open_idx(folder.path() / "file");
  std::vector<float> values;
  while (reader->next()) {
    values.resize(values.size() + reader->names().size());
    reader->copy_row(&values[values.size() - reader->names().size()], 1);
  }
  return values;
}

TEST(Idx, ReadsBigEndianNumbers) {
  using namespace std::string_literals;
  EXPECT_EQ(read_idx("\0\0\x0B\x01\0\0\0\x02\x01\x02\xff\xfe"s), (std::vector<float>{258, -2}));
  EXPECT_EQ(read_idx("\0\0\x0D\x01\0\0\0\x01\x3f\xc0\0\0"s), std::vector<float>{1.5});
  EXPECT_THAT(error_of([] { read_idx("\0\0\x0D\x01\0\0\0\x01\x7f\xc0\0\0"s); }), HasSubstr("NaN"));
}

RC_GTEST_PROP(Idx, DamagedFilesAreRefusedOrReadWhole, ()) {
  const int rows = any_between(1, 5);
  const int columns = any_between(1, 5);
  std::string header = {0, 0, 0x08, 2};
  header += {0, 0, 0, static_cast<char>(rows)};
  header += {0, 0, 0, static_cast<char>(columns)};
  std::string whole = header;
  std::vector<float> pixels;
  for (int left = rows * columns; left > 0; --left) {
    const int pixel = any_between(0, 255);
    whole += static_cast<char>(pixel);
    pixels.push_back(static_cast<float>(pixel));
  }
  // Without this, a reader that refused every file would pass.
  RC_ASSERT(read_idx(whole) == pixels);

  const std::string broken = damaged(whole);
  std::vector<float> values;
  const std::string error = error_of([&] { values = read_idx(broken); });
  if (!error.empty()) {
    RC_ASSERT(contains(error, "/file"));
  } else if (broken.starts_with(header.substr(0, 4))) {  // Another type or rank can make another valid file.
    RC_ASSERT(header.size() + values.size() == broken.size());
  }
}

class CheckpointFolder : public testing::Test {
 protected:
  [[nodiscard]] Checkpoints open(const std::string& seed = "1") const { return {folder_.path(), {{"--seed", seed}}}; }

  void save_steps(int last) {
    Checkpoints checkpoints = open();
    for (int step = 1; step <= last; ++step)
      checkpoints.save({{step, {1.0F * static_cast<float>(step), 2}, {3, 4}, {5, 6}}});
  }
  [[nodiscard]] std::int64_t newest_step() const {
    const auto saved = open().load(2, [](const std::string& /*note*/) {});
    if (!saved) return 0;
    const std::vector<float> parameters_of_that_step = {static_cast<float>(saved->state.step), 2};
    EXPECT_EQ(saved->state.parameters, parameters_of_that_step);
    return saved->state.step;
  }
  [[nodiscard]] std::vector<fs::path> files() const {
    std::vector<fs::path> paths(fs::directory_iterator(folder_.path()), {});
    std::ranges::sort(paths);
    return paths;
  }

 private:
  ScratchFolder folder_{"/dev/shm"};
};

TEST_F(CheckpointFolder, KeepsTheNewestTwo) {
  save_steps(12);
  EXPECT_EQ(newest_step(), 12);
  EXPECT_EQ(files().size(), 4U);
}

RC_GTEST_FIXTURE_PROP(CheckpointFolder, FallsBackWhenTheNewestDataIsDamaged, ()) {
  save_steps(2);
  const std::string whole = read_file(files().back()).value_or("");
  const std::string broken = damaged(whole);
  RC_PRE(broken != whole);
  write_file(files().back(), broken);
  RC_ASSERT(newest_step() == 1);
}

TEST_F(CheckpointFolder, NeedsAWholeManifest) {
  save_steps(2);
  const fs::path manifest = files().at(2);
  fs::resize_file(manifest, fs::file_size(manifest) / 2);
  EXPECT_EQ(newest_step(), 1);
  fs::remove(manifest);
  EXPECT_EQ(newest_step(), 1);
}

TEST_F(CheckpointFolder, RefusesOtherSettingsAndFormats) {
  save_steps(1);
  EXPECT_THAT(error_of([&] { std::ignore = open("2").load(2, nullptr); }), HasSubstr("its --seed is '1', not '2'"));
  write_file(files().front(), R"({"format_version": 2})");
  EXPECT_THAT(error_of([&] { std::ignore = newest_step(); }), HasSubstr("format version is '2'"));
  EXPECT_EQ(files().size(), 2U);
}

}  // namespace
}  // namespace muster::train
