#include "trainer/loop/progress.hpp"

#include <cstdio>
#include <tuple>

#include "muster/text.hpp"

namespace muster::train {

void Progress::line(const std::string& text) { write(text, '\n'); }

void Progress::update(const std::string& label, double fraction, const std::string& detail) {
  constexpr std::size_t width = 20;
  const Duration interval = style_ == Style::bar ? 100ms : 10s;
  if (Clock::now() - last_write_ < interval) return;
  const std::string percent = cat(static_cast<int>(fraction * 100), "%  ");
  if (style_ == Style::bar) {
    const auto filled = static_cast<std::size_t>(fraction * width);
    const std::string bar = std::string(filled, '#') + std::string(width - filled, '.');
    write(cat(label, " [", bar, "] ", percent, detail), '\r');
  } else {
    line(cat(label, "  ", percent, detail));
  }
}

void Progress::write(std::string text, char ending) {
  if (style_ == Style::silent) return;
  if (text.size() < drawn_) text.resize(drawn_, ' ');  // Blanks erase the end of a longer bar.
  drawn_ = ending == '\r' ? text.size() : 0;
  text += ending;
  std::ignore = std::fwrite(text.data(), 1, text.size(), stdout);
  std::ignore = std::fflush(stdout);
  last_write_ = Clock::now();
}

}  // namespace muster::train
