#pragma once

#include <functional>
#include <string>
#include <vector>

#include "variants/space/registry.hpp"
#include "variants/space/space.hpp"

namespace tilebook {

/// Whether this machine's toolkit can compile a family.
using Buildable = std::function<bool(const Family&, const Target&)>;

/// What `--family`, `--layout` and `--where` ask for. An empty field allows everything.
struct Filter {
  std::vector<std::string> families;
  std::string layout;
  std::string where;
  Buildable buildable;
};

/// The families of an op that run on a target and pass a filter.
class Selection {
 public:
  /// Throws if the filter names something that does not exist or does not run there.
  Selection(const Registry& registry, const Op& op, Target target, const Filter& filter = {});

  const Op& op() const { return *op_; }
  const Target& target() const { return target_; }

  /// The candidates' spaces, and that of any other family which the filter names.
  std::vector<Space> chosen(ShapeView shape) const;

  /// The spaces of every family in a role, whichever families the filter names.
  std::vector<Space> in_role(Role role, ShapeView shape) const;

  /// Why `chosen` has no variant.
  std::string why_none(ShapeView shape) const;

 private:
  const Op* op_;
  Target target_;
  std::vector<const Family*> runnable_;
  std::vector<std::pair<const Family*, Expr>> chosen_;
};

/// Every variant of these spaces, or `count` of them if that is not 0. A sample spreads over the families,
/// and takes first what brings an axis value that it lacks.
std::vector<Variant> list_variants(const std::vector<Space>& spaces, std::size_t count = 0,
                                   std::uint64_t seed = 0);

/// Throws if the spaces hold too many variants to go through them all. `advice` says what to do instead.
void refuse_if_huge(const std::vector<Space>& spaces, std::string_view advice);

}  // namespace tilebook
