#pragma once

#include <optional>

#include "db/lookup/snapshot.hpp"
#include "variants/core/recipe.hpp"

namespace tilebook::detail {

/// What one call asks of a GPU, as far as the recipe of its main step shows.
struct Demand {
  double waves;                    // its tiles over the multiprocessors that they can reach
  double tile_height, tile_width;  // along the dynamic dimension, and along all others that the grid follows
  double tile_volume;              // the share of the shape's volume that a whole tile has
  double threads;                  // in a block
  double resident;                 // blocks that fit on a multiprocessor
  double cluster;                  // blocks
  double bytes, workspace_bytes;
  double weight_reads;  // their bytes, once for each tile along the dynamic dimension
};

/// One build of a short-listed variant, and what its recipe says of shapes that it was never timed on.
class TableVariant {
 public:
  /// `pinned` has a size for each dimension that it is not to be guessed along, and 0 for the others. It is
  /// empty if it is not to be guessed at all.
  TableVariant(const ShortlistRow& row, const Section& section, std::size_t index, ShapeView pinned);

  /// Its place among its table's variants.
  std::size_t index() const noexcept { return index_; }

  /// Its first row: the family, params, program and packer are those of all its rows.
  const ShortlistRow& row() const noexcept { return *row_; }

  /// It has no dimensions where the book has no program.
  const Recipe& recipe() const noexcept { return recipe_; }

  /// What a guess must meet beyond the recipe's requirements, so that it goes only where it was tried.
  const std::vector<Expr>& guess_rules() const noexcept { return guess_rules_; }

  /// Whether it may be guessed there: those rules and its requirements hold, and every size, grid and
  /// argument fits its type.
  bool takes(ShapeView shape) const noexcept;

  /// A figure that its time grows in step with: the shape's volume, with the dynamic dimension rounded up
  /// towards whole tiles and whole waves of them.
  double work(ShapeView shape) const noexcept;

  /// Nothing on a CPU, or if the recipe does not show it. It leaves out the bytes, which take longer to find.
  std::optional<Demand> demand_of_tiles(ShapeView shape) const noexcept;
  Demand with_bytes(Demand demand, ShapeView shape) const noexcept;

 private:
  void measure_tiles(const Step& step);

  const ShortlistRow* row_;
  std::size_t index_;
  Recipe recipe_;
  std::vector<Expr> guess_rules_;
  std::size_t dynamic_;
  bool cpu_;
  double units_ = 1;           // the multiprocessors or threads that a wave fills
  std::optional<Expr> tiles_;  // of the step that takes most of the time
  std::optional<Demand>
      of_a_tile_;  // what no shape changes, with the volume over the `tiled_` dimensions only
  std::array<bool, kMaxDims> tiled_{};
};

/// The SMs, compute units or threads in a device's name; 1 if it has no count.
std::int64_t units_of(std::string_view device);

}  // namespace tilebook::detail
