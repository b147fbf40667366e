#pragma once

#include "tuner/exchange/recording.hpp"

namespace tilebook {

/// The book's word for another tuner's; empty for a configuration that broke a constraint.
std::string book_status(std::string_view word);

double microseconds_in(std::string_view unit);

/// The shortest text of a number, with no fraction if it is whole.
std::string format_number(double value);

/// A Kernel Tuner cache or T4 results.
void read_json_results(const TextFile& file, Recording& recording);

}  // namespace tilebook
