/* The C interface of opwright. It is C99, and docs/c.md is its manual.
 *
 * Errors    A function that can fail returns a status. It then sets the handles that it would have
 *           given to NULL, and opwright_last_error() says why.
 * Handles   Each handle that a function gives is the caller's, to pass to opwright_release() once.
 *           What depends on a handle stays alive, so they may be released in any order. A handle is
 *           checked at each use: one that is NULL, released or of another type is an error.
 * Threads   Any thread may call any function with any handle, at any time.
 * Text      Strings are UTF-8, and end in a zero byte.
 * Versions  Later releases keep every function, constant and field here, and only add to them.
 */
#ifndef OPWRIGHT_OPWRIGHT_H_
#define OPWRIGHT_OPWRIGHT_H_

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define OPWRIGHT_API __attribute__((visibility("default")))
#else
#define OPWRIGHT_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Versions and errors --------------------------------------------------------------------- */

/** Rises with each release that adds to this header. */
#define OPWRIGHT_ABI_VERSION 2

/** That of the library in use. It serves programs built with this version or an earlier one. */
OPWRIGHT_API int32_t opwright_abi_version(void);

/** The release, such as "0.1.0". */
OPWRIGHT_API const char* opwright_version(void);

typedef int32_t opwright_status;
enum {
  OPWRIGHT_OK = 0,
  OPWRIGHT_COMPILE_ERROR = 1,       /**< The op's text is at fault. */
  OPWRIGHT_VALUE_ERROR = 2,         /**< Shapes, failed asserts, unknown names. */
  OPWRIGHT_TYPE_ERROR = 3,          /**< Dtypes, and arguments that do not fit the signature. */
  OPWRIGHT_INDEX_ERROR = 4,         /**< An index is out of range. */
  OPWRIGHT_ZERO_DIVISION_ERROR = 5, /**< An integer was divided by zero. */
  OPWRIGHT_MEMORY_ERROR = 6,        /**< An allocation failed, or its size overflows. */
  OPWRIGHT_INTERNAL_ERROR = 7,      /**< A fault of opwright's own. */
  OPWRIGHT_USAGE_ERROR = 8,         /**< A null pointer, a bad handle or an unknown constant. */
  OPWRIGHT_HOOK_ERROR = 9           /**< The caller's matmul function failed. */
};

typedef struct opwright_error {
  opwright_status status;
  const char* message; /**< For people: the place, the cause, and the line with a caret. */
  const char* cause;   /**< The cause alone. */
  const char* file;    /**< Empty if the error has no place. */
  int32_t line;        /**< From 1, or 0 if the error has no place. */
  int32_t column;
} opwright_error;

/** The latest failure on this thread. It is never NULL, and is valid until the next one. */
OPWRIGHT_API const opwright_error* opwright_last_error(void);

/* ---- Handles --------------------------------------------------------------------------------- */

typedef struct opwright_tensor opwright_tensor;     /**< Strided memory, and what keeps it alive. */
typedef struct opwright_list opwright_list;         /**< The results or gradients of a call. */
typedef struct opwright_op opwright_op;             /**< An op, with the kernels compiled for it. */
typedef struct opwright_module opwright_module;     /**< The ops of a text, or of the library. */
typedef struct opwright_pullback opwright_pullback; /**< The backward half of one call. */

/** Releases a handle of any type. NULL is allowed. */
OPWRIGHT_API opwright_status opwright_release(const void* handle);

/** How many handles the process has not released, for finding leaks. */
OPWRIGHT_API size_t opwright_handle_count(void);

/** Called once, on any thread, when opwright no longer needs `context`. */
typedef void (*opwright_deleter)(void* context);

/* ---- Tensors --------------------------------------------------------------------------------- */

typedef int32_t opwright_dtype;
enum {
  OPWRIGHT_BOOL = 1, /**< A byte that holds 0 or 1. */
  OPWRIGHT_INT8 = 2,
  OPWRIGHT_INT16 = 3,
  OPWRIGHT_INT32 = 4,
  OPWRIGHT_INT64 = 5,
  OPWRIGHT_UINT8 = 6,
  OPWRIGHT_UINT32 = 7,
  OPWRIGHT_FLOAT16 = 8,
  OPWRIGHT_BFLOAT16 = 9,
  OPWRIGHT_FLOAT32 = 10,
  OPWRIGHT_FLOAT64 = 11,
  OPWRIGHT_UINT16 = 12,
  OPWRIGHT_UINT64 = 13
};

/** NumPy's name for a dtype, or NULL if there is no such dtype. */
OPWRIGHT_API const char* opwright_dtype_name(opwright_dtype dtype);

/** The bytes of one element, or 0 if there is no such dtype. */
OPWRIGHT_API size_t opwright_dtype_size(opwright_dtype dtype);

