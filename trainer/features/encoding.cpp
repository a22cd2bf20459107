#include "trainer/features/encoding.hpp"

#include "muster/error.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::train {
namespace {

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
    if (!categories) all.push_back({source, -1});
    for (std::int32_t code = 0; categories && code <= std::ssize(*categories); ++code) all.push_back({source, code});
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
  Json json = Json::object({{"pixels", pixels}, {"scale", double{scale}}});
  if (pixels == 0) {
    Json list = Json::array();
    for (const auto& [name, mean, deviation, categories] : columns) {
      list.push(categories ? Json::object({{"name", name}, {"categories", Json::array(*categories)}})
                           : Json::object({{"name", name}, {"mean", mean}, {"deviation", deviation}}));
    }
    json = Json::object({{"columns", list}, {"label", label.name}});
    if (!missing.empty()) json.set("missing", Json::array(missing));
  }
  if (label.categories) json.set("classes", Json::array(*label.categories));
  return json;
}

Encoding Encoding::from_json(const Json& json) {
  const auto number = [](const Json& value, double fallback) { return parse_number(value.text()).value_or(fallback); };
  Encoding encoding{
      .pixels = json.has("pixels") ? integer_in("pixels", json["pixels"].text(), 1, tables::most_columns) : 0,
      .scale = static_cast<float>(number(json["scale"], 1)),
      .label = {.name = json["label"].text(), .categories = texts_of(json["classes"])},
      .missing = texts_of(json["missing"]).value_or(Strings{})};
  for (const Json& column : json["columns"].items())
    encoding.columns.push_back({column["name"].text(), number(column["mean"], 0), number(column["deviation"], 1),
                                texts_of(column["categories"])});
  return encoding;
}

}  // namespace muster::train
