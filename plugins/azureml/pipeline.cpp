// A pipeline's steps are tied together by what they read, and the file may list them in any order:
//
//   type: pipeline
//   inputs: {epochs: 3}
//   outputs: {model: {type: uri_folder}}
//   jobs:
//     train:
//       component: ./train.yml
//       inputs: {data: "${{parent.jobs.prepare.outputs.table}}", epochs: "${{parent.inputs.epochs}}"}
//       outputs: {model: "${{parent.outputs.model}}"}
//     prepare:
//       command: python prepare.py ${{outputs.table}}
//       environment: azureml:trainer:1
//       outputs: {table: }
//
// Reading `train` comes upon the name `prepare`, and reads that step first. Each step is added to the job when it has
// been read, so the job has them in an order in which they can run. A step that is itself a pipeline adds its own
// steps, under names such as outer.inner.
#include <filesystem>
#include <set>

#include "job_file.hpp"
#include "schema.hpp"

namespace muster::azureml {
namespace {

using kit::Field;

constexpr std::size_t most_steps = 1000;  // Pipelines within pipelines can multiply them.
constexpr std::size_t deepest_nesting = 10;

// The NAME of a text that is nothing but ${{NAME}}, or else "".
std::string expression_in(const Json& value) {
  const std::string_view text = trim(value.text());
  constexpr std::string_view opening = "${{";
  constexpr std::string_view closing = "}}";
  if (!text.starts_with(opening) || text.find(closing) != text.size() - closing.size()) return "";
  return std::string(trim(text.substr(opening.size(), text.size() - opening.size() - closing.size())));
}

// A binding stands alone, or under `path` with a mode beside it.
Field bound_part(const Field& port) { return port["path"] ? port["path"] : port; }

Strings keys_of(const Field& mapping) {
  Strings keys;
  for (const Json& member : mapping.json().items()) keys.push_back(member.key());
  return keys;
}

Json with_key(const std::string& key, const Json& value) { return Json::object().push(value, key); }

struct StepOutputs {
  Bindings by_name;
  bool are_known = true;  // An unchecked step may have any.
};

// Where a pipeline stands within others.
struct Nesting {
  Strings path;  // the names of the steps around it
  bool has_compute = false;
  std::size_t& steps_read;  // in the whole job
};

class PipelineReader {
 public:
  /// `parent` has the pipeline's own inputs and outputs.
  PipelineReader(Field jobs, Bindings parent, Origin origin, Nesting nesting)
      : jobs_(std::move(jobs)), parent_(std::move(parent)), origin_(std::move(origin)), nesting_(std::move(nesting)) {}

  /// Returns the pipeline's bindings, in which the outputs now name the steps that write them.
  Bindings read(const std::string& first_step = "", const std::string& last_step = "") {
    std::vector<Field> steps = jobs_.members();
    if (steps.empty()) jobs_.error("has no steps", "list them by name");
    std::ranges::stable_partition(steps, [&](const Field& step) { return step.key() == first_step; });
    std::ranges::stable_partition(steps, [&](const Field& step) { return step.key() != last_step; });
    for (const Field& step : steps) outputs_of(step);
    return parent_;
  }

  /// For a pipeline job that has a component in place of `jobs`.
  void read_as_component(const Field& job) {
    const auto component = find_component(job["component"], "pipeline");
    if (!component) {
      origin_.whole.unchecked = "a pipeline whose component is not at hand";
      return;
    }
    Bindings bindings = bind_inputs(component->content, job, parent_);
    for (const Field& output : component->content["outputs"].members())
      bindings["outputs." + output.key()] = read_output(output, component->origin, origin_.rehearsal.storage);
    for (const auto& [name, binding] : parent_) {
      if (name.starts_with("outputs.")) bindings[name] = binding;
    }
    PipelineReader(component->content["jobs"], bindings, component->origin, nesting_).read();
  }

 private:
  struct Component {
    Field content;
    Origin origin;
  };

