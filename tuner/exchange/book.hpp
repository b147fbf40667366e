// Between recordings and books.
#pragma once

#include <filesystem>

#include "db/store/store.hpp"
#include "tuner/exchange/recording.hpp"

namespace tilebook {

inline constexpr const char* kUnknownDevice = "unknown";

/// Reads a file and gives each result a place in a book: `given`'s op, shape, device, layout and cache mode
/// where those are set, else the file's own, else a default.
Recording load_recording(const std::filesystem::path& path, const Recorded& given);

Workload workload_of(const Recorded& result);

/// It has the same id whenever it is made from the same result, so that importing a file twice adds nothing.
Measurement measurement_of(const Recorded& result, const std::string& origin);

/// Puts the parameters of its results in the order that the book has for their family.
void name_like_book(Recording& recording, Store& book);

/// Gives the number of results that the book lacked.
std::int64_t import_recording(Recording& recording, Store& book);

/// The newest result of each candidate, for the workloads and layouts that match the fields set in `filter`.
/// A recording has no place for traits or input sets, so it gets those of one: these, or else the defaults.
std::vector<Recorded> export_results(Store& book, const Recorded& filter, const std::string& traits = "",
                                     const std::string& inputs = "");

}  // namespace tilebook
