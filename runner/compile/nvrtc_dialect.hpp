// What lets source and options that were written for nvcc pass through NVRTC, which has no standard library.
#pragma once

#include <string>
#include <vector>

#include "runner/compile/rtc.hpp"

namespace tilebook {

/// Stand-ins for the C and C++ headers that device code commonly includes.
const StandInHeaders& nvrtc_headers();

/// `flags` in NVRTC's spelling, without those that it has no use for, and with the language standard.
std::vector<std::string> nvrtc_options(const std::vector<std::string>& flags);

/// If a key of the family may cure the log's first error, names that key on the error's line.
void add_nvrtc_advice(std::string& log, const std::filesystem::path& source);

}  // namespace tilebook
