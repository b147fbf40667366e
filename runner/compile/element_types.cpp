// This code goes into a program's prelude, which books and exports keep, so it includes no header of ours.
#include "runner/compile/element_types.hpp"

#include <fmt/core.h>

namespace tilebook {
namespace {

// For where the toolkit has no such type. Ties go to even. E4M3 has no infinity, and saturates.
constexpr const char* kSmallFloat = R"code(#ifndef TB_HAS_SMALL_FLOAT
#define TB_HAS_SMALL_FLOAT
namespace tilebook {
template <class Bits, u32 kExponent, u32 kFraction>
struct SmallFloat {
  static constexpr u32 kSign = 1U << (kExponent + kFraction), kShift = 23 - kFraction;
  static constexpr u32 kRebias = 128U - (1U << (kExponent - 1));
  static constexpr u32 kTop = kExponent == 4 ? 0x7EU : kSign - (1U << kFraction);
  Bits bits;
  SmallFloat() = default;
  TB_FN SmallFloat(float value) {
    const u32 size = bit_cast<u32>(value) & 0x7FFFFFFFU, magic = (kRebias + 1 + kShift) << 23;
    u32 code = (size - (kRebias << 23) + (1U << (kShift - 1)) - 1 + (size >> kShift & 1)) >> kShift;
    if (kRebias != 0 && size < (kRebias + 1) << 23) code = bit_cast<u32>(bit_cast<float>(size) + bit_cast<float>(magic)) - magic;
    bits = static_cast<Bits>((size > 0x7F800000U ? kSign - 1 : smaller(code, u32{kTop})) | (bit_cast<u32>(value) >> 31) * kSign);
  }
  TB_FN operator float() const {
    const u32 code = bits & (kSign - 1), magic = (kRebias + 1 + kShift) << 23;
    u32 size = (code << kShift) + (kRebias << 23);
    if (kRebias != 0 && code >> kFraction == 0) size = bit_cast<u32>(bit_cast<float>(magic + code) - bit_cast<float>(magic));
    if (kRebias != 0 && (kExponent == 4 ? code > kTop : code >= kTop)) size |= 0x7F800000U;
    return bit_cast<float>(size | (bits / kSign) << 31);
  }
};
}
#endif
)code";

std::string define_small_float(const std::string& name, const char* header, const char* cuda, const char* amd,
                               const char* arguments) {
  std::string text =
      fmt::format("#if defined(__CUDACC__) && !defined(TILEBOOK_MODEL)\n#include <{}>\nusing {} = {};\n",
                  header, name, cuda);
  if (*amd != 0)
    text += fmt::format("#elif defined(__HIP__) && !defined(TILEBOOK_MODEL)\nusing {} = {};\n", name, amd);
  return text + fmt::format("#else\n{}using {} = tilebook::SmallFloat<tilebook::{}>;\n#endif\n", kSmallFloat,
                            name, arguments);
}

}  // namespace

std::string define_element_type(const std::string& name, DType type) {
  switch (type) {
    case DType::f16:
      return define_small_float(name, "cuda_fp16.h", "__half", "_Float16", "u16, 5, 10");
    case DType::bf16:
      return define_small_float(name, "cuda_bf16.h", "__nv_bfloat16", "", "u16, 8, 7");
    case DType::e4m3:
      return define_small_float(name, "cuda_fp8.h", "__nv_fp8_e4m3", "", "u8, 4, 3");
    case DType::e5m2:
      return define_small_float(name, "cuda_fp8.h", "__nv_fp8_e5m2", "", "u8, 5, 2");
    case DType::f32:
      return fmt::format("using {} = float;\n", name);
    case DType::f64:
      return fmt::format("using {} = double;\n", name);
    case DType::boolean:
      return fmt::format("using {} = bool;\n", name);
    default:
      return fmt::format("using {} = tilebook::{};\n", name, is_integer(type) ? dtype_name(type) : "u8");
  }
}

}  // namespace tilebook
