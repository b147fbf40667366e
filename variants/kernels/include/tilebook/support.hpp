// The runner's own kernel, which fills, compares and reads buffers where they are.
// runner/measure/support_kernel.cpp calls it.
#pragma once

#include <tilebook/formats.hpp>
#include <tilebook/random.hpp>

namespace tilebook::support {

// These follow DType, Fill and Support::Task in the host code.
enum class Type {
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  f16,
  bf16,
  f32,
  f64,
  e4m3,
  e8m0,
  e2m1x2,
  e2m1,
  boolean,
  e5m2
};
enum class Fill { none, normal, uniform, bits, zeros, ones, iota };
enum class Task { fill, compare, differ, guard, checksum, read, decode };

struct alignas(16) Chunk {
  u64 low, high;
};

template <class T>
TB_FN double load_as(const u8* data, i64 index) {
  return static_cast<double>(reinterpret_cast<const T*>(data)[index]);
}

TB_FN double load(Type type, const u8* data, i64 index) {
  switch (type) {
    case Type::i8:
      return load_as<i8>(data, index);
    case Type::i16:
      return load_as<i16>(data, index);
    case Type::u16:
      return load_as<u16>(data, index);
    case Type::i32:
      return load_as<i32>(data, index);
    case Type::u32:
      return load_as<u32>(data, index);
    case Type::i64:
      return load_as<i64>(data, index);
    case Type::u64:
      return load_as<u64>(data, index);
    case Type::f16:
      return f16_to_float(reinterpret_cast<const u16*>(data)[index]);
    case Type::bf16:
      return bf16_to_float(reinterpret_cast<const u16*>(data)[index]);
    case Type::f32:
      return load_as<float>(data, index);
    case Type::f64:
      return load_as<double>(data, index);
    case Type::e4m3:
      return e4m3_to_float(data[index]);
    case Type::e5m2:
      return f16_to_float(static_cast<u16>(data[index] << 8));
    case Type::e8m0:
      return e8m0_to_float(data[index]);
    default:
      return data[index];
  }
}

TB_FN u64 encode(Type type, double value) {
  const auto single = static_cast<float>(value);
  switch (type) {
    case Type::f16:
      return float_to_f16(single);
    case Type::bf16:
      return float_to_bf16(single);
    case Type::f32:
      return bit_cast<u32>(single);
    case Type::f64:
      return bit_cast<u64>(value);
    case Type::e4m3:
      return float_to_e4m3(single);
    case Type::e5m2:
      return (float_to_f16(smaller(single, 57344.0F)) + 0x80U) >> 8;
    case Type::boolean:
      return value > 0 ? 1 : 0;
    case Type::e8m0:
      return (bit_cast<u32>(single) >> 23) & 255;
    case Type::e2m1x2:
      return float_to_e2m1(single);
    default:
      return static_cast<u64>(static_cast<i64>(value));
  }
}

TB_FN u64 draw(Type type, Fill fill, i64 index, Random& random) {
  const bool integer = type <= Type::u64;
  if (type == Type::boolean && (fill == Fill::uniform || fill == Fill::bits)) return random.bits() & 1;
  switch (fill) {
    case Fill::normal:
      return encode(type, random.normal() * (integer ? 16 : 1));
    case Fill::uniform:
      return encode(type, random.uniform() * (integer ? 100 : 1));
    case Fill::bits:
      return random.bits();
    case Fill::ones:
      return encode(type, 1);
    case Fill::iota:
      return encode(type, static_cast<double>(index));
    default:
      return 0;
  }
}

TB_FN void fill_one(Type type, Fill fill, u64 seed, u8* data, i64 index, int bytes) {
  Random random(seed, 0, index);
  u64 word = draw(type, fill, index, random);
  if (type == Type::e2m1x2) word = (word & 15) | draw(type, fill, index, random) << 4;
  for (int i = 0; i < bytes; ++i) data[index * bytes + i] = static_cast<u8>(word >> (8 * i));
}

TB_FN double size_of(double x) { return x < 0 ? -x : x; }

TB_FN bool is_nan(double x) { return (bit_cast<u64>(x) << 1) > (u64{0x7FF} << 53); }

// NaN is close to nothing, unless `equal_nan`, and an infinity only to itself.
TB_FN bool close(Type type, const u8* got, const u8* want, i64 index, double rtol, double atol,
                 bool equal_nan) {
  const double wanted = load(type, want, index);
  const double found = load(type, got, index);
  double error = size_of(found - wanted);
  if (type == Type::i64 || type == Type::u64) {  // a double does not hold all their bits
    const u64 apart = reinterpret_cast<const u64*>(got)[index] - reinterpret_cast<const u64*>(want)[index];
    error = larger(error, static_cast<double>(smaller(apart, 0 - apart)));
  } else if (found == wanted || (equal_nan && is_nan(found) && is_nan(wanted))) {
    return true;
  }
  return error <= atol + rtol * size_of(wanted) && error <= 1.7976931348623157e308;
}

// What one thread found. A report is the count, and the complement of the first index, so that both start at
// zero.
struct Findings {
  u64 count = 0;
  u64 first = 0;

  TB_FN void note(i64 index) {
    if (count++ == 0) first = ~static_cast<u64>(index);
  }

  TB_FN void publish(u64* report) const {
    if (count == 0) return;
#if TB_GPU
    atomicAdd(report, count);
    atomicMax(report + 1, first);
#else
    __atomic_fetch_add(report, count, __ATOMIC_RELAXED);
    u64 seen = 0;
    while (seen < first &&
           !__atomic_compare_exchange_n(report + 1, &seen, first, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
#endif
  }
};

TB_KERNEL(tb_support, int task, i64 count, int type, i64 p, i64 q, i64 r, u8* x, const u8* y, u64* report) {
  const auto* left = reinterpret_cast<const Chunk*>(x);
  const auto* right = reinterpret_cast<const Chunk*>(y);
  Findings findings;
  u64 sum = 0;
  switch (static_cast<Task>(task)) {
    case Task::fill:
      TB_FOR_EACH (i, count)
        fill_one(static_cast<Type>(type), static_cast<Fill>(p), q, x, i, static_cast<int>(r));
      break;
    case Task::compare:
      TB_FOR_EACH (i, count) {
        if (!close(static_cast<Type>(type), x, y, i, bit_cast<double>(p), bit_cast<double>(q), r != 0))
          findings.note(i);
      }
      break;
    case Task::differ:
      TB_FOR_EACH (i, count) {
        if (((left[i].low ^ right[i].low) | (left[i].high ^ right[i].high)) != 0) findings.note(i);
      }
      break;
    case Task::guard:  // q bytes of guard, r of data, then guard again
      TB_FOR_EACH (i, count) {
        const i64 at = i < q ? i : i + r;
        if (x[at] != p) findings.note(at);
      }
      break;
    case Task::checksum:
      TB_FOR_EACH (i, count) findings.count += (left[i].low + 3 * left[i].high) * (2 * i + 1);
      break;
    case Task::read:
      TB_FOR_EACH (i, count) sum |= left[i].low | left[i].high;
      findings.count = sum == static_cast<u64>(p) ? 1 : 0;  // it never is, but the compiler cannot know
      break;
    case Task::decode:
      TB_FOR_EACH (i, count)
        reinterpret_cast<double*>(report)[i] = load(static_cast<Type>(type), i == 0 ? x : y, p);
      break;
  }
  findings.publish(report);
}

}  // namespace tilebook::support
