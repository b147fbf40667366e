// What today's source means for the finalists that a book has: the part that a final and a renewal share.
#pragma once

#include <optional>
#include <vector>

#include "tuner/sweep/shape_run.hpp"

namespace tilebook {

/// A variant that may go into a final.
struct Entrant {
  Finalist finalist;
  std::optional<Variant> source;       // to build it from; without one, the book's binary is used
  bool current = false;                // it is listed, and nothing that shapes it or its checks has changed
  std::optional<Measurement> setback;  // the failure of today's source for which the book's binary is used
};

/// The finalists that may still serve. It withdraws those that a requirement now bars, and says which have to
/// do with the book's binary.
std::vector<Entrant> review(ShapeRun& run);

/// Builds or loads each one's programs, and gives it a measurement of today's build with its old time. If any
/// cannot be had it records why and gives nothing, and a new review will know of that.
std::optional<std::vector<Finalist>> assemble(ShapeRun& run, const std::vector<Entrant>& entrants);

/// Records the failures among these finalists, which are the entrants' after a verification. If there is none
/// it stores them as a final, and gives true.
bool conclude(ShapeRun& run, const std::vector<Entrant>& entrants, std::vector<Finalist> finalists,
              FinalNotes notes);

}  // namespace tilebook
