#include "db/format/shortlist_rule.hpp"

#include <gmock/gmock.h>

namespace tilebook {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Makes a history in which the variant V has the program V, and takes V microseconds.
class ShortlistRule : public testing::Test {
 protected:
  void add(std::int64_t variant, Status status, Checks checks) {
    history_.results.push_back({.id = std::to_string(++clock_),
                                .created = clock_,
                                .variant = variant,
                                .status = status,
                                .time_us = static_cast<double>(variant),
                                .checks = checks,
                                .definition = history_.definition,
                                .fingerprint = variant,
                                .source = -variant});
  }

  // A recheck keeps the time of the sweep that it repeats.
  void final(const std::vector<std::int64_t>& variants, bool recheck = false) {
    KeyHistory::Final made{.definition = history_.definition, .seen = variants};
    for (const std::int64_t variant : variants) {
      made.results.push_back(history_.results.size());
      add(variant, Status::ok, recheck ? Checks::none : Checks::final);
    }
    made.created = ++clock_;
    made.swept = recheck ? history_.finals.front().swept : made.created;
    history_.finals.insert(history_.finals.begin(), made);
  }

  std::vector<std::int64_t> listed() const {
    std::vector<std::int64_t> variants;
    for (const Shortlist::Place& place : choose_shortlist(history_).places)
      variants.push_back(history_.results[place.result].variant);
    return variants;
  }

  KeyHistory history_{.definition = 1};
  std::int64_t clock_ = 0;
};

TEST_F(ShortlistRule, OnlyAPassFromSourceWithTheSameChecksLiftsAFailure) {
  final({10, 20});
  add(10, Status::wrong, Checks::final);
  final({10, 20}, true);
  add(10, Status::ok, Checks::screening);
  EXPECT_THAT(listed(), ElementsAre(20));
  final({10, 20});
  EXPECT_THAT(listed(), ElementsAre(10, 20));
  EXPECT_THAT(choose_shortlist(history_).withdrawals, IsEmpty());
}

TEST_F(ShortlistRule, AnOlderBinaryStaysOutWhileItsMendedSourceAwaitsAFinal) {
  final({10});
  for (const Status status : {Status::wrong, Status::ok}) {
    add(10, status, Checks::screening);
    history_.results.back().fingerprint = clock_ + 100;
  }
  const Shortlist chosen = choose_shortlist(history_);
  EXPECT_EQ(chosen.places.at(0).result, history_.results.size() - 1);
  EXPECT_TRUE(chosen.provisional);
}

TEST_F(ShortlistRule, AnotherShardsFinalistTakesAWithdrawnWinnersPlace) {
  final({20});
  final({10});
  add(10, Status::withdrawn, Checks::final);
  EXPECT_THAT(listed(), ElementsAre(20));
}

TEST_F(ShortlistRule, AFailureOfTheMachineWithdrawsNothingAndARefusedLaunchOnlyItsOwnKey) {
  final({10, 20});
  add(10, Status::crash, Checks::none);
  add(20, Status::launch_error, Checks::final);
  EXPECT_THAT(listed(), ElementsAre(10));
  EXPECT_FALSE(choose_shortlist(history_).withdrawals.at(20).everywhere);
}

TEST_F(ShortlistRule, AFinalOfNoKnownDefinitionServesOnlyUntilAnotherFollowsIt) {
  history_.definition = 0;
  final({10});
  history_.definition = 1;
  EXPECT_THAT(listed(), ElementsAre(10));
  final({20});
  history_.definition = 2;
  EXPECT_THAT(listed(), IsEmpty());
}

TEST_F(ShortlistRule, WhatAFinalHasPassedOverDoesNotTakeAWithdrawnWinnersPlace) {
  add(30, Status::ok, Checks::screening);
  final({10});
  add(10, Status::withdrawn, Checks::final);
  EXPECT_THAT(listed(), IsEmpty());
}

}  // namespace
}  // namespace tilebook
