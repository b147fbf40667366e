/* The C interface to lookup and launch, in libtilebook.so. <tilebook/lookup.hpp> and <tilebook/launch.hpp>
 * say what each call means.
 *
 * A struct begins with its size: set it to sizeof, also where the library fills the rest. Later versions only
 * add fields at the end. Strings that the library gives live as long as the handle that they came from.
 * Handles may be used from any thread, and freed in any order. */
#ifndef TILEBOOK_TILEBOOK_H
#define TILEBOOK_TILEBOOK_H

/* NOLINTBEGIN: this is C */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TILEBOOK_MAX_RANK 8

typedef enum tilebook_status {
  TILEBOOK_OK = 0,
  TILEBOOK_NOT_FOUND = 1, /* the book has no answer, or an index is past the end */
  TILEBOOK_ERROR = 2
} tilebook_status;

enum tilebook_dtype {
  TILEBOOK_I8,
  TILEBOOK_U8,
  TILEBOOK_I16,
  TILEBOOK_U16,
  TILEBOOK_I32,
  TILEBOOK_U32,
  TILEBOOK_I64,
  TILEBOOK_U64,
  TILEBOOK_F16,
  TILEBOOK_BF16,
  TILEBOOK_F32,
  TILEBOOK_F64,
  TILEBOOK_E4M3,
  TILEBOOK_E8M0,
  TILEBOOK_E2M1X2,
  TILEBOOK_BOOL = 16, /* a byte that is 0 or 1 */
  TILEBOOK_E5M2
};

enum tilebook_role { TILEBOOK_INPUT, TILEBOOK_OUTPUT, TILEBOOK_INOUT, TILEBOOK_WEIGHT, TILEBOOK_PLAIN };

typedef struct tilebook_book tilebook_book;
typedef struct tilebook_table tilebook_table;
typedef struct tilebook_launcher tilebook_launcher;
typedef struct tilebook_weights tilebook_weights;
typedef struct tilebook_call tilebook_call;

/* Zeros and null pointers are the defaults. */
typedef struct tilebook_options {
  size_t size;
  const char* layout;
  const char* cache;
  const char* fallback_arch;
  int32_t reproducible;
  int32_t exact_only;
  int64_t calls;
  const char* traits; /* T=f16,causal=true, in any order; those left out have the op's defaults */
  const char* inputs; /* the input set that the winners were timed on */
} tilebook_options;

typedef struct tilebook_device {
  size_t size;
  const char* id;
  const char* name;
  const char* arch;
} tilebook_device;

typedef struct tilebook_table_info {
  size_t size;
  const char* op;
  const char* device;
  const char* layout;
  const char* cache;
  size_t rank;
  size_t dynamic; /* the dimension that changes from call to call; `rank` if none does */
  const char* dims[TILEBOOK_MAX_RANK];
  const char* traits; /* every trait of the op, sorted by name: T=f16,causal=true */
  const char* inputs; /* empty for the op's first set */
} tilebook_table_info;

typedef struct tilebook_choice {
  size_t size;
  const char* family;
  const char* params; /* AXIS=1,OTHER=2 */
  const char* origin;
  double time_us;
  int32_t exact;
  int32_t provisional;
  int32_t reproducible;
  int32_t stale;
} tilebook_choice;

/* In an array, the first one's size is the distance from each to the next. */
typedef struct tilebook_tensor {
  size_t size;
  const char* name;
  const void* data;
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* in elements; null for dense */
} tilebook_tensor;

typedef struct tilebook_tensor_spec {
  size_t size;
  const char* name;
  int32_t role;
  int32_t dtype;
  size_t rank;
  int64_t shape[TILEBOOK_MAX_RANK];
  size_t bytes;    /* if it is dense */
  int32_t strided; /* it may have strides: the last is 1, and the others are multiples of 16 bytes */
} tilebook_tensor_spec;

/* `real` for a scalar of TILEBOOK_F32 or TILEBOOK_F64, and `integer` for any other. */
typedef union tilebook_value {
  double real;
  int64_t integer;
} tilebook_value;

/* A value for one of the op's scalars. In an array, the first one's size is the distance to the next. */
typedef struct tilebook_scalar {
  size_t size;
  const char* name;
  int32_t is_real; /* which member of `value` is set; an integer may be given for a real scalar */
  tilebook_value value;
} tilebook_scalar;

typedef struct tilebook_scalar_spec {
  size_t size;
  const char* name;
  int32_t dtype; /* an integer type, TILEBOOK_BOOL, TILEBOOK_F32 or TILEBOOK_F64 */
} tilebook_scalar_spec;

const char* tilebook_version(void);

/* Why this thread's last call gave something other than TILEBOOK_OK. */
const char* tilebook_last_error(void);

