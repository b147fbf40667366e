// What a kernel asks of the instruction model on every architecture. runner/model defines these functions,
// and the program exports them to the kernels that it loads.
#pragma once

#include <tilebook/kernel.hpp>

// The address that a call returns to names its source line, so two calls must never be merged into one.
#if defined(TILEBOOK_MODEL)
#define TB_ENGINE __attribute__((nomerge, visibility("default")))
#else
#define TB_ENGINE
#endif

namespace tilebook::isa {

enum class Index { thread, block, block_size, grid_size };

// A poll is a volatile or atomic read, which may be waiting for a change. A post is a volatile write.
enum class Access { read, write, poll, post };

// The answers never change within a thread.
TB_ENGINE __attribute__((const)) unsigned index(Index which, unsigned axis);
TB_ENGINE __attribute__((const)) unsigned lane();
TB_ENGINE __attribute__((const)) u8* dynamic_shared();

// Where this block keeps the `__shared__` variable that `variable` stands for.
TB_ENGINE void* static_shared(const void* variable, const void* site);

// The address by which PTX instructions name a place in this block's shared memory.
TB_ENGINE u32 shared_address(const void* pointer);

// Checks an ordinary load or store that the code at `site` is about to make.
TB_ENGINE void access(const void* address, u64 bytes, Access kind, const void* site);
TB_ENGINE void misaligned(const void* address, const void* site);

TB_ENGINE void sync_block();
TB_ENGINE void sync_warp(u64 lanes);

// The `value` of lane `source`, which must be one of `lanes`, or garbage.
TB_ENGINE u64 exchange(u64 lanes, u64 value, unsigned source);

// The lanes, among `lanes`, that pass true.
TB_ENGINE u64 ballot(u64 lanes, bool vote);

TB_ENGINE void trap();

}  // namespace tilebook::isa
