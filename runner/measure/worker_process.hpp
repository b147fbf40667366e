#pragma once

namespace tilebook {

/// Call this first in `main`. If the program was started as one of its own helper processes, it never
/// returns.
void serve_if_child(int argc, char** argv);

}  // namespace tilebook
