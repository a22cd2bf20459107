#include "rehearsal/job_file.hpp"

#include "rehearsal/job_answer.hpp"
#include "rehearsal/other_kinds.hpp"
#include "topology/channel.hpp"

namespace muster {
namespace {

constexpr std::size_t most_referenced_files = 500;

// Kubernetes objects in one file mean the same as a List of them, so plugins get that.
Yaml as_one_document(const std::string& name, std::vector<Yaml> documents) {
  const auto is_kubernetes = [](const Yaml& yaml) { return yaml.value.has("apiVersion"); };
  if (documents.size() < 2 || std::ranges::none_of(documents, is_kubernetes))
    return only_document(name, std::move(documents));
  Yaml list{.lines = {{"", 1}}};
  Json items = Json::array();
  Json items_in_1_1 = Json::array();
  for (const Yaml& document : documents) {
    const std::string item = cat("items[", items.items().size(), ']');
    for (const auto& [place, line] : document.lines) list.lines[place.empty() ? item : cat(item, '.', place)] = line;
    items.push(document.value);
    items_in_1_1.push(document.value_in_1_1);
  }
  list.value = Json::object({{"apiVersion", "v1"}, {"kind", "List"}, {"items", items}});
  list.value_in_1_1 = Json::object({{"apiVersion", "v1"}, {"kind", "List"}, {"items", items_in_1_1}});
  return list;
}

}  // namespace

JobSource::JobSource(const Platforms& platforms, const fs::path& file, const std::string& platform)
    : file_(file == "-" ? "stdin" : file), yaml_{.lines = {{"", 1}}} {
  const std::string text = read_yaml_text(file);
  other_kind_ = name_script(file_, text);
  if (other_kind_) {
    offer_script(platforms, text, platform);
    return;
  }
  yaml_ = as_one_document(file_, parse_yaml_documents(file_, text));
  if (!yaml_.value.is_object())
    throw input_error(file_.string(), ":1: this is no job file; expected `key: value` lines");
  if (platform.empty()) {
    find_plugin(platforms);
  } else {
    const Plugin& named = platforms.named(platform);
    if (!named.can_read_jobs()) other_kind_ = name_document(yaml_.value);
    if (!other_kind_) plugin_ = &named;
  }
  if (plugin_ != nullptr) read_referenced_files();
}

// A script is a job file only to a plugin that knows it for one. For the others it stays what it has been named.
void JobSource::offer_script(const Platforms& platforms, const std::string& text, const std::string& platform) {
  yaml_.value = Json::object({{"shell_script", text}, {"file_name", file_.filename().native()}});
  yaml_.value_in_1_1 = yaml_.value;
  for (const Plugin& plugin : platforms.plugins()) {
    if (!plugin.can_read_jobs() || (!platform.empty() && plugin.name() != platform)) continue;
    const StringMap answer = ask(plugin, {}, false);
    if (value_of(answer, "recognised") != "true") continue;
    plugin_ = &plugin;
    other_kind_.reset();
    yaml_.lines.merge(job_in(answer).lines);
    return;
  }
}

void JobSource::find_plugin(const Platforms& platforms) {
  Strings asked;
  for (const Plugin& plugin : platforms.plugins()) {
    if (!plugin.can_read_jobs()) continue;
    asked.push_back(plugin.name());
    if (value_of(ask(plugin, {}, false), "recognised") != "true") continue;
    if (plugin_ != nullptr) {
      throw input_error(file_.string(), " looks like a job of both ", plugin_->name(), " and ", plugin.name(),
                        "; choose one with --platform");
    }
    plugin_ = &plugin;
  }
  if (plugin_ != nullptr) return;
  other_kind_ = name_document(yaml_.value);
  if (!other_kind_) {
    throw input_error(file_.string(), ":1: this is not a job file of any of ", join(asked, ", "),
                      "; pass --platform to learn what it lacks");
  }
}

// Each file that is read may refer to more, so the plugin is asked until it names no new one.
void JobSource::read_referenced_files() {
  std::set<std::string> tried;
  std::size_t tried_before = 0;
  do {
    tried_before = tried.size();
    references_ = job_in(ask(*plugin_, {}, true)).references;
    for (const auto& [place, path] : references_) {
      if (!tried.insert(path).second) continue;
      if (tried.size() > most_referenced_files)
        throw input_error(file_.string(), ":1: it refers to more than ", most_referenced_files, " files");
      std::error_code absent;
      if (!fs::is_regular_file(path, absent)) continue;
      try {
        files_[path] = parse_yaml(fs::proximate(path), read_yaml_text(path));
      } catch (const Error& error) {
        unreadable_[path] = error.what();
      }
    }
  } while (tried.size() > tried_before);
}

StringMap JobSource::ask(const Plugin& plugin, const kit::Rehearsal& rehearsal, bool insist) const {
  StringMap request = {{"job", yaml_.value.dump()},
                       {"job_in_yaml_1_1", yaml_.value_in_1_1.dump()},
                       {"insist", insist ? "true" : ""},
                       {"folder", fs::absolute(file_).parent_path().lexically_normal()},
                       {"current_folder", fs::current_path()},
                       {"storage", rehearsal.storage},
                       {"isolated", rehearsal.isolated ? "true" : ""},
                       {"trial", rehearsal.trial},
                       {"job_id", rehearsal.job_id},
                       {"step", rehearsal.step}};
  StringMap files;
  for (const auto& [path, yaml] : files_) files[path] = yaml.value_in_1_1.dump();
  kit::put_list(request, "files", channel::flatten(files));
  kit::put_list(request, "emulator", rehearsal.emulator);
  kit::put_list(request, "entrypoint", rehearsal.entrypoint);
  kit::put_list(request, "parameters", channel::flatten(rehearsal.parameters));
  return plugin.read_job(request);
}

JobReading JobSource::read(const kit::Rehearsal& rehearsal) const {
  if (other_kind_) return *other_kind_;
  const StringMap answer = ask(*plugin_, rehearsal, true);
  JobReading reading{job_in(answer), problems_in(answer)};
  for (const auto& [place, path] : references_) {
    if (unreadable_.contains(path))
      reading.problems.push_back({true, place, "cannot be read: " + unreadable_.at(path), "mend that file"});
  }
  return reading;
}

FileLine JobSource::locate(const std::string& place) const {
  FileLine found{file_, yaml_.line_of(place)};
  // The references are sorted, so one within another's file comes later.
  for (const auto& [reference, path] : references_) {
    if (!place.starts_with(reference + '.') || !files_.contains(path)) continue;
    found = {fs::proximate(path), files_.at(path).line_of(place.substr(reference.size() + 1))};
  }
  return found;
}

}  // namespace muster