/** Where a tensor's elements are. */
typedef struct opwright_view {
  void* data; /**< The element whose indices are all 0. It need not be aligned. */
  opwright_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /**< In elements, of any sign. NULL means row-major. */
} opwright_view;

/** A size of a placeholder that is not known. */
#define OPWRIGHT_UNKNOWN_SIZE (-1)

/** A new row-major tensor, with a copy of the row-major `elements`, or of zeros if that is NULL. */
OPWRIGHT_API opwright_status opwright_tensor_new(opwright_dtype dtype, int32_t rank,
                                                 const int64_t* shape, const void* elements,
                                                 opwright_tensor** tensor);

/** Views the caller's memory, with no copy. `deleter` may be NULL, and is not called on failure. */
OPWRIGHT_API opwright_status opwright_tensor_wrap(const opwright_view* view,
                                                  opwright_deleter deleter, void* context,
                                                  opwright_tensor** tensor);

/** A dtype and a shape with no elements, for the functions that run no kernel. */
OPWRIGHT_API opwright_status opwright_tensor_placeholder(opwright_dtype dtype, int32_t rank,
                                                         const int64_t* shape,
                                                         opwright_tensor** tensor);

/** Another handle to the same memory, with your promise that nothing writes to it while that handle
 *  or a pullback that was given it lives. A pullback then makes no copy. Since version 2. */
OPWRIGHT_API opwright_status opwright_tensor_freeze(const opwright_tensor* tensor,
                                                    opwright_tensor** frozen);

/** Fills in `view`, strides too. It is valid as long as the handle. A placeholder has no `data`. */
OPWRIGHT_API opwright_status opwright_tensor_view(const opwright_tensor* tensor,
                                                  opwright_view* view);

/** Copies the elements out in row-major order. `bytes` must be exactly their size. */
OPWRIGHT_API opwright_status opwright_tensor_read(const opwright_tensor* tensor, void* elements,
                                                  size_t bytes);

/* DLPack's structures, from before its version 1.0 and since. Nothing is copied. */
struct DLManagedTensor;
struct DLManagedTensorVersioned;

/** On success opwright takes over `managed`, and will call its deleter. If it is of
 *  another major version, the deleter is called at once, as DLPack asks, and the call fails. */
OPWRIGHT_API opwright_status opwright_tensor_from_dlpack(struct DLManagedTensor* managed,
                                                         opwright_tensor** tensor);
OPWRIGHT_API opwright_status opwright_tensor_from_dlpack_versioned(
    struct DLManagedTensorVersioned* managed, opwright_tensor** tensor);

/** The memory stays alive until the caller calls the deleter of `managed`. */
OPWRIGHT_API opwright_status opwright_tensor_to_dlpack(const opwright_tensor* tensor,
                                                       struct DLManagedTensor** managed);
OPWRIGHT_API opwright_status opwright_tensor_to_dlpack_versioned(
    const opwright_tensor* tensor, struct DLManagedTensorVersioned** managed);

/* ---- Values ---------------------------------------------------------------------------------- */

typedef int32_t opwright_kind;
enum {
  OPWRIGHT_NONE_VALUE = 0,
  OPWRIGHT_BOOL_VALUE = 1,   /**< `as.integer` is 0 or 1. */
  OPWRIGHT_INT_VALUE = 2,    /**< `as.integer` */
  OPWRIGHT_FLOAT_VALUE = 3,  /**< `as.real` */
  OPWRIGHT_STRING_VALUE = 4, /**< `as.string` */
  OPWRIGHT_DTYPE_VALUE = 5,  /**< `as.integer` is an opwright_dtype. */
  OPWRIGHT_TUPLE_VALUE = 6,  /**< `as.items`, `count` of them. Also for a list of tensors. */
  OPWRIGHT_TENSOR_VALUE = 7  /**< `as.tensor` */
};

/** What a call passes for a parameter. It owns nothing, and is not needed once the call returns. */
typedef struct opwright_value {
  /** The parameter's name. NULL passes the value by position, and is right for a tuple's items. */
  const char* name;
  opwright_kind kind;
  uint32_t count;
  union {
    int64_t integer;
    double real;
    const char* string;
    const struct opwright_value* items;
    const opwright_tensor* tensor;
  } as;
} opwright_value;

static inline opwright_value opwright_none_value(const char* name) {
  opwright_value value = {name, OPWRIGHT_NONE_VALUE, 0, {0}};
  return value;
}

static inline opwright_value opwright_bool_value(const char* name, int flag) {
  opwright_value value = {name, OPWRIGHT_BOOL_VALUE, 0, {flag != 0}};
  return value;
}

static inline opwright_value opwright_int_value(const char* name, int64_t integer) {
  opwright_value value = {name, OPWRIGHT_INT_VALUE, 0, {integer}};
  return value;
}

