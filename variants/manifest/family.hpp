#pragma once

#include <compare>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "variants/core/target.hpp"
#include "variants/manifest/op.hpp"
#include "variants/space/search_space.hpp"

namespace tilebook {

enum class Role { candidate, reference, baseline, floor };
inline constexpr std::string_view kRoleNames[] = {"candidate", "reference", "baseline", "floor"};

/// Compiler options that apply where `when` holds.
struct Options {
  Expr when = 1;
  std::vector<std::string> flags;
};

/// A version of a toolkit.
struct Release {
  std::int64_t major = 0;
  std::int64_t minor = 0;

  auto operator<=>(const Release&) const = default;
};

/// Reads `MAJOR.MINOR`.
std::optional<Release> parse_release(std::string_view text);

/// Any string as a variant's name holds it: with %XX for each byte that could be taken for something else.
std::string escape_word(std::string_view text);

/// What a word such as `device.sms` means, where the device's limits have the slots from `first_slot` on.
std::optional<Expr> device_limit(std::string_view word, std::size_t first_slot);

/// For each axis, the index of its value.
using Point = SearchSpace::Point;

/// One kernel source with its axes and launch recipe: a family.toml.
/// The slots of its expressions are the op's dimensions, then the device's limits, then the axes.
struct Family {
  std::string name;
  std::string description;
  std::filesystem::path manifest;
  const Op* op = nullptr;
  const Layout* layout = nullptr;
  std::string backend;
  bool any_gpu = false;  // it has both GPU back ends, of which `backend` is the first
  std::vector<std::string> arch;
  Role role = Role::candidate;
  Tolerance tolerance;
  bool large = false;      // its author has seen it right on tensors of 2^31 elements or more
  bool needs_sms = false;  // its programs may be right only on as many multiprocessors as they were built for
  Expr by_default = 1;     // where a command takes it unasked; its slots are the device's limits

  std::filesystem::path source;       // empty if every step is a host step
  std::filesystem::path host_source;  // empty if none is
  std::vector<std::filesystem::path> include;
  std::vector<std::string> libraries;
  std::string compiler;  // empty for the back end's usual one
  Release toolkit;       // the oldest CUDA that compiles it, if it says
  std::vector<Options> options;
  std::vector<std::size_t> specialize;  // dimensions
  std::vector<std::string> constants;   // lets
  std::vector<std::string> macros;      // names that the source also sees as plain macros

  std::vector<Axis> axes;
  Lets lets;
  std::map<std::string, Point> presets;
  Recipe recipe;
  std::vector<std::string> require_places;          // FILE:LINE of each of the recipe's requirements
  std::vector<std::pair<Expr, std::string>> offer;  // what makes a variant worth trying, with its place

  std::size_t first_axis_slot() const { return op->dims.size() + kLimitNames.size(); }

  /// With no dimension compiled in, so that it can serve shapes that were never tuned.
  bool is_general() const { return specialize.empty(); }
  bool is_triton() const { return compiler == "triton"; }
  bool runs_on(const Target& target) const;

  /// The meaning of a name in the family's expressions.
  std::optional<Expr> lookup(std::string_view word) const;
};

/// A family with a value for every axis.
struct Variant {
  const Family* family = nullptr;
  Point point;

  std::string params() const;  // AXIS=1,OTHER=2
  std::string name() const;    // family:AXIS=1,OTHER=2

  /// The value of every slot.
  std::vector<std::int64_t> slots(const Target& target, ShapeView shape) const;

  /// The requirement that it breaks there, with its place; empty if none.
  std::string why_invalid(const Target& target, ShapeView shape) const;

  /// The recipe with only the dimensions left open. Those compiled in are required to be as in `shape`.
  Recipe resolve(const Target& target, ShapeView shape) const;
};

/// Reads `AXIS=1,OTHER=2`, in any order, or a preset's name. An axis with one value may be left out.
Point parse_params(const Family& family, std::string_view params);

}  // namespace tilebook