  [[nodiscard]] Strings path_of(const Field& step) const {
    Strings path = nesting_.path;
    path.push_back(step.key());
    return path;
  }
  [[nodiscard]] std::string name_of(const Field& step) const { return join(path_of(step), "."); }
  [[nodiscard]] std::string folder_of(const Field& step) const {
    return cat(origin_.rehearsal.storage, '/', name_of(step));
  }

  const StepOutputs& outputs_of(const Field& step) {
    const std::string& key = step.key();
    if (const auto done = outputs_.find(key); done != outputs_.end()) return done->second;
    ++nesting_.steps_read;
    if (nesting_.steps_read == most_steps + 1)
      step.error(cat("is past the limit of ", most_steps, " steps"), "check the parts by themselves");
    if (nesting_.steps_read > most_steps) return outputs_[key] = {.are_known = false};
    being_read_.insert(key);
    StepOutputs outputs = read_step(step);
    being_read_.erase(key);
    return outputs_[key] = std::move(outputs);
  }

  Binding look_up_output(const Field& at, const std::string& step_name, const std::string& output) {
    const Field step = jobs_[step_name];
    if (!jobs_.json().has(step_name)) {
      at.error(cat("names the step ", excerpt(step_name), ", which the pipeline does not have"),
               kit::suggest(step_name, keys_of(jobs_)));
      return value_to_come(output);
    }
    if (being_read_.contains(step_name)) {
      at.error(cat("needs the step ", step_name, ", which in turn needs this one"),
               "take one input out of that circle");
      return value_to_come(output);
    }
    const StepOutputs& outputs = outputs_of(step);
    if (outputs.by_name.contains(output)) return outputs.by_name.at(output);
    if (!outputs.are_known)
      return {.value = cat(folder_of(step), '/', output), .is_path = true, .writers = {name_of(step)}};
    Strings known;
    for (const auto& [name, binding] : outputs.by_name) known.push_back(name);
    at.error(cat("names the output ", excerpt(output), ", which the step ", step_name, " does not have"),
             known.empty() ? "declare it there" : kit::suggest(output, known));
    return value_to_come(output);
  }

  Binding look_up(const Field& at, const std::string& expression) {
    const Strings parts = split(expression, ".");
    const bool is_of_parent = parts.size() > 2 && parts[0] == "parent";
    if (is_of_parent && parts.size() == 5 && parts[1] == "jobs" && parts[3] == "outputs")
      return look_up_output(at, parts[2], parts[4]);
    if (is_of_parent && parts.size() == 3 && parent_.contains(cat(parts[1], '.', parts[2])))
      return parent_.at(cat(parts[1], '.', parts[2]));
    Strings known;
    for (const auto& [name, binding] : parent_) known.push_back("parent." + name);
    std::string cure =
        "write ${{parent.inputs.NAME}} for an input that it declares, or ${{parent.jobs.STEP.outputs.NAME}}";
    if (is_of_parent && parts.size() == 3 && !known.empty()) cure = "declare it, or " + kit::suggest(expression, known);
    if (!is_of_parent && (expression.starts_with("jobs.") || parent_.contains(expression)))
      cure = cat("write ${{parent.", expression, "}}");
    at.error(cat("has ${{", expression, "}}, which the pipeline does not have"), cure);
    return value_to_come("unknown");
  }

  // Such as `run-${{parent.inputs.seed}}`. Placeholders of other kinds stay.
  std::string with_parent_values(const Field& at, std::string_view text) {
    std::string out;
    for (auto open = text.find("${{"); open != std::string_view::npos; open = text.find("${{")) {
      const auto close = text.find("}}", open);
      if (close == std::string_view::npos) break;
      const std::string placeholder(text.substr(open, close + 2 - open));
      const std::string expression = expression_in(placeholder);
      out += text.substr(0, open);
      out += expression.starts_with("parent.") ? look_up(at, expression).value.value_or("") : placeholder;
      text.remove_prefix(close + 2);
    }
    return cat(out, text);
  }