static inline opwright_value opwright_float_value(const char* name, double real) {
  opwright_value value = {name, OPWRIGHT_FLOAT_VALUE, 0, {0}};
  value.as.real = real;
  return value;
}

static inline opwright_value opwright_string_value(const char* name, const char* string) {
  opwright_value value = {name, OPWRIGHT_STRING_VALUE, 0, {0}};
  value.as.string = string;
  return value;
}

static inline opwright_value opwright_dtype_value(const char* name, opwright_dtype dtype) {
  opwright_value value = {name, OPWRIGHT_DTYPE_VALUE, 0, {dtype}};
  return value;
}

static inline opwright_value opwright_tuple_value(const char* name, const opwright_value* items,
                                                  uint32_t count) {
  opwright_value value = {name, OPWRIGHT_TUPLE_VALUE, count, {0}};
  value.as.items = items;
  return value;
}

static inline opwright_value opwright_tensor_value(const char* name,
                                                   const opwright_tensor* tensor) {
  opwright_value value = {name, OPWRIGHT_TENSOR_VALUE, 0, {0}};
  value.as.tensor = tensor;
  return value;
}

/* ---- Ops ------------------------------------------------------------------------------------- */

/** The ops of `length` bytes of source. `file` names it in errors, and may be NULL. */
OPWRIGHT_API opwright_status opwright_parse(const char* text, size_t length, const char* file,
                                            opwright_module** module);

/** All the ops of the library, in order of name. */
OPWRIGHT_API opwright_status opwright_library(opwright_module** module);

/** One op of the library. All handles to it share its kernels. */
OPWRIGHT_API opwright_status opwright_library_op(const char* name, opwright_op** op);

OPWRIGHT_API opwright_status opwright_module_size(const opwright_module* module, size_t* size);
OPWRIGHT_API opwright_status opwright_module_get(const opwright_module* module, size_t index,
                                                 opwright_op** op);
OPWRIGHT_API opwright_status opwright_module_find(const opwright_module* module, const char* name,
                                                  opwright_op** op);

typedef int32_t opwright_parameter_kind;
enum {
  OPWRIGHT_TENSOR_PARAMETER = 0,
  OPWRIGHT_OPTIONAL_TENSOR_PARAMETER = 1,
  OPWRIGHT_TENSOR_LIST_PARAMETER = 2,
  OPWRIGHT_INT_PARAMETER = 3,       /**< Read at run time. */
  OPWRIGHT_FLOAT_PARAMETER = 4,     /**< Read at run time. */
  OPWRIGHT_ATTRIBUTE_PARAMETER = 5, /**< Fixed at compile time, and passed only by name. */
  /** Has no annotation. It is what it is given: a tensor, a run-time number or a constant. */
  OPWRIGHT_ANY_PARAMETER = 6
};

typedef struct opwright_parameter {
  const char* name;
  opwright_parameter_kind kind;
  const char* annotation;              /**< As the source spells it, or empty. */
  const opwright_value* default_value; /**< NULL if a call must give one. */
} opwright_parameter;

typedef struct opwright_signature {
  const char* name;
  const char* docstring; /**< As the source has it, with its indentation, or empty. */
  const char* returns;   /**< The annotation of the result, or empty. */
  const char* source;    /**< The whole text that defines the op. */
  size_t parameter_count;
  const opwright_parameter* const* parameters;
} opwright_signature;

/** The signature is valid as long as the handle. */
OPWRIGHT_API opwright_status opwright_op_signature(const opwright_op* op,
                                                   const opwright_signature** signature);

/* ---- Calls ------------------------------------------------------------------------------------
 *
 * Each takes `count` arguments, by Python's rules: those without names come first, and a parameter
 * that is left out has its default.
 */

/** Compiles the op for these arguments, if no earlier kernel serves them, and runs it. */
OPWRIGHT_API opwright_status opwright_run(const opwright_op* op, const opwright_value* arguments,
                                          size_t count, opwright_list** results);

/** Gives a placeholder for each result, and compiles nothing. Sizes may be unknown. */
OPWRIGHT_API opwright_status opwright_infer(const opwright_op* op, const opwright_value* arguments,
                                            size_t count, opwright_list** results);

/** For `opwright_wrt.flags`: give the gradient as rows and values. */
#define OPWRIGHT_ROW_SPARSE 1u

/** A parameter to differentiate by. */
typedef struct opwright_wrt {
  const char* name;
  uint32_t flags;
} opwright_wrt;

/** Runs the op and keeps what its gradients need. A NULL `wrt` means all the float tensors.
 *  The pullback copies what it reads of the arguments, unless they are frozen. */
OPWRIGHT_API opwright_status opwright_vjp(const opwright_op* op, const opwright_value* arguments,
                                          size_t count, const opwright_wrt* wrt, size_t wrt_count,
                                          opwright_list** results, opwright_pullback** pullback);

