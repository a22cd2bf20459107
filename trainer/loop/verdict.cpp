#include "trainer/loop/verdict.hpp"

#include "base/format.hpp"

namespace muster::train {
namespace {

constexpr double share_of_error_that_is_no_gain = 0.95;

// A regression's loss is that of the standardised label, so it is scaled back.
double rmse_of(double loss, const Encoding& encoding) { return std::sqrt(loss) * encoding.label.deviation; }

const std::string& class_name(const Encoding& encoding, std::size_t label) {
  return encoding.label.categories->at(label);
}

Strings regression_lines(const Score& score, const Encoding& encoding) {
  const double rmse = rmse_of(score.loss, encoding);
  const double trivial = rmse_of(score.trivial_loss, encoding);
  Strings lines = {cat("the model's rmse is ", significant(rmse, 4),
                       ", and the baseline of always answering the mean has ", significant(trivial, 4))};
  if (rmse >= share_of_error_that_is_no_gain * trivial)
    lines.emplace_back("warning: the model hardly beats that baseline");
  return lines;
}

std::string recall_line(const ClassTally& classes, const Encoding& encoding) {
  std::vector<std::pair<double, std::string>> recalls;
  for (int label = 0; label < encoding.outputs(); ++label) {
    if (const auto recall = classes.recall(label)) recalls.emplace_back(*recall, excerpt(class_name(encoding, label)));
  }
  std::ranges::sort(recalls);
  Strings texts;
  for (const auto& [recall, name] : recalls) texts.push_back(cat(name, ' ', fixed(recall, 2)));
  return "recall by class, from the lowest: " + listed(texts);
}

Strings classes_without_rows(const ClassTally& classes, const Encoding& encoding) {
  Strings names;
  for (int label = 0; label < encoding.outputs(); ++label) {
    if (!classes.recall(label)) names.push_back(excerpt(class_name(encoding, label)));
  }
  return names;
}

Strings classification_lines(const Score& score, const ClassTally& classes, const Encoding& encoding) {
  constexpr double least_useful_auc = 0.6;
  const double trivial = classes.share_of(classes.commonest_class());
  const std::optional<double> auc = classes.auc();
  Strings lines = {
      cat("the model's accuracy is ", significant(score.accuracy, 4), ", and the baseline of always answering ",
          excerpt(class_name(encoding, classes.commonest_class())), " has ", significant(trivial, 4)),
      cat("balanced accuracy ", significant(classes.balanced_accuracy(), 4),
          auc ? cat(", AUC ", significant(*auc, 4), ", where guessing has 0.5") : ""),
      recall_line(classes, encoding)};
  if (const Strings untried = classes_without_rows(classes, encoding); !untried.empty())
    lines.push_back("warning: these figures say nothing of the classes that no held-out row has: " + listed(untried));
  if (1 - score.accuracy < share_of_error_that_is_no_gain * (1 - trivial)) return lines;
  lines.emplace_back("warning: the model hardly beats that baseline");
  if (auc >= least_useful_auc)
    lines.back() += " in accuracy; rank rows by its probabilities, which do tell the classes apart";
  return lines;
}

}  // namespace

std::map<std::string, double> figures_of(const Score& score, const Encoding& encoding) {
  if (!score.classes) return {{"loss", score.loss}, {"rmse", rmse_of(score.loss, encoding)}};
  std::map<std::string, double> figures = {
      {"loss", score.loss}, {"accuracy", score.accuracy}, {"balanced_accuracy", score.classes->balanced_accuracy()}};
  if (const std::optional<double> auc = score.classes->auc()) figures["auc"] = *auc;
  return figures;
}

Strings verdict_lines(const Score& score, const Importances& importances, const Encoding& encoding) {
  Strings lines =
      score.classes ? classification_lines(score, *score.classes, encoding) : regression_lines(score, encoding);
  Strings names;
  for (const auto& [name, importance] : importances) {
    if (importance > 0) names.push_back(excerpt(name));
  }
  if (!names.empty()) lines.push_back("the columns that matter most: " + listed(names));
  return lines;
}

Json verdict_json(const Score& score, const Importances& importances, const Encoding& encoding) {
  Json json = Json::object();
  for (const auto& [name, value] : figures_of(score, encoding)) json.set(name, value);
  if (score.classes) {
    json.set("baseline_accuracy", score.classes->share_of(score.classes->commonest_class()));
    Json& recalls = json.push(Json::object(), "recall");
    for (int label = 0; label < encoding.outputs(); ++label)
      recalls.push(score.classes->recall(label).value_or(NAN), class_name(encoding, label));
  } else {
    json.set("baseline_rmse", rmse_of(score.trivial_loss, encoding));
  }
  if (importances.empty()) return json;
  Json& by_column = json.push(Json::object(), "importance");
  for (const auto& [name, importance] : importances) by_column.push(importance, name);
  return json;
}

}  // namespace muster::train
