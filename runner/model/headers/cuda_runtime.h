// All that a kernel uses of this header comes before every source on the instruction model.
#pragma once