  // Settings such as resources.instance_count may be bound to the pipeline's inputs. One whose value is not known until
  // the job runs is left out.
  Json with_parent_values(const Field& setting) {
    const Json& json = setting.json();
    if (!json.is_object()) return contains(json.text(), "${{") ? Json(with_parent_values(setting, json.text())) : json;
    Json resolved = Json::object();
    for (const Field& member : setting.members()) {
      const Json value = with_parent_values(member);
      const bool is_open = expression_in(member.json()).starts_with("parent.") &&
                           (value.text().empty() || value.text().starts_with('$'));
      if (!is_open) resolved.push(value, member.key());
    }
    return resolved;
  }

  Json resolve_settings(const Field& step) {
    static const std::set<std::string> resolved_later = {"inputs", "outputs", "command", "component", "trial", "jobs"};
    if (!step.json().is_object()) return step.json();
    Json settings = Json::object();
    Json whole = Json::object();
    for (const Json& member : step.json().items()) {
      Json& part = resolved_later.contains(member.key()) ? whole : settings;
      part.push(member, member.key());
    }
    const Json resolved = with_parent_values(step.holding(settings));
    for (const Json& member : resolved.items()) whole.push(member, member.key());
    return whole;
  }

  // An input may name an output of the pipeline, and then its step must wait for the one that writes it.
  void read_writers_of(const std::string& expression) {
    for (const Field& step : jobs_.members()) {
      const auto is_bound_to_it = [&](const Json& output) {
        return expression_in(output.has("path") ? output["path"] : output) == expression;
      };
      const bool is_writer = std::ranges::any_of(step["outputs"].json().items(), is_bound_to_it);
      if (is_writer && !being_read_.contains(step.key())) outputs_of(step);
    }
  }

  // Such a step gets its inputs from the loop.
  [[nodiscard]] bool is_body_of_loop(const Field& step) const {
    const auto repeats_it = [&](const Json& other) {
      return other["type"].text() == "parallel_for" && expression_in(other["body"]) == "parent.jobs." + step.key();
    };
    return std::ranges::any_of(jobs_.json().items(), repeats_it);
  }

  Bindings read_inputs(const Field& step) {
    Bindings bindings;
    for (const Field& input : step["inputs"].members()) {
      check_name(input);
      const Field bound = bound_part(input);
      check_braces(bound);
      const std::string expression = expression_in(bound.json());
      Binding& binding = bindings["inputs." + input.key()];
      if (expression.empty()) {
        const Json resolved = with_key(input.key(), with_parent_values(input));
        binding = read_input(input.holding(resolved), origin_);
      } else {
        if (expression.starts_with("parent.outputs.")) read_writers_of(expression);
        binding = look_up(bound, expression);
      }
    }
    return bindings;
  }

  // `declared` is the output as the component has it, or for a step without one as the step has it.
  Binding read_step_output(const Field& step, const Field& declared) {
    const Field given = step["outputs"][declared.key()];
    const std::string expression = expression_in(bound_part(given).json());
    Binding binding;
    if (expression.starts_with("parent.outputs.") || (!expression.empty() && !given["path"])) {
      binding = look_up(bound_part(given), expression);
      if (expression.starts_with("parent.inputs.") || expression.starts_with("parent.jobs."))
        given.error("is bound to data that it would overwrite", "write ${{parent.outputs.NAME}}");
      if (expression.starts_with("parent.outputs.") && !binding.writers.empty())
        given.warn("is also written by the step " + binding.writers.front(), "give each an output of its own");
    } else {
      const Json resolved = with_key(declared.key(), with_parent_values(given));
      binding = read_output(given.holding(resolved), origin_, folder_of(step));
    }
    if (declared["type"]) binding.is_file = declared["type"].json().text() == "uri_file";
    return binding;
  }

