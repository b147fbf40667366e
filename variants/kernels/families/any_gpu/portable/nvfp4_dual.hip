#include "gemm.hpp"

using namespace tilebook;
using namespace tilebook::portable;

extern "C" __global__ void __launch_bounds__(kThreads)
    gemm(const Codes* a, const u8* a_scale, const Codes* b1, const u8* b1_scale, const Codes* b2,
         const u8* b2_scale, u16* c, int m, int n, int k) {
  multiply(Fp4Rows<16>{a, a_scale}, Matrices<Fp4Rows<16>, 2>{{{b1, b1_scale}, {b2, b2_scale}}}, m, n, k,
           [&](i64 index, i64 /*column*/, const float* sums) {
             c[index] = float_to_f16(sums[0] / (1 + expf(-sums[0])) * sums[1]);
           });
}
