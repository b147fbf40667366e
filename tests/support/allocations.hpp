#pragma once

#include <cstddef>

namespace tilebook::test {

/// This thread's calls of `operator new`, which runner/launch/library_test.cpp replaces.
inline thread_local std::size_t allocations = 0;

}  // namespace tilebook::test
