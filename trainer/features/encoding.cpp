#include "trainer/features/encoding.hpp"

#include "muster/error.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::train {
namespace {

double number_or(const Json& value, double fallback) { return parse_number(value.text()).value_or(fallback); }

Json json_of(const Column& column) {
  if (column.categories) return Json::object({{"name", column.name}, {"categories", Json::array(*column.categories)}});
  if (column.knots.empty())
    return Json::object({{"name", column.name}, {"mean", column.mean}, {"deviation", column.deviation}});
  Json json = Json::object({{"name", column.name}, {"knots", Json::array(column.knots)}});
  if (column.date_part) json.set("date_part", std::string(name_of(*column.date_part)));
  if (column.date_order != tables::DateOrder::unknown)
    json.set("day_first", column.date_order == tables::DateOrder::day_first);
  return json;
}

void read_knots(const Json& json, Column& column) {
  for (const Json& knot : json["knots"].items()) column.knots.push_back(number_or(knot, 0));
  const bool ascend = std::ranges::adjacent_find(column.knots, std::greater_equal{}) == column.knots.end();
  if (column.knots.empty() || !ascend) throw input_error("the knots of ", excerpt(column.name), " do not ascend");
  if (json.has("date_part")) column.date_part = date_part_named(json["date_part"].text());
  if (json.has("day_first"))
    column.date_order =
        json["day_first"].text() == "true" ? tables::DateOrder::day_first : tables::DateOrder::month_first;
}

void add_layout(Json& json, const Layout& layout) {
  if (!layout.encoding.empty()) json.set("encoding", layout.encoding);
  if (layout.delimiter != 0) json.set("delimiter", cat(layout.delimiter));
  if (layout.decimal == '.') json.set("decimal", ".");
  if (layout.skip_rows) json.set("skip_rows", *layout.skip_rows);
  if (layout.width_without_header > 0) json.set("width_without_header", layout.width_without_header);
}

Layout layout_in(const Json& json) {
  const auto count = [&](const char* key) { return integer_in(key, json[key].text(), 0, tables::most_columns); };
  Layout layout{.encoding = json["encoding"].text(), .delimiter = json["delimiter"].text()[0]};
  if (json["decimal"].text() == ".") layout.decimal = '.';
  if (json.has("skip_rows")) layout.skip_rows = count("skip_rows");
  if (json.has("width_without_header")) layout.width_without_header = count("width_without_header");
  return layout;
}

std::optional<Strings> texts_of(const Json& list) {
  if (!list.is_array()) return std::nullopt;
  Strings texts;
  for (const Json& item : list.items()) texts.push_back(item.text());
  return texts;
}

}  // namespace

std::vector<backend::Feature> Encoding::features() const {
  std::vector<backend::Feature> all;
  if (std::ranges::none_of(columns, [](const Column& column) { return column.categories.has_value(); })) return all;
  for (std::int32_t source = 0; source < std::ssize(columns); ++source) {
    const auto& categories = columns[source].categories;
    if (categories) {
      // The code after the last category stands for all other values.
      for (std::int32_t code = 0; code <= std::ssize(*categories); ++code) all.push_back({source, code});
    } else {
      all.push_back({.source = source, .category = -1});
    }
  }
  return all;
}

int Encoding::inputs() const {
  std::size_t count = pixels;
  for (const Column& column : columns) count += column.categories ? column.categories->size() + 1 : 1;
  if (count > tables::most_columns)
    throw input_error("the columns make ", count, " inputs; the limit is ", tables::most_columns);
  return static_cast<int>(count);
}

Json Encoding::to_json() const {
  Json json;
  if (pixels != 0) {
    json = Json::object({{"pixels", pixels}, {"scale", double{scale}}});
  } else {
    Json list = Json::array();
    for (const Column& column : columns) {
      Json& item = list.push(json_of(column));
      if (column.profile.cells() > 0) item.set("profile", column.profile.to_json());
    }
    json = Json::object({{"columns", list}, {"label", label.name}});
    if (!missing.empty()) json.set("missing", Json::array(missing));
    if (points_mark_thousands) json.set("decimal", ",");
    add_layout(json, layout);
  }
  if (label.categories) json.set("classes", Json::array(*label.categories));
  return json;
}

Encoding Encoding::from_json(const Json& json, ModelKind model) {
  Encoding encoding{.model = model, .points_mark_thousands = json["decimal"].text() == ",", .layout = layout_in(json)};
  if (json.has("pixels")) encoding.pixels = integer_in("pixels", json["pixels"].text(), 1, tables::most_columns);
  encoding.scale = static_cast<float>(number_or(json["scale"], 1));
  encoding.label = {.name = json["label"].text(), .categories = texts_of(json["classes"])};
  encoding.missing = texts_of(json["missing"]).value_or(Strings{});
  for (const Json& column : json["columns"].items()) {
    encoding.columns.push_back({.name = column["name"].text(),
                                .mean = number_or(column["mean"], 0),
                                .deviation = number_or(column["deviation"], 1),
                                .categories = texts_of(column["categories"]),
                                .profile = Profile::from_json(column["profile"])});
    if (model == ModelKind::tabular && !encoding.columns.back().categories) read_knots(column, encoding.columns.back());
  }
  return encoding;
}

}  // namespace muster::train