  Bindings read_outputs(const Field& step, const Field& declared) {
    Bindings bindings;
    for (const Field& output : declared.members()) {
      check_name(output);
      bindings["outputs." + output.key()] = read_step_output(step, output);
    }
    for (const Field& output : step["outputs"].members()) {
      if (!bindings.contains("outputs." + output.key()))
        output.warn("is not an output of the component, and is ignored", kit::suggest(output.key(), keys_of(declared)));
    }
    return bindings;
  }

  // What later steps, and the pipeline around this one, get to see of a step's outputs.
  StepOutputs publish(const Field& step, const Bindings& bindings) {
    constexpr std::string_view section = "outputs.";
    StepOutputs outputs;
    for (const auto& [name, binding] : bindings) {
      if (!name.starts_with(section)) continue;
      const std::string output = name.substr(section.size());
      Binding& published = outputs.by_name[output] = binding;
      if (published.writers.empty()) published.writers = {name_of(step)};
      const std::string expression = expression_in(bound_part(step["outputs"][output]).json());
      const auto of_parent = parent_.find(expression.substr(expression.find('.') + 1));
      if (of_parent != parent_.end()) of_parent->second.writers = published.writers;
    }
    return outputs;
  }

  std::optional<Component> find_component(const Field& reference, const std::string& type) {
    if (reference.json().is_object()) {
      check_component_schema(reference, type);
      return Component{reference, origin_};
    }
    const std::string written = reference.text();
    if (written.empty()) {
      reference.error("is missing", "give the path of the component's file");
    } else if (contains(written, "${{")) {
      reference.error("holds a placeholder, which is not filled in there", "give the path of the component's file");
    } else if (is_in_cloud(written)) {
      reference.warn("is a registered component, which is not checked and cannot run here",
                     "to check it too, give the path of its file");
    } else {
      const std::filesystem::path path = std::filesystem::path(origin_.existing_path(reference)).lexically_normal();
      origin_.whole.references[reference.place()] = path;
      const auto file = origin_.rehearsal.files.find(path);
      if (file == origin_.rehearsal.files.end()) {
        if (origin_.is_rehearsed()) reference.error("names a file that is not there", "the step cannot run without it");
        return std::nullopt;
      }
      const Field content = reference.holding(file->second);
      check_component_schema(content, type);
      return Component{content, {origin_.rehearsal, origin_.whole, path.parent_path()}};
    }
    return std::nullopt;
  }

  void add(const Field& step, kit::JobFile job) {
    job.name = name_of(step);
    job.place = step.place();
    origin_.whole.steps.push_back(std::move(job));
  }

  StepOutputs add_unchecked(const Field& step, const std::string& kind) {
    add(step, {.unchecked = kind});
    StepOutputs outputs = publish(step, read_outputs(step, step["outputs"]));
    outputs.are_known = false;
    return outputs;
  }

  StepOutputs add_nested(const Field& step, const Component& component, const Bindings& bindings) {
    if (nesting_.path.size() == deepest_nesting) {
      step.error(cat("is nested more than ", deepest_nesting, " deep"),
                 "see that no pipeline has itself as a component");
      return {.are_known = false};
    }
    const Nesting nesting{path_of(step), nesting_.has_compute || step["compute"], nesting_.steps_read};
    return publish(step, PipelineReader(component.content["jobs"], bindings, component.origin, nesting).read());
  }

  StepOutputs add_inline(const Field& step, Bindings bindings) {
    bindings.merge(read_outputs(step, step["outputs"]));
    for (const auto& [name, binding] : parent_) {
      if (name.starts_with("inputs.") && contains(step["command"].json().text(), "parent." + name))
        bindings["parent." + name] = binding;
    }
    const Json no_settings;
    const kit::JobFile job = read_program(step, step.holding(no_settings), bindings, origin_);
    add(step, job);
    StepOutputs outputs = publish(step, bindings);
    // This output is the job's own folder, with ./outputs in it, unless the command writes to it by name.
    if (outputs.by_name.contains("artifacts") && !contains(step["command"].json().text(), "outputs.artifacts"))
      outputs.by_name["artifacts"].value =
          job.working_folder.empty() ? origin_.rehearsal.current_folder : job.working_folder;
    return outputs;
  }

