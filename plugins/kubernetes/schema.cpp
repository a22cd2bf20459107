// A schema has a line for each type, with its keys. A key's type is one of these, and ends in ! if the key is required:
//
//   string int32 int64 boolean Quantity IntOrString any     a single value
//   TCP|UDP                                                 one of those words
//   []TYPE  {}TYPE                                          a list; a mapping with any keys
//   ContainerPort                                           the type of another line
#include "schema.hpp"

#include "rules.hpp"

namespace muster::kubernetes {
namespace {

using kit::Field;

constexpr std::string_view published_schema =
#include "published_schema.inc"
    ;

// The API server does not publish those of other projects. What Muster has no use for is `any` here.
constexpr std::string_view custom_resources = R"(
JobSet apiVersion=string kind=string metadata=ObjectMeta! spec=JobSetSpec! status=any
JobSetSpec replicatedJobs=[]ReplicatedJob! network=JobSetNetwork successPolicy=any failurePolicy=JobSetFailurePolicy startupPolicy=any suspend=boolean coordinator=any managedBy=string ttlSecondsAfterFinished=int32 volumeClaimPolicies=any
JobSetNetwork enableDNSHostnames=boolean subdomain=string publishNotReadyAddresses=boolean
JobSetFailurePolicy maxRestarts=int32 restartStrategy=string rules=any
ReplicatedJob name=string! groupName=string template=JobTemplateSpec! replicas=int32 dependsOn=any
RunPolicy cleanPodPolicy=All|Running|None ttlSecondsAfterFinished=int32 activeDeadlineSeconds=int64 backoffLimit=int32 schedulingPolicy=any suspend=boolean managedBy=string
)";

struct Key {
  std::string name;
  std::string type;
  bool is_required = false;
};
using Keys = std::vector<Key>;

const std::map<std::string, Keys, std::less<>>& types() {
  static const auto all = [] {
    std::map<std::string, Keys, std::less<>> read;
    for (const std::string& line : split(cat(published_schema, custom_resources), "\n")) {
      const Strings words = split(line, " =");
      Keys& keys = read[words.front()];
      for (std::size_t at = 1; at + 1 < words.size(); at += 2) {
        const std::string& type = words[at + 1];
        keys.push_back({words[at], type.substr(0, type.find('!')), type.ends_with('!')});
      }
    }
    return read;
  }();
  return all;
}

// To Kubernetes a date without quotes is text.
bool is_text(const Field& value) { return value.json().kind() == Json::Kind::string || value["!!timestamp"]; }
bool is_mapping(const Field& value) { return value.json().is_object() && value.tagged_text().empty(); }

bool is_whole_number(const Field& value, double limit) {
  const std::optional<double> number = parse_number(value.json().text());
  const bool is_number = value.json().kind() == Json::Kind::number && number;
  return is_number && *number == std::floor(*number) && *number >= -limit && *number < limit;
}

bool refuse_type(const Field& value, const std::string& wanted, std::string cure) {
  const Json& json = value.json();
  std::string found = json.is_array() ? "a list" : "a mapping";
  if (json.kind() == Json::Kind::number) found = "the number " + json.text();
  if (json.kind() == Json::Kind::boolean) found = "read as " + json.text();
  if (is_text(value)) found = "the text " + excerpt(json.text() + value.tagged_text());
  const bool is_single = !json.is_array() && !is_mapping(value);
  const bool wants_number = wanted == "a whole number";
  if (wanted == "text" && is_single) cure = "put it in quotes";
  if (wants_number && is_text(value) && parse_integer(json.text())) cure = "take the quotes away";
  value.error_in_cloud_only(cat("is ", found, ", where ", wanted, " belongs"), std::move(cure));
  return false;
}

bool check_choice(const Field& value, const Strings& choices) {
  if (!is_text(value)) return refuse_type(value, "text", "write one of " + join(choices, ", "));
  const std::string& word = value.json().text();
  if (word.empty() || std::ranges::count(choices, word) > 0) return true;
  value.error_in_cloud_only("is " + excerpt(word), kit::suggest(word, choices));
  return false;
}

bool check_single_value(const Field& value, std::string_view type) {
  constexpr double int32_limit = 0x1p31;
  constexpr double int64_limit = 0x1p63;
  if (type == "string") return is_text(value) || refuse_type(value, "text", "write a single value");
  if (type == "boolean")
    return value.json().kind() == Json::Kind::boolean || refuse_type(value, "true or false", "write it without quotes");
  if (type == "int32" || type == "int64") {
    return is_whole_number(value, type == "int32" ? int32_limit : int64_limit) ||
           refuse_type(value, "a whole number", "write one that is not too large");
  }
  if (type == "IntOrString")
    return is_text(value) || is_whole_number(value, int32_limit) ||
           refuse_type(value, "a number or a name", "write one");
  if (type == "Quantity")
    return read_quantity(value.json().text()) || refuse_type(value, "a quantity", "write it like 2, 500m or 16Gi");
  return type == "any" || check_choice(value, split(type, "|"));
}

bool check_value(const Field& value, std::string_view type);

void check_object(const Field& object, const std::string& type, const Keys& keys) {
  for (const Field& member : object.members()) {
    const auto key = std::ranges::find(keys, member.key(), &Key::name);
    if (key == keys.end()) {
      Strings names;
      for (const Key& known : keys) names.push_back(known.name);
      // With its underscores, the cure would be spelt with them too.
      const std::string cure = kit::suggest(join(split(member.key(), "_"), ""), names);
      member.error_in_cloud_only(cat("is not a key of a ", type), cure);
    } else if (member && check_value(member, key->type)) {
      apply_rule(cat(type, '.', key->name), member);
    }
  }
  for (const Key& key : keys) {
    const std::string name = cat(type, '.', key.name);
    const bool is_required = (key.is_required && !has_default(name)) || is_required_too(name);
    const Json& value = object.json()[key.name];
    const bool is_blank = value.is_null() || value.dump() == R"("")" || value.dump() == "[]";
    if (is_required && is_blank) object[key.name].error_in_cloud_only("is missing", "add it");
  }
  apply_rule(type, object);
}

// Returns whether it has that type. A null is the type's empty value.
bool check_value(const Field& value, std::string_view type) {
  if (type.starts_with("[]")) {
    if (value && !value.json().is_array()) return refuse_type(value, "a list", "write it as [first, second]");
    for (const Field& item : value.items()) check_value(item, type.substr(2));
    return true;
  }
  const auto found = types().find(type);
  if (found == types().end() && !type.starts_with("{}")) return !value || check_single_value(value, type);
  if (value && !is_mapping(value)) return refuse_type(value, "a mapping", "write `key: value` lines");
  if (found != types().end()) {
    check_object(value, found->first, found->second);
  } else {
    for (const Field& member : value.members()) check_value(member, type.substr(2));
  }
  return true;
}

}  // namespace

void check_against_schema(const Field& value, std::string_view type) {
  if (value) check_value(value, type);
}

}  // namespace muster::kubernetes
