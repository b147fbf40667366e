// Bulk copies and tensor maps (PTX ISA 5.5 and 9.7.9.25).
#include "runner/model/ptx/tma.hpp"

#include <cstring>
#include <tilebook/ptx/tma.hpp>

#include "runner/model/ptx/mbarrier.hpp"

namespace tilebook::model {
namespace {

constexpr u64 kMapMark = 0x70614D726F736E54;

struct Map {
  u64 mark;
  const u8* base;
  u32 rank, element_bits, swizzle;
  u32 box[kMaxMapRank];
  u32 last[kMaxMapRank];  // the highest index
  u64 strides[kMaxMapRank - 1];

  u32 row_bytes() const { return box[0] * element_bits / 8; }
};
static_assert(sizeof(Map) <= sizeof(TensorMapBytes));

Map read_map(Thread& thread, const TensorMap* address) {
  require_aligned(reinterpret_cast<std::uintptr_t>(address), 64, "the tensor map's address");
  if (!thread.on_stack(address)) check_global(thread, address, sizeof(TensorMap), false);
  Map map{};
  std::memcpy(&map, address, sizeof map);
  if (map.mark != kMapMark) fault("this is not the address of a tensor map");
  return map;
}

// The bytes of one row of a box that are inside the tensor; the others arrive as zeros.
struct Row {
  const u8* source = nullptr;
  u32 skip = 0, bytes = 0;
};

std::vector<Row> box_rows(Thread& thread, const Map& map, int x, int y, int z) {
  if (map.rank != 3) fault("a 3-D copy is given a tensor map of {} dimensions", map.rank);
  const i64 start_bits = i64{x} * map.element_bits;
  if (start_bits % 128 != 0)
    fault("misaligned: the box starts at element {}, which is not a multiple of 16 bytes", x);
  const i64 start = start_bits / 8;
  const i64 begin = larger<i64>(start, 0);
  const i64 end = smaller<i64>(start + map.row_bytes(), (i64{map.last[0]} + 1) * map.element_bits / 8);
  std::vector<Row> rows(std::size_t{map.box[1]} * map.box[2]);
  for (std::size_t i = 0; i < rows.size() && begin < end; ++i) {
    const i64 row = y + static_cast<i64>(i % map.box[1]);
    const i64 plane = z + static_cast<i64>(i / map.box[1]);
    if (row < 0 || row > map.last[1] || plane < 0 || plane > map.last[2]) continue;
    rows[i] = {map.base + row * map.strides[0] + plane * map.strides[1] + begin,
               static_cast<u32>(begin - start), static_cast<u32>(end - begin)};
    check_global(thread, rows[i].source, rows[i].bytes, false);
  }
  return rows;
}

void write_box(const std::vector<Row>& rows, u32 row_bytes, u32 swizzle, u32 offset, u8* target) {
  u8* const shared = target - offset;
  std::vector<u8> line(row_bytes);
  for (const Row& row : rows) {
    std::ranges::fill(line, 0);
    std::copy_n(row.source, row.bytes, line.begin() + row.skip);
    for (u32 chunk = 0; chunk < row_bytes; chunk += 16, offset += 16) {
      std::memcpy(shared + swizzled(offset, swizzle), &line[chunk], 16);
    }
  }
}

// Where a copy goes, and the barrier that counts it there.
struct Route {
  SharedPlace target, barrier;
};

Route direct(Thread& thread, u32 target, u32 barrier, bool pair = false) {
  require_cc(thread, "cp.async.bulk", 90);
  const Route route{cluster_place(thread, target, 16, "the copy's target"),
                    cluster_place(thread, barrier, 8, "the mbarrier's address")};
  if (route.barrier.block != route.target.block &&
      !(pair && route.barrier.block == &peer_of(*route.target.block))) {
    fault("the copy's target is in block {} of the cluster and its mbarrier in block {}",
          route.target.block->rank, route.barrier.block->rank);
  }
  return route;
}

std::vector<Route> multicast(Thread& thread, u32 target, u32 barrier, u16 mask) {
  const Route own = direct(thread, target, barrier);
  std::vector<Route> routes;
  for (ThreadBlock* block : multicast_blocks(thread, mask)) {
    routes.push_back({{block, own.target.offset}, {block, own.barrier.offset}});
  }
  return routes;
}

void copy_bytes(Thread& thread, const std::vector<Route>& routes, const void* source, u32 bytes, u64 policy) {
  require_policy(policy);
  require_aligned(bytes, 16, "the copy's size");
  require_readable(thread, source, bytes, 16);
  for (const Route& route : routes) {
    start_counted_copy(thread, route.target, bytes, route.barrier,
                       [=](u8* target) { std::memcpy(target, source, bytes); });
  }
}

void copy_box(Thread& thread, const std::vector<Route>& routes, const TensorMap* address, int x, int y, int z,
              u64 policy) {
  require_policy(policy);
  const Map map = read_map(thread, address);
  const std::vector<Row> rows = box_rows(thread, map, x, y, z);
  const u32 bytes = map.row_bytes() * static_cast<u32>(rows.size());
  for (const Route& route : routes) {
    require_aligned(route.target.offset, 128, "the offset of a tensor copy's target");
    start_counted_copy(thread, route.target, bytes, route.barrier, [=](u8* target) {
      write_box(rows, map.row_bytes(), map.swizzle, route.target.offset, target);
    });
  }
}

void expect(bool holds, std::string_view rule) {
  if (!holds) throw Error(fmt::format("a tensor map needs {}", rule));
}

}  // namespace

void encode_tensor_map(const TensorMapCall& map, const Target& target, TensorMapBytes& out) {
  expect(target[Limit::cc] >= 90, "sm_90 or later");
  expect(map.dtype != DType::e2m1 || target[Limit::cc] >= 100, "sm_100 or later for e2m1");
  expect(map.rank >= 1 && map.rank <= kMaxMapRank, "1 to 5 dimensions");
  expect(reinterpret_cast<std::uintptr_t>(map.base) % 16 == 0, "a base that is a multiple of 16");
  Map encoded{kMapMark, static_cast<const u8*>(map.base), map.rank, static_cast<u32>(dtype_bits(map.dtype)),
              map.swizzle};
  for (unsigned i = 0; i < map.rank; ++i) {
    expect(map.shape[i] >= 1 && map.shape[i] <= u64{1} << 32, "extents from 1 to 2^32");
    expect(map.box[i] >= 1 && map.box[i] <= 256, "a box with sides from 1 to 256");
    encoded.box[i] = map.box[i];
    encoded.last[i] = static_cast<u32>(map.shape[i] - 1);
    if (i + 1 == map.rank) break;
    expect(map.strides[i] % 16 == 0 && map.strides[i] < u64{1} << 40,
           "strides that are multiples of 16, below 2^40");
    encoded.strides[i] = map.strides[i];
  }
  const auto is_zero_or = [](unsigned value, unsigned least) {
    return value == 0 || value == least || value == 2 * least || value == 4 * least;
  };
  expect(map.shape[0] * encoded.element_bits % 8 == 0, "rows of whole bytes");
  expect(map.box[0] * encoded.element_bits % 128 == 0, "a box whose rows are multiples of 16 bytes");
  expect(is_zero_or(map.swizzle, 32), "a swizzle of 0, 32, 64 or 128");
  expect(is_zero_or(map.l2_promotion, 64), "an L2 promotion of 0, 64, 128 or 256");
  // The driver allows narrower rows, but the manual does not say where they go.
  expect(map.swizzle == 0 || encoded.row_bytes() == map.swizzle,
         "a box whose rows are as wide as its swizzle");
  out = {};
  std::memcpy(out.opaque, &encoded, sizeof encoded);
}

}  // namespace tilebook::model

