#include "page/charts.hpp"

#include <array>

#include "base/format.hpp"

namespace muster {
namespace {

// Maps values onto a stretch of the drawing.
struct Axis {
  double low = 0;
  double high = 1;
  double start = 0;
  double end = 1;

  // Halves keep the difference of two huge values finite.
  [[nodiscard]] double operator()(double value) const {
    if (high <= low) return (start + end) / 2;
    return start + (end - start) * (value / 2 - low / 2) / (high / 2 - low / 2);
  }
};

std::string at(double coordinate) { return fixed(coordinate, 1); }

std::string label(double x, double y, const char* anchor, const std::string& text) {
  return cat("<text x='", at(x), "' y='", at(y), "' text-anchor='", anchor, "'>", text, "</text>");
}

std::string bar(const Span& span, const Axis& x, double y, double height) {
  return cat("<rect class='", activity_name(span.activity), "' x='", at(x(span.from)), "' y='", at(y), "' width='",
             at(x(span.to) - x(span.from)), "' height='", at(height), "'><title>", activity_name(span.activity), ", ",
             time_text(span.to - span.from), "</title></rect>");
}

// A span that begins within `least` of where the last one began is drawn as a part of that.
std::vector<Span> coarsened(std::vector<Span> spans, double least) {
  constexpr std::size_t few = 32;
  if (spans.size() <= few) return spans;
  std::ranges::sort(spans, {}, &Span::from);
  std::vector<Span> kept;
  for (const Span& span : spans) {
    if (kept.empty() || span.from - kept.back().from >= least) {
      kept.push_back(span);
      continue;
    }
    Span& last = kept.back();
    if (span.to - span.from > last.to - last.from) last.activity = span.activity;
    last.to = std::max(last.to, span.to);
  }
  return kept;
}

// Keeps the lowest and the highest of each stretch, so that no spike is lost.
std::vector<Point> thinned(const std::vector<Point>& points) {
  constexpr std::ptrdiff_t stretches = 400;
  if (std::ssize(points) <= 2 * stretches) return points;
  std::vector<Point> kept = {points.front()};
  for (std::ptrdiff_t stretch = 0; stretch < stretches; ++stretch) {
    const auto first = points.begin() + stretch * std::ssize(points) / stretches;
    const auto last = points.begin() + (stretch + 1) * std::ssize(points) / stretches;
    const auto [lowest, highest] = std::ranges::minmax_element(first, last, {}, &Point::value);
    kept.push_back(*std::min(lowest, highest));
    kept.push_back(*std::max(lowest, highest));
  }
  kept.push_back(points.back());
  return kept;
}

}  // namespace

std::string time_text(double seconds) {
  if (seconds < 60) return fixed(seconds, 1) + " s";
  const double minutes = std::floor(seconds / 60);
  if (minutes < 60) return cat(fixed(minutes, 0), " min ", fixed(std::floor(std::fmod(seconds, 60)), 0), " s");
  return cat(fixed(std::floor(minutes / 60), 0), " h ", fixed(std::fmod(minutes, 60), 0), " min");
}

std::string timeline_chart(const JobHistory& history, const Escaper& escape) {
  constexpr int ticks = 4;
  constexpr std::size_t longest_name = 30;
  const double own_pixels = history.replicas.size() > 16 ? 20 : 1;  // The least that is drawn in a replica's own row.
  const double row = history.replicas.size() > 16 ? 13 : 24;
  const Axis x{0, history.length, 190, 950};
  const double bottom = row * static_cast<double>(history.replicas.size());
  std::string svg = cat("<svg class='timeline' role='img' viewBox='0 0 960 ", at(bottom + 20), "'>");
  // The job's own spans are drawn once, behind all the rows.
  const double pixel = history.length / (x.end - x.start);
  for (const Span& span : coarsened(history.spans, pixel)) svg += bar(span, x, 0, bottom);
  double y = 0;
  for (const ReplicaHistory& replica : history.replicas) {
    const std::string name = cat(replica.name, " on ", replica.host);
    svg += cat("<g class='replica'><title>", escape(name), "</title>");
    svg += label(x.start - 8, y + row / 2 + 2, "end", escape(name.size() > longest_name ? replica.name : name));
    svg += cat("<path class='gap' d='M", at(x.start), ' ', at(y), 'H', at(x(replica.joined)), 'v', at(row - 4), 'H',
               at(x.end), "v4H", at(x.start), "z'/>");
    for (const Span& span : coarsened(replica.own_spans, own_pixels * pixel)) svg += bar(span, x, y, row - 4);
    double last_ring = -history.length - 1;
    for (const double time : replica.failures) {
      if (time - last_ring < own_pixels * pixel) continue;
      last_ring = time;
      svg += cat("<circle class='culprit' cx='", at(x(time)), "' cy='", at(y + row / 2 - 2),
                 "' r='5'><title>blamed</title></circle>");
    }
    svg += "</g>";
    y += row;
  }
  for (int tick = 0; tick <= ticks; ++tick) {
    const double time = history.length * tick / ticks;
    svg += label(x(time), bottom + 12, tick == ticks ? "end" : "middle", time_text(time));
  }
  return svg + "</svg>";
}

std::string metric_chart(const std::vector<Point>& points, const char* axis) {
  std::vector<Point> finite;
  std::ranges::copy_if(points, std::back_inserter(finite),
                       [](const Point& point) { return std::isfinite(point.value); });
  if (finite.empty()) return "";
  const auto [first, last] = std::ranges::minmax(finite, {}, &Point::step);
  const auto [lowest, highest] = std::ranges::minmax(finite, {}, &Point::value);
  const Axis x{first.step, last.step, 58, 292};
  const Axis y{lowest.value, highest.value, 128, 10};

  // A restart goes back to an earlier step, and begins a line of its own.
  std::string path;
  double previous = std::numeric_limits<double>::infinity();
  for (const Point& point : thinned(finite)) {
    const std::string place = cat(at(x(point.step)), ' ', at(y(point.value)));
    path += point.step < previous ? cat('M', place, "h0") : 'L' + place;
    previous = point.step;
  }
  return cat("<svg role='img' viewBox='0 0 300 150'><path class='axes' d='M54 6V132H296'/><path class='curve' d='",
             path, "'/>", label(50, y.end + 4, "end", significant(highest.value, 3)),
             label(50, y.start, "end", significant(lowest.value, 3)),
             label(x.start, 146, "start", cat(axis, ' ', significant(first.step, 12))),
             label(x.end, 146, "end", significant(last.step, 12)), "</svg>");
}

}  // namespace muster
