#include "tuner/search/strategy.hpp"

#include <algorithm>
#include <set>
#include <tilebook/error.hpp>

#include "tuner/search/model_search.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

// Goes through a list that starts with the hints.
class ListStrategy final : public Strategy {
 public:
  ListStrategy(const SearchSetup& setup, bool shuffled) : list_(setup.hints) {
    std::mt19937_64 random(setup.seed);
    double total = 0;
    for (const SearchSpace* space : setup.spaces) total += space->size();
    const bool draw = shuffled && setup.budget != 0 && total > 100.0 * static_cast<double>(setup.budget);
    for (std::size_t index = 0; index < setup.spaces.size(); ++index) {
      const SearchSpace& space = *setup.spaces[index];
      const auto add = [&](const SearchSpace::Point& point) {
        list_.push_back({index, point});
        return true;
      };
      if (!draw) space.for_each(add);
      const double share =
          draw ? std::ceil(2.0 * static_cast<double>(setup.budget) * space.size() / total) : 0;
      for (auto left = static_cast<std::size_t>(share); left > 0; --left) {
        if (const auto point = space.sample(random)) add(*point);
      }
    }
    if (shuffled) std::shuffle(list_.begin() + std::ssize(setup.hints), list_.end(), random);
  }

  std::vector<Candidate> propose(std::size_t count) override {
    std::vector<Candidate> batch;
    for (; next_ < list_.size() && batch.size() < count; ++next_) {
      if (known_.insert(list_[next_]).second) batch.push_back(list_[next_]);
    }
    return batch;
  }

  void observe(const Candidate& candidate, std::optional<double> /*time_us*/) override {
    known_.insert(candidate);
  }

 private:
  std::vector<Candidate> list_;
  std::size_t next_ = 0;
  std::set<Candidate> known_;
};

}  // namespace

std::unique_ptr<Strategy> make_strategy(std::string_view name, const SearchSetup& setup) {
  if (name == "exhaustive" || name == "random")
    return std::make_unique<ListStrategy>(setup, name == "random");
  if (name == "model") return make_model_search(setup);
  throw Error("unknown strategy " + quote(name) + "; there are exhaustive, random and model");
}

}  // namespace tilebook
