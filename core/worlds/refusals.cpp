#include "worlds/refusals.hpp"

#include "base/format.hpp"

namespace muster {
namespace {

using News = message::WorldNews;

constexpr const char* take_the_variables =
    "take the world from RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT, as init_process_group() does without arguments";
constexpr const char* or_independent = ". If the workers are meant to work apart, pass --independent";

std::string worker_name(const Testimony& one) { return cat("rank ", one.news.given.rank, " on node ", one.node); }

std::string place_text(const WorldPlace& place) {
  std::string text = cat("rank ", place.rank, " of ", place.size);
  if (place.port != 0) text += " at " + Endpoint{place.host, place.port}.text();
  if (!place.file.empty()) text += " in the file " + place.file;
  return text;
}

std::string given_and_used(const News& join) {
  return cat("was given ", place_text(join.given), ", and joins a world as ", place_text(join.used));
}

std::string line_of(const News& news) { return news.location.is_known() ? cat(" (", news.location.text(), ')') : ""; }

Outcome blame(const Testimony& culprit, Outcome::Kind kind, int status, const std::string& what) {
  Outcome outcome = Outcome::of(kind, status, cat(worker_name(culprit), " (", culprit.host, ") ", what));
  outcome.replica = culprit.replica.name();
  outcome.host = culprit.host;
  outcome.node = culprit.node;
  outcome.rank = culprit.news.given.rank;
  return outcome;
}

Outcome refuse(const Testimony& culprit, const std::string& what, std::string cause, std::string cure) {
  const News& news = culprit.news;
  Outcome outcome = blame(culprit, Outcome::Kind::cannot_start, exit_status::bad_input, what + line_of(news));
  outcome.error = {.location = news.location, .cause = std::move(cause), .cure = std::move(cure), .is_permanent = true};
  return outcome;
}

bool is_spawned(const Testimony& join) { return join.news.company == News::Company::spawned; }

std::string cure_for_spawner(const Testimony& join, const Testimony& other) {
  if (join.news.is_launched) return "start the script without its launcher, and pass --per-node";
  if (join.node == other.node) return "pass --per-node, so that the script runs once on each node";
  return "with --per-node, count the spawned workers' ranks from NODE_RANK and their number from NNODES, and meet at "
         "MASTER_ADDR and MASTER_PORT";
}

std::string source_of_rank(const News& news) {
  if (news.variables_with_rank.empty() || news.used.rank == news.given.rank) return "";
  return cat(" (", news.used.rank, " is the value of ", join(news.variables_with_rank, " and of "), ')');
}

}  // namespace

Outcome refusal::of_missing_rank(const Testimony& join) {
  return refuse(join, given_and_used(join.news),
                cat("a world of ", join.news.used.size, " has no rank ", join.news.used.rank), take_the_variables);
}

Outcome refusal::of_same_rank(const Testimony& join, const Testimony& rival) {
  if (is_spawned(join)) {
    return refuse(join, given_and_used(join.news),
                  cat("the script spawns its own workers, and ", worker_name(rival), " has spawned the same rank"),
                  cure_for_spawner(join, rival) + or_independent);
  }
  return refuse(join, given_and_used(join.news),
                cat(worker_name(rival), " joins as the same rank", source_of_rank(join.news)), take_the_variables);
}

Outcome refusal::of_endless_wait(const Testimony& join, bool misses_leader) {
  const News& news = join.news;
  std::string cause = "the workers do not meet at one address and port";
  if (news.used.rank != news.given.rank) cause = "no worker takes one of that world's ranks" + source_of_rank(news);
  if (misses_leader) cause = cat("it looks for the leader on ", news.used.host, ", which is its own node");
  if (news.used.size != news.given.size)
    cause = cat("it waits for ", count_of(news.used.size, "rank"), ", and the job has ", news.given.size);
  return refuse(join, given_and_used(news), cause + ", so the ranks would wait for ever", take_the_variables);
}

Outcome refusal::of_desertion(const Testimony& finish, const Testimony& join) {
  Outcome outcome = blame(finish, Outcome::Kind::worker, exit_status::failure,
                          "exited with status 0 without having joined the world");
  outcome.error.cause = cat(worker_name(join), " would wait for it for ever", line_of(join.news));
  outcome.error.cure =
      "every rank must call init_process_group. If a pipe such as `| tee` has hidden a failure, that rank's output "
      "has the reason";
  return outcome;
}

Outcome refusal::of_own_worlds(const Testimony& join, const Testimony& other) {
  const bool is_seen = join.news.kind == News::Kind::joins;
  const std::string what = is_seen ? given_and_used(join.news) : "serves a rendezvous of its own";
  const std::string cause =
      cat("it builds a world of its own, as ", worker_name(other), " does, so they would train apart");
  const std::string cure = is_spawned(join) ? cure_for_spawner(join, other) : take_the_variables;
  return refuse(join, what, cause, cure + or_independent);
}

Outcome refusal::of_training_apart(const Testimony& one, const Testimony& other) {
  const char* what = one.news.kind == News::Kind::trains ? "trains without having joined the job's world"
                                                         : "is the only rank of its MPI world";
  return refuse(one, what, cat("it is the same for ", worker_name(other), ", so they would train apart"),
                one.news.cure + ". If the workers join it later, or are meant to work apart, pass --independent");
}

std::string warning_of_listeners(const Testimony& one, const Testimony& other) {
  return cat(worker_name(one), " and ", worker_name(other), " trained", line_of(one.news),
             " without having joined the job's world; unless they met later on the TCP ports on which they listened, ",
             "they have trained apart. To train together, ", one.news.cure, or_independent);
}

std::string warning_of_gradients(const Testimony& one, const Testimony& other) {
  return cat(
      worker_name(one), " and ", worker_name(other), " computed gradients", line_of(one.news),
      " without having joined the job's world; if that was training, they have trained apart. To train together, ",
      one.news.cure, or_independent);
}

}  // namespace muster
