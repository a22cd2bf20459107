#include "rendezvous/admission.hpp"

#include "support.hpp"

namespace muster {
namespace {

const Terms leaders_terms{.job_id = "job-4711", .trainers = 2};
const Policy without_token{.declared = {.trainer = 2}};
const Policy with_token{.declared = {.trainer = 2}, .has_token = true};

message::Hello greeting(const Terms& terms, Replica replica = {Role::trainer, 1}) {
  return {.terms = terms, .offer = {.replica = replica}};
}

TEST(Admission, LetsTheJobsOwnReplicaIn) {
  EXPECT_FALSE(find_refusal(leaders_terms, without_token, greeting(leaders_terms)));
}

TEST(Admission, TellsAStrangerNothingOfTheJob) {
  const message::Hello guess = greeting({.job_id = "guess", .trainers = 2});
  const Refusal refusal = find_refusal(leaders_terms, without_token, guess).value_or(Refusal{});
  EXPECT_THAT(refusal.for_leader, testing::HasSubstr("job-4711"));
  EXPECT_FALSE(refusal.is_of_this_job);
  // Any other leader would have said the same.
  const Terms others{.job_id = "another", .program = "train.py", .trainers = 9};
  EXPECT_EQ(find_refusal(others, without_token, guess).value_or(Refusal{}).for_replica, refusal.for_replica);
}

TEST(Admission, HasOnlyTheDeclaredSeatsUnlessThereIsAToken) {
  for (const Role role : {Role::evaluator, Role::ps}) {
    const message::Hello hello = greeting(leaders_terms, {role, 0});
    EXPECT_TRUE(find_refusal(leaders_terms, without_token, hello));
    EXPECT_FALSE(find_refusal(leaders_terms, with_token, hello));
  }
}

TEST(Admission, AReplicaOfAnotherSizeEndsTheJobOnlyIfItHasTheToken) {
  const message::Hello hello = greeting({.job_id = "job-4711", .trainers = 3});
  EXPECT_FALSE(
      find_refusal(leaders_terms, without_token, hello).value_or(Refusal{.is_of_this_job = true}).is_of_this_job);
  EXPECT_TRUE(find_refusal(leaders_terms, with_token, hello).value_or(Refusal{}).is_of_this_job);
}

TEST(Admission, KeepsJobsWithoutAnIdApartByTheirPrograms) {
  const Terms terms{.program = "a.py", .trainers = 2};
  EXPECT_FALSE(find_refusal(terms, without_token, greeting(terms)));
  EXPECT_TRUE(find_refusal(terms, without_token, greeting({.program = "b.py", .trainers = 2})));
}

}  // namespace
}  // namespace muster
