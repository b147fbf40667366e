#include "gemm.hpp"

using namespace tilebook;
using namespace tilebook::portable;

extern "C" __global__ void __launch_bounds__(kThreads)
    gemm(const Elements* a, const Codes* b, const u8* b_scale, u16* c, int m, int n, int k) {
  multiply(RoundedRows{a}, Matrices<Fp4Rows<32>, 1>{{{b, b_scale}}}, m, n, k,
           [&](i64 index, i64 /*column*/, const float* sums) { c[index] = float_to_bf16(sums[0]); });
}
