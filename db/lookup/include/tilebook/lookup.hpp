// Which variant to run for a shape, from a book. It needs no GPU and no compiler, and runs nothing.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tilebook/error.hpp>
#include <vector>

namespace tilebook {
namespace detail {
struct ShortlistRow;
struct Snapshot;
class TableData;
}  // namespace detail

// The version of these classes' binary interface, which is then a part of their symbols.
inline namespace v0 {

/// The book is sound, but has no winners for the op, device, traits, inputs, cache mode or layout that was
/// asked for.
class NotInBook : public Error {
 public:
  using Error::Error;
};

/// A table's answer. It is valid for as long as the table, or a copy of it, lives.
class Choice {
 public:
  const std::string& family() const noexcept;

  /// Every axis, as `AXIS=1,OTHER=2`.
  const std::string& params() const noexcept;

  /// An integer axis, or a boolean one as 0 or 1. Throws if there is no such axis, or if it holds names.
  std::int64_t param(std::string_view axis) const;

  /// Any axis as the manifest writes it; empty if there is none.
  std::string_view param_text(std::string_view axis) const noexcept;

  /// Measured if the choice is exact, and else an estimate.
  double time_us() const noexcept { return time_us_; }

  /// Whether this very shape was tuned on this very device.
  bool exact() const noexcept { return exact_; }

  /// Whether a final has yet to confirm it.
  bool provisional() const noexcept;

  /// Whether its time is that of an earlier build. It has been verified as it is, but not timed.
  bool stale() const noexcept;

  /// Whether two launches on the same inputs agreed bit for bit.
  bool reproducible() const noexcept;

  /// Where its measurement came from: `local`, `shipped`, `imported` or `replayed`.
  const std::string& origin() const noexcept;

 private:
  friend class detail::TableData;
  Choice(const detail::ShortlistRow& row, double time_us, bool exact) noexcept
      : row_(&row), time_us_(time_us), exact_(exact) {}

  const detail::ShortlistRow* row_;
  double time_us_;
  bool exact_;
};

struct TableOptions {
  std::string layout{};         ///< by default the one that covers most shapes, then the fastest
  std::string cache = "cold";   ///< or `warm`, `flush`
  bool reproducible = false;    ///< only variants whose launches agree bit for bit
  bool exact_only = false;      ///< no answer for a shape that was not tuned
  std::string fallback_arch{};  ///< if the book lacks the device, take one of this architecture: `sm_90a`
  bool launchable = false;      ///< only variants whose binaries the book holds; a Launcher sets it
  std::int64_t calls = 0;       ///< timed after each flush; by default the number that covers most shapes
  std::string traits{};         ///< `T=f16,causal=true`, in any order; those left out have the op's defaults
  std::string inputs{};         ///< the input set that the winners were timed on; by default the op's first
};

/// The answers for one op on one device, in one layout and cache mode. Copies share them.
class Table {
 public:
  /// The winner of a tuned shape. For another, the short-listed variant that is valid for it and should be
  /// fastest, or nothing if none is valid. Any thread may call it; it allocates nothing, and takes
  /// no lock unless it has a new miss to write to TILEBOOK_MISSES.
  std::optional<Choice> best(std::span<const std::int64_t> shape) const noexcept;
  std::optional<Choice> best(std::initializer_list<std::int64_t> shape) const noexcept {
    return best(std::span(shape.begin(), shape.size()));
  }

  const std::string& op() const noexcept;
  const std::string& layout() const noexcept;
  const std::string& cache() const noexcept;

  /// Every trait of the op, sorted by name: `T=f16,causal=true`.
  const std::string& traits() const noexcept;

  /// The input set that its winners were timed on; empty for the op's first.
  const std::string& inputs() const noexcept;

  /// The device whose measurements answer. It differs from the one asked for after a fallback.
  const std::string& device() const noexcept;

  /// The names of the op's dimensions, in a shape's order.
  const std::vector<std::string>& dims() const noexcept;

  /// The tuned shapes.
  std::vector<std::vector<std::int64_t>> shapes() const;

 private:
  friend class Book;
  friend class detail::TableData;
  explicit Table(std::shared_ptr<const detail::TableData> data) : data_(std::move(data)) {}

  std::shared_ptr<const detail::TableData> data_;
};

/// A book's short lists as they were when it was opened. The file is closed again at once. Copies share them.
class Book {
 public:
  /// Throws an Error if the file is missing, foreign, damaged or too new.
  static Book open(const std::string& path);

  const std::string& path() const noexcept;

  /// The ops that have a winner.
  std::vector<std::string> ops() const;

  /// The names of the devices that have a winner, for one op or for any.
  std::vector<std::string> devices(std::string_view op = {}) const;

  /// The layouts in which an op has a winner on a device.
  std::vector<std::string> layouts(std::string_view op, std::string_view device,
                                   std::string_view cache = "cold") const;

  /// `device` is a name as `devices` gives it. Throws NotInBook, which says what the book does have, if
  /// nothing matches. The table may outlive the book.
  Table table(std::string_view op, std::string_view device, const TableOptions& options = {}) const;

 private:
  explicit Book(std::shared_ptr<const detail::Snapshot> snapshot) : snapshot_(std::move(snapshot)) {}

  std::shared_ptr<const detail::Snapshot> snapshot_;
};

}  // namespace v0
}  // namespace tilebook
