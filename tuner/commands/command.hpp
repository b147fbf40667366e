// What the commands share: their description, and the options that several take.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runner/measure/protocol.hpp"
#include "variants/space/selection.hpp"

namespace tilebook {

/// Exit statuses.
inline constexpr int kDone = 0;
inline constexpr int kFailed = 1;  // a check failed, or a shape has no winner
inline constexpr int kBadUsage = 2;

struct Option {
  std::string name;  // without the dashes
  std::string
      value;  // what it takes, as the help shows it; empty for a switch, and ending in "..." if it may repeat
  std::string help;
};

/// The options that were given. Words that follow no option are under the empty name.
class Arguments {
 public:
  explicit Arguments(std::map<std::string, std::vector<std::string>> values) : values_(std::move(values)) {}

  bool has(const std::string& name) const { return values_.contains(name); }
  std::vector<std::string> all(const std::string& name) const;
  std::string text(const std::string& name, const std::string& fallback = "") const;
  std::string required(const std::string& name) const;
  std::int64_t integer(const std::string& name, std::int64_t fallback, std::int64_t lowest) const;
  double positive(const std::string& name, double fallback) const;

 private:
  std::map<std::string, std::vector<std::string>> values_;
};

struct Command {
  std::string name;
  std::string summary;
  std::string usage;    // after the name
  std::string example;  // likewise
  std::vector<Option> options;
  int (*run)(const Arguments&);
  bool takes_words = false;
};

/// A command's file makes one of these at namespace scope, and `tuner` then has the command.
struct Registration {
  explicit Registration(Command command);
};

int run_tuner(const std::vector<std::string>& words);

/// Options with one meaning everywhere: db, op, shape, trait, inputs, device, kernels, family, where, layout,
/// cache, variant, sample, seed, timeout, json. `more` follow them.
std::vector<Option> common_options(const std::vector<std::string>& names,
                                   const std::vector<Option>& more = {});

std::string book_path(const Arguments& arguments);
std::string cache_mode(const Arguments& arguments);

/// Every `--trait`, joined by commas.
std::string read_traits(const Arguments& arguments);

/// With `--trait`, it has only the families of `--op`, read for those traits.
std::unique_ptr<Registry> load_registry(const Arguments& arguments);
Filter read_filter(const Arguments& arguments);
Method read_method(const Arguments& arguments);
Method read_method(const Arguments& arguments, const std::string& device);  // in place of `--device`
std::string read_strategy(const Arguments& arguments);

/// `--shape`, which the op must allow. An op with no dimension needs none.
Shape read_shape(const Arguments& arguments, const Op& op);

/// The limits of `--arch` if it is given, or else of `--device`.
Target read_target(const Arguments& arguments);

/// `--variant`, which must be valid for the shape.
Variant read_variant(const std::string& name, const Registry& registry, const Op& op, const Target& target,
                     ShapeView shape);

/// Each `--variant`, or else those that the filter leaves, or a `--sample` of them. If there is none it says
/// why.
std::vector<Variant> choose_variants(const Arguments& arguments, const Registry& registry, const Op& op,
                                     const Target& target, ShapeView shape);

}  // namespace tilebook
