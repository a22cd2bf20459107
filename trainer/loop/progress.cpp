#include "trainer/loop/progress.hpp"

#include <cstdio>
#include <tuple>

#include "muster/text.hpp"

namespace muster::train {

void Progress::line(const std::string& text) { write(text, '\n'); }

void Progress::update(const std::string& label, double fraction, const std::string& detail) {
  constexpr std::size_t width = 20;
  if (Clock::now() - last_write_ < (style_ == Style::bar ? 100ms : 10s)) return;
  const std::string percent = cat(static_cast<int>(fraction * 100), "%  ");
  if (style_ != Style::bar) return line(cat(label, "  ", percent, detail));
  const auto filled = static_cast<std::size_t>(fraction * width);
  write(cat(label, " [", std::string(filled, '#'), std::string(width - filled, '.'), "] ", percent, detail), '\r');
}

void Progress::write(std::string text, char ending) {
  if (style_ == Style::silent) return;
  if (text.size() < drawn_) text.resize(drawn_, ' ');
  drawn_ = ending == '\r' ? text.size() : 0;
  text += ending;
  std::ignore = std::fwrite(text.data(), 1, text.size(), stdout);
  std::ignore = std::fflush(stdout);
  last_write_ = Clock::now();
}

}  // namespace muster::train
