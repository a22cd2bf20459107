#include "base/secrets.hpp"
#include "generators.hpp"
#include "report/metrics_merger.hpp"
#include "support.hpp"

namespace muster {
namespace {

message::MetricBatch loss_from(int replica, double value) {
  return {.values = {{.writer = {.replica = replica}, .name = "loss", .value = value}}};
}

TEST(MetricsMerger, HoldsAMetricUntilItsWriterHasBeenTheLowestForLongEnough) {
  const Clock::time_point start;
  MetricsMerger merger;
  merger.add(loss_from(3, 3), start);
  merger.add(loss_from(1, 1), start + 10s);
  EXPECT_EQ(merger.add(loss_from(3, 3), start + 10s).outranked, Strings{"loss"});
  merger.tick(start + MetricsMerger::holding_time);
  EXPECT_EQ(merger.take_lines(), "");
  merger.tick(start + 10s + MetricsMerger::holding_time);
  EXPECT_EQ(merger.take_lines(), "{\"step\":0,\"loss\":1}\n");
  merger.add(loss_from(1, 2), start + 1h);
  EXPECT_EQ(merger.take_lines(), "{\"step\":0,\"loss\":2}\n");
}

// Its letters are in none of the text around it, so any that is left shows.
std::string any_token() {
  std::string token;
  for (int pairs = any_between(6, 40); pairs > 0; --pairs) {
    token += static_cast<char>('A' + any_between(0, 25));
    token += static_cast<char>('1' + any_between(0, 1));
  }
  return token;
}

bool has_capitals(const std::string& text) {
  return std::ranges::any_of(text, [](char letter) { return letter >= 'A' && letter <= 'Z'; });
}

RC_GTEST_PROP(WrappedSecrets, AreMaskedAtAnyWidthAndInAnyFrame, ()) {
  const std::vector<std::pair<std::string, std::string>> frames = {
      {"", ""},     {"    ", "\r"},        {"│ ", "  │"}, {"│ │ ", " │ │"},
      {"| ", " |"}, {"[rank0]: │ ", " │"}, {"  '", "'"},  {"\x1b[31m│\x1b[0m \x1b[33m", "\x1b[0m"}};
  const auto& [left, right] = *rc::gen::elementOf(frames);
  const std::string token = any_token();
  const std::string line = cat(std::string(any_between(0, 30), '-'), token, "; retry");
  const std::size_t width = any_between(1, 60);
  std::string text;
  for (std::size_t at = 0; at < line.size(); at += width) text += cat(left, line.substr(at, width), right, '\n');

  const std::string shown = Redactor({{"MY_TOKEN", token}})(text);
  RC_ASSERT(!has_capitals(shown));
  RC_ASSERT(std::ranges::count(shown, '\n') == std::ranges::count(text, '\n'));
  RC_ASSERT(std::ranges::count(shown, '-') == std::ranges::count(text, '-'));
}

RC_GTEST_PROP(WrappedSecrets, AreMaskedWhereverTheyAreCut, ()) {
  const std::string token = any_token();
  const int size = static_cast<int>(token.size());
  const std::string head = token.substr(0, any_between(8, size));
  const std::string tail = token.substr(any_between(0, size - 8));
  const std::string short_tail = token.substr(size - any_between(3, 7));
  const Redactor redact({{"MY_TOKEN", token}});
  for (const std::string& text : {cat("bad ", head, "\nnext"), cat("'", head, "'+20"), cat(head, "… x"),
                                  cat("x\n", tail, " is bad"), cat("'", token.substr(0, 4), "...", short_tail, "'"),
                                  cat("09:30 ", token.substr(0, size - 4), "\n09:30 ", token.substr(size - 4), '\n')})
    RC_ASSERT(!has_capitals(redact(text)));
}

TEST(WrappedSecrets, LeaveOrdinaryTextAlone) {
  const Redactor redact({{"DB_PASSWORD", "my-training-password"},
                         {"SSH_KEY", "/home/someone/.ssh/id_rsa"},
                         {"OTHER_PASSWORD", "Resnet50Rocks"}});
  const std::string text = "start training\nwrong password\n/home/someone/\nloading Resnet50\nmy training";
  EXPECT_EQ(redact(text), text);
}

TEST(WrappedSecrets, TakeLinearTime) {
  const Redactor redact({{"MY_TOKEN", std::string(100'000, 'a') + 'b'}});
  EXPECT_EQ(redact(std::string(4'000'000, 'a')), Redactor::mask);
}

}  // namespace
}  // namespace muster