namespace tilebook::ptx {

using namespace model;

void prefetch_tensor_map(const TensorMap* map) { read_map(require_cc(TB_CALLER(), "tensor maps", 90), map); }

void bulk_load(u32 target, const void* source, u32 bytes, u32 barrier, u64 policy) {
  Thread& thread = TB_CALLER();
  copy_bytes(thread, {direct(thread, target, barrier)}, source, bytes, policy);
}

void bulk_load_multicast(u32 target, const void* source, u32 bytes, u32 barrier, u16 blocks, u64 policy) {
  Thread& thread = TB_CALLER();
  copy_bytes(thread, multicast(thread, target, barrier, blocks), source, bytes, policy);
}

void tensor_load_3d(u32 target, const TensorMap* map, int x, int y, int z, u32 barrier, u64 policy) {
  Thread& thread = TB_CALLER();
  copy_box(thread, {direct(thread, target, barrier)}, map, x, y, z, policy);
}

void tensor_load_3d_multicast(u32 target, const TensorMap* map, int x, int y, int z, u32 barrier, u16 blocks,
                              u64 policy) {
  Thread& thread = TB_CALLER();
  copy_box(thread, multicast(thread, target, barrier, blocks), map, x, y, z, policy);
}

void tensor_load_3d_pair(u32 target, const TensorMap* map, int x, int y, int z, u32 barrier, u64 policy) {
  Thread& thread = require_tcgen05(TB_CALLER());
  copy_box(thread, {direct(thread, target, barrier, true)}, map, x, y, z, policy);
}

}  // namespace tilebook::ptx