/** Takes a cotangent for each result, where NULL is zero. Gives the gradients in the order of the
 *  parameters, with one for each tensor of a list. It may be called many times. */
OPWRIGHT_API opwright_status opwright_pull_back(const opwright_pullback* pullback,
                                                const opwright_tensor* const* cotangents,
                                                size_t count, opwright_list** gradients);

/** Forward mode. Each of `tangents` is named for its parameter, and is like the argument. */
OPWRIGHT_API opwright_status opwright_jvp(const opwright_op* op, const opwright_value* arguments,
                                          size_t count, const opwright_value* tangents,
                                          size_t tangent_count, opwright_list** results,
                                          opwright_list** result_tangents);

/** The backward pass as an op, which can be differentiated in turn. It takes the positional
 *  parameters of `op`, then a list with a cotangent for each float result, then the attributes. */
OPWRIGHT_API opwright_status opwright_adjoint(const opwright_op* op, const opwright_wrt* wrt,
                                              size_t wrt_count, opwright_op** adjoint);

/** How the call is compiled, and its gradients by `wrt`. A NULL `wrt` means all the float tensors,
 *  and an empty one means none. Tensors may be placeholders whose sizes are known. */
OPWRIGHT_API opwright_status opwright_explain(const opwright_op* op,
                                              const opwright_value* arguments, size_t count,
                                              const opwright_wrt* wrt, size_t wrt_count,
                                              char** text);

/** A StableHLO module whose `main` takes the call's tensors and run-time scalars, in the order of
 *  the parameters. Tensors may be placeholders, with unknown sizes too. */
OPWRIGHT_API opwright_status opwright_stablehlo(const opwright_op* op,
                                                const opwright_value* arguments, size_t count,
                                                char** text);

/** Frees what opwright_explain() or opwright_stablehlo() gave. NULL is allowed. */
OPWRIGHT_API void opwright_free_text(char* text);

/* ---- Lists ----------------------------------------------------------------------------------- */

OPWRIGHT_API opwright_status opwright_list_size(const opwright_list* list, size_t* size);

/** Gives 0 if the op returned one tensor, and 1 if a tuple. */
OPWRIGHT_API opwright_status opwright_list_is_tuple(const opwright_list* list, int32_t* is_tuple);

/** Gives a new handle, which may outlive the list. The tensor is row-major. */
OPWRIGHT_API opwright_status opwright_list_get(const opwright_list* list, size_t index,
                                               opwright_tensor** tensor);

/** The parameter that a gradient is for, or "" for a result. It is valid as long as the handle. */
OPWRIGHT_API opwright_status opwright_list_name(const opwright_list* list, size_t index,
                                                const char** name);

/** The rows that a row-sparse gradient holds: int64, distinct and ascending. NULL if it is dense.
 */
OPWRIGHT_API opwright_status opwright_list_rows(const opwright_list* list, size_t index,
                                                opwright_tensor** rows);

/* ---- Replacing matrix products --------------------------------------------------------------- */

/** Sets `product` [m, n] to `a` [m, k] times `b` [k, n]. All are float32, or all float64, and their
 *  strides are given; `product` is row-major. Returns NULL, or else why it failed, which is copied
 *  at once. It is called on the thread that called opwright. */
typedef const char* (*opwright_matmul)(void* context, const opwright_view* a,
                                       const opwright_view* b, const opwright_view* product);

/** For the `flags` of a replacement: leave the products of backward passes as they are. */
#define OPWRIGHT_FORWARD_ONLY 1u

/** For the same: a product that cannot be replaced is computed as usual, and is not an error. */
#define OPWRIGHT_ALLOW_UNREPLACED 2u

/** Until the matching pop, `matmul` computes every matrix product of this thread's calls. A
 * pullback may keep it longer. `deleter` may be NULL, and is not called on failure. */
OPWRIGHT_API opwright_status opwright_push_matmul(opwright_matmul matmul, opwright_deleter deleter,
                                                  void* context, uint32_t flags);

/** The same, with an op of two matrices. */
OPWRIGHT_API opwright_status opwright_push_matmul_op(const opwright_op* op, uint32_t flags);

/** Undoes this thread's latest push. */
OPWRIGHT_API opwright_status opwright_pop_matmul(void);

/* ---- The process ----------------------------------------------------------------------------- */

/** How many threads run a kernel, the caller's included. */
OPWRIGHT_API opwright_status opwright_thread_count(int32_t* count);
OPWRIGHT_API opwright_status opwright_set_thread_count(int32_t count);

/** How many kernels the process has compiled. */
OPWRIGHT_API int64_t opwright_compilation_count(void);

/** Gives the free memory that is kept for later calls back to the system. Since version 2. */
OPWRIGHT_API void opwright_empty_pool(void);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* OPWRIGHT_OPWRIGHT_H_ */