  // Each trial writes into a folder of its own, from which the best one's outputs are passed on.
  StepOutputs add_sweep(const Field& step, const Component& trial, const Bindings& bindings) {
    Bindings of_trial = bindings;
    if (origin_.rehearsal.step == name_of(step)) {
      for (const Field& output : trial.content["outputs"].members())
        of_trial["outputs." + output.key()].value =
            cat(folder_of(step), '/', origin_.rehearsal.trial, '/', output.key());
    }
    of_trial.merge(read_trial_values(step["search_space"], origin_.rehearsal));
    kit::JobFile job = read_program(trial.content, step, of_trial, trial.origin);
    job.tuning = read_sweep(step);
    add(step, job);
    return publish(step, bindings);
  }

  StepOutputs read_step(const Field& written) {
    check_step_name(written);
    Bindings given = read_inputs(written);
    const std::string& written_type = written["type"].json().text();
    const std::string kind = is_body_of_loop(written) ? "the body of a loop" : unchecked_type(written_type);
    if (!kind.empty()) {
      std::string cure = "to rehearse the steps after it, put data in place of its outputs";
      if (written_type == "if_else") cure = "a rehearsal runs both of its branches; choose one with --step";
      written.warn(cat("is ", kind, ", which is not checked and cannot run here"), cure);
      return add_unchecked(written, kind);
    }
    const Json resolved = with_key(written.key(), resolve_settings(written));
    const Field step = written.holding(resolved);
    std::string type = step["type"].one_of("command sweep pipeline");
    if (type.empty()) type = step["trial"] ? "sweep" : "command";
    check_step_schema(step, type);
    if (type != "pipeline" && !nesting_.has_compute && !written["compute"])
      step["compute"].error_in_cloud_only(
          "is missing", "name one, or add `settings: {default_compute: azureml:serverless}` to the pipeline");
    if (type == "command" && !step["component"]) return add_inline(step, given);

    const Field reference = step[type == "sweep" ? "trial" : "component"];
    const auto component = find_component(reference, type == "pipeline" ? "pipeline" : "command");
    if (!component)
      return add_unchecked(
          step, is_in_cloud(reference.json().text()) ? "a registered component" : "a component whose file is missing");
    // In a sweep, the search space gives some of the component's inputs.
    for (const auto& [name, binding] : read_trial_values(step["search_space"], origin_.rehearsal))
      given["inputs" + name.substr(name.find('.'))] = binding;
    Bindings bindings = bind_inputs(component->content, step, given);
    bindings.merge(read_outputs(step, component->content["outputs"]));
    if (type == "pipeline") return add_nested(step, *component, bindings);
    if (type == "sweep") return add_sweep(step, *component, bindings);
    add(step, read_program(component->content, step, bindings, component->origin));
    return publish(step, bindings);
  }

  Field jobs_;
  Bindings parent_;
  Origin origin_;
  Nesting nesting_;
  std::set<std::string> being_read_;
  std::map<std::string, StepOutputs> outputs_;  // of the steps that have been read
};

}  // namespace

void read_pipeline(const Field& pipeline, const Bindings& bindings, const Origin& origin) {
  std::size_t steps_read = 0;
  // A component gets its compute from the job that uses it.
  const bool has_compute = pipeline["compute"] || pipeline["settings"]["default_compute"] || is_component(pipeline);
  PipelineReader reader(pipeline["jobs"], bindings, origin, {{}, has_compute, steps_read});
  if (pipeline["component"]) {
    reader.read_as_component(pipeline);
  } else {
    const Field settings = pipeline["settings"];
    reader.read(settings["on_init"].json().text(), settings["on_finalize"].json().text());
  }
}

}  // namespace muster::azureml