tilebook_status tilebook_local_device(size_t index, tilebook_device* device);

tilebook_status tilebook_book_open(const char* path, tilebook_book** book);
void tilebook_book_free(tilebook_book* book);
tilebook_status tilebook_book_op(const tilebook_book* book, size_t index, const char** op);
/* `op` may be null, for the devices of any. */
tilebook_status tilebook_book_device(const tilebook_book* book, const char* op, size_t index,
                                     const char** device);

/* `options` may be null. */
tilebook_status tilebook_table_open(const tilebook_book* book, const char* op, const char* device,
                                    const tilebook_options* options, tilebook_table** table);
void tilebook_table_free(tilebook_table* table);
tilebook_status tilebook_table_describe(const tilebook_table* table, tilebook_table_info* info);

/* A hash that is the same in every process. Tables that share it compute the same from the same tensors. */
tilebook_status tilebook_table_digest(const tilebook_table* table, const char** digest);
/* For an op with no dimension, `rank` is 0 and `shape` may be null, here and below. */
tilebook_status tilebook_table_best(const tilebook_table* table, const int64_t* shape, size_t rank,
                                    tilebook_choice* choice);
tilebook_status tilebook_choice_param(const tilebook_choice* choice, const char* axis, int64_t* value);

/* `device` and `options` may be null. */
tilebook_status tilebook_launcher_open(const tilebook_book* book, const char* op, const char* device,
                                       const tilebook_options* options, tilebook_launcher** launcher);
void tilebook_launcher_free(tilebook_launcher* launcher);
/* It belongs to the launcher. */
const tilebook_table* tilebook_launcher_table(const tilebook_launcher* launcher);
/* A tensor that is absent for the table's traits is not among these, and no launch takes it. */
tilebook_status tilebook_launcher_tensor(const tilebook_launcher* launcher, const int64_t* shape, size_t rank,
                                         size_t index, tilebook_tensor_spec* spec);
/* The op's scalars, in the order of its manifest. */
tilebook_status tilebook_launcher_scalar(const tilebook_launcher* launcher, size_t index,
                                         tilebook_scalar_spec* spec);
tilebook_status tilebook_prepare(const tilebook_launcher* launcher, const int64_t* largest, size_t rank,
                                 int64_t smallest, size_t* workspace_bytes);
tilebook_status tilebook_workspace_bytes(const tilebook_launcher* launcher, const int64_t* shape, size_t rank,
                                         size_t* bytes);

/* With a null `packed`, the weights own new memory. */
tilebook_status tilebook_pack(const tilebook_launcher* launcher, const int64_t* shape, size_t rank,
                              const tilebook_tensor* plain, size_t plain_count, const tilebook_tensor* packed,
                              size_t packed_count, void* stream, tilebook_weights** weights);
tilebook_status tilebook_adopt(const tilebook_launcher* launcher, const char* layout, const int64_t* shape,
                               size_t rank, const tilebook_tensor* packed, size_t count,
                               tilebook_weights** weights);
void tilebook_weights_free(tilebook_weights* weights);

/* `weights` is null for an op that has none. */
tilebook_status tilebook_launch(const tilebook_launcher* launcher, const int64_t* shape, size_t rank,
                                const tilebook_weights* weights, const tilebook_tensor* tensors, size_t count,
                                void* workspace, size_t workspace_bytes, void* stream);

/* The same for an op with scalars, each of which must be given. */
tilebook_status tilebook_launch_with(const tilebook_launcher* launcher, const int64_t* shape, size_t rank,
                                     const tilebook_weights* weights, const tilebook_tensor* tensors,
                                     size_t count, const tilebook_scalar* scalars, size_t scalar_count,
                                     void* workspace, size_t workspace_bytes, void* stream);

/* Does once all of a launch that does not change from call to call: it chooses and loads the variant, and
 * checks the weights and each tensor's name, type, shape and strides. The tensors' `data` is ignored. The
 * call keeps the launcher and the weights alive. */
tilebook_status tilebook_bind(const tilebook_launcher* launcher, const int64_t* shape, size_t rank,
                              const tilebook_weights* weights, const tilebook_tensor* tensors, size_t count,
                              tilebook_call** call);
void tilebook_call_free(tilebook_call* call);
size_t tilebook_call_workspace_bytes(const tilebook_call* call);

/* Launches a bound call, with no allocation and no look at a name. `pointers` has one for each tensor, in the
 * order in which tilebook_bind got them; each is checked only for null and for its alignment. `scalars` has a
 * value for each of the op's, in the order of tilebook_launcher_scalar, and may be null if it has none. */
tilebook_status tilebook_call_launch(const tilebook_call* call, const void* const* pointers,
                                     const tilebook_value* scalars, void* workspace, size_t workspace_bytes,
                                     void* stream);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
