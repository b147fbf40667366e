// What a kernel uses of the driver's header, on the instruction model.
#pragma once

struct alignas(64) CUtensorMap_st {
  unsigned long long opaque[16];
};
using CUtensorMap = CUtensorMap_st;
