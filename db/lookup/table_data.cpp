#include "db/lookup/table_data.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <set>

#include "variants/core/text.hpp"
#include "variants/core/traits.hpp"

namespace tilebook::detail {
namespace {

// A remembered guess is a row's index above its estimate as a float.
constexpr std::uint64_t kNoGuess = ~std::uint64_t{0};

std::string identity_of(const ShortlistRow& row) {
  return row.name.text() + '@' + (row.program != nullptr ? row.program->hash : "");
}

// A program that counts on the number of SMs begins its needs with it.
bool suits(const ShortlistRow& row, std::int64_t sms) {
  if (row.program == nullptr || !row.program->needs.starts_with("sms=")) return true;
  return parse_integer(split(row.program->needs, ' ').front().substr(4)) == sms;
}

// See TableVariant's constructor. `broken` is what the same program failed along in any of the table's
// finals.
Shape pinned_sizes(const ShortlistRow& row, std::int64_t broken, Shape shape) {
  if (row.failed_elsewhere) return {};
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (((row.coverage.varied & ~broken) >> dim & 1) != 0) shape[dim] = 0;
  }
  return shape;
}

Shape series_order(Shape shape, std::size_t dynamic) {
  const auto place = shape.begin() + static_cast<std::ptrdiff_t>(dynamic);
  if (!shape.empty()) std::rotate(place, place + 1, shape.end());
  return shape;
}

}  // namespace

TableData::TableData(std::shared_ptr<const Snapshot> snapshot, const Section& section,
                     std::string_view device, const TableOptions& options)
    : snapshot_(std::move(snapshot)),
      section_(section),
      rank_(section.dims.size()),
      own_device_(device == section.device),
      exact_only_(options.exact_only || section.fixed),
      guesses_(rank_) {
  try {
    read_lists(options, units_of(device));
  } catch (const Error& error) {
    throw Error(path() + ": " + error.what());
  }
  index_shapes();
  for (std::size_t first = 0, end = 1; first < tuned_.size() && rank_ > 0; first = end++) {
    const Series start(tuned().subspan(first, 1), section.dynamic);
    while (end < tuned_.size() && start.holds(tuned_[end].shape)) ++end;
    series_.emplace_back(tuned().subspan(first, end - first), section.dynamic);
  }
  if (!exact_only_) model_ = CostModel::fit(series_, variants_.size());
  if (const char* file = std::getenv("TILEBOOK_MISSES"); file != nullptr && *file != 0 && rank_ > 0) {
    misses_.emplace(file,
                    Miss{.op = OpName{section.op, section.traits, section.inputs}.text(),
                         .device = std::string(device),
                         .layout = section.layout,
                         .cache = section.cache},
                    rank_);
  }
}

void TableData::read_lists(const TableOptions& options, std::int64_t sms) {
  std::map<Shape, const std::pair<const Shape, std::vector<ShortlistRow>>*> ordered;
  std::set<std::string> barred;  // a variant that differed between launches on any shape is trusted on none
  std::map<std::int64_t, std::int64_t> broken;  // by fingerprint
  std::size_t rows = 0;
  for (const auto& key : section_.lists) {
    ordered.emplace(series_order(key.first, section_.dynamic), &key);
    rows += key.second.size();
    for (const ShortlistRow& row : key.second) {
      if (options.reproducible && !row.reproducible) barred.insert(identity_of(row));
      broken[row.fingerprint] |= row.coverage.broken;
    }
  }

  // These two never grow past this, so views of them stay valid.
  rows_.reserve(rows);
  sizes_.reserve((ordered.size() * rank_) + 1);  // even a shape with no size has an address
  std::map<std::tuple<std::string, Shape, bool>, const TableVariant*> known;
  for (const auto& [order, key] : ordered) {
    const std::size_t first = rows_.size();
    for (const ShortlistRow& row : key->second) {
      const std::string identity = identity_of(row);
      // On another device even the tuned shape is a guess.
      if (!row.meets(options) || barred.contains(identity)) continue;
      if (!own_device_ && (row.failed_elsewhere || !suits(row, sms))) continue;
      const Shape pinned = pinned_sizes(row, broken[row.fingerprint], key->first);
      const TableVariant*& variant = known[{identity, pinned, row.coverage.large}];
      if (variant == nullptr) variant = &variants_.emplace_back(row, section_, variants_.size(), pinned);
      rows_.emplace_back(row).variant = variant;
    }
    if (rows_.size() == first) continue;
    sizes_.insert(sizes_.end(), key->first.begin(), key->first.end());
    tuned_.push_back({ShapeView(sizes_).last(rank_), std::span(rows_).subspan(first)});
  }
}

void TableData::index_shapes() {
  slots_.resize(std::bit_ceil((3 * tuned_.size()) + 2));
  shift_ = 64 - std::countr_zero(slots_.size());
  for (const TunedShape& point : tuned_) {
    std::size_t slot = hash_shape(point.shape) >> shift_;
    while (slots_[slot].shape != nullptr) slot = (slot + 1) & (slots_.size() - 1);
    slots_[slot] = {point.shape.data(), &point.rows.front(), point.rows.front().time_us};
  }
}

std::optional<Choice> TableData::best(ShapeView shape, bool counted) const noexcept {
  if (shape.size() != rank_) return std::nullopt;
  const std::uint64_t hash = hash_shape(shape);
  const std::size_t mask = ~std::uint64_t{0} >> shift_;
  for (std::size_t slot = hash >> shift_; slots_[slot].shape != nullptr; slot = (slot + 1) & mask) {
    const Slot& found = slots_[slot];
    std::int64_t difference = 0;
    for (std::size_t dim = 0; dim < rank_; ++dim) difference |= found.shape[dim] ^ shape[dim];
    if (difference != 0) continue;
    if (!own_device_ && counted && misses_) misses_->note(shape, hash);
    if (!own_device_ && exact_only_) return std::nullopt;
    return Choice(*found.winner, found.time_us, own_device_);
  }
  return guess(shape, hash, counted);
}

std::optional<Choice> TableData::guess(ShapeView shape, std::uint64_t hash, bool counted) const noexcept {
  std::optional<std::uint64_t> word = guesses_.find(shape, hash);
  if (!word) {
    if (std::ranges::any_of(shape, [](std::int64_t size) { return size < 1; })) return std::nullopt;
    word = exact_only_ ? kNoGuess : work_out(shape);
    guesses_.put(shape, hash, *word);
  }
  if (counted && misses_) misses_->note(shape, hash);
  if (*word == kNoGuess) return std::nullopt;
  return Choice(rows_[*word >> 32], std::bit_cast<float>(static_cast<std::uint32_t>(*word)), false);
}

std::uint64_t TableData::work_out(ShapeView shape) const noexcept {
  const auto own = std::ranges::find_if(series_, [&](const Series& series) { return series.holds(shape); });
  std::optional<Estimate> estimate = own != series_.end() ? own->best(shape) : std::nullopt;
  if (!estimate && model_) estimate = model_->best(shape);
  if (!estimate) estimate = best_of_nearest(series_, shape);
  if (!estimate) return kNoGuess;
  const auto time_us =
      static_cast<float>(std::min<double>(estimate->time_us, std::numeric_limits<float>::max()));
  return static_cast<std::uint64_t>(estimate->row - rows_.data()) << 32 |
         std::bit_cast<std::uint32_t>(time_us);
}

}  // namespace tilebook::detail
