// What is behind a Table. The launch library and the exports read it too.
#pragma once

#include <deque>
#include <tilebook/lookup.hpp>

#include "db/lookup/cost_model.hpp"
#include "db/lookup/misses.hpp"

namespace tilebook::detail {

/// As Choice::param, from `AXIS=1,OTHER=2`.
std::int64_t integer_param(std::string_view params, std::string_view axis);

/// The end of a miss's message, with the command that would give the book an answer.
std::string how_to_tune(std::string_view op, std::string_view shape, const TableOptions& options);

class TableData {
 public:
  /// `device` is the one that was asked for, which after a fallback is not the section's.
  TableData(std::shared_ptr<const Snapshot> snapshot, const Section& section, std::string_view device,
            const TableOptions& options);

  static const TableData& of(const Table& table) noexcept { return *table.data_; }
  static const ShortlistRow& row_of(const Choice& choice) noexcept { return *choice.row_; }

  /// `counted` says whether a miss goes into TILEBOOK_MISSES.
  std::optional<Choice> best(ShapeView shape, bool counted) const noexcept;

  const std::string& path() const noexcept { return snapshot_->path; }
  const Section& section() const noexcept { return section_; }
  bool own_device() const noexcept { return own_device_; }
  const std::deque<TableVariant>& variants() const noexcept { return variants_; }
  std::span<const TunedShape> tuned() const noexcept { return tuned_; }
  std::span<const Series> series() const noexcept { return series_; }

 private:
  void read_lists(const TableOptions& options, std::int64_t sms);
  void index_shapes();
  std::optional<Choice> guess(ShapeView shape, std::uint64_t hash, bool counted) const noexcept;
  std::uint64_t work_out(ShapeView shape) const noexcept;

  struct Slot {
    const std::int64_t* shape = nullptr;
    const ShortlistRow* winner = nullptr;
    double time_us = 0;
  };

  std::shared_ptr<const Snapshot> snapshot_;
  const Section& section_;
  std::size_t rank_;
  bool own_device_;
  bool exact_only_;
  std::deque<TableVariant> variants_;
  std::vector<ShortlistRow> rows_;
  std::vector<std::int64_t> sizes_;  // every tuned shape, end to end
  std::vector<TunedShape> tuned_;    // by the other dimensions, then the dynamic one
  std::vector<Series> series_;
  std::optional<CostModel> model_;
  std::vector<Slot> slots_;  // open addressing
  int shift_ = 0;
  ShapeCache guesses_;
  std::optional<MissLog> misses_;
};

}  // namespace tilebook::detail
