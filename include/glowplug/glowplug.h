/* Glowplug's C API. Later releases add functions and enumerators, but change no struct and no existing function.
 *
 * A function that can fail gives NULL on success, and otherwise an error for the caller to free. Any number of threads
 * may use one session at once. */
#ifndef GLOWPLUG_GLOWPLUG_H_
#define GLOWPLUG_GLOWPLUG_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct glowplug_error glowplug_error;
typedef struct glowplug_session glowplug_session;
typedef struct glowplug_result glowplug_result;

enum glowplug_error_code {
  GLOWPLUG_INVALID_MODEL = 1,
  GLOWPLUG_UNSUPPORTED = 2,
  GLOWPLUG_INVALID_ARGUMENT = 3,
  GLOWPLUG_DEVICE_ERROR = 4,
  GLOWPLUG_INTERNAL_ERROR = 5,
  GLOWPLUG_OUT_OF_MEMORY = 6,
  GLOWPLUG_STOPPED = 7
};

/* These are the numbers of ONNX's TensorProto.DataType. Those of its 8-, 4- and 2-bit types work too. */
enum glowplug_dtype {
  GLOWPLUG_FLOAT32 = 1,
  GLOWPLUG_UINT8 = 2,
  GLOWPLUG_INT8 = 3,
  GLOWPLUG_UINT16 = 4,
  GLOWPLUG_INT16 = 5,
  GLOWPLUG_INT32 = 6,
  GLOWPLUG_INT64 = 7,
  GLOWPLUG_STRING = 8, /* each element is a glowplug_string */
  GLOWPLUG_BOOL = 9,   /* a byte, 0 or 1 */
  GLOWPLUG_FLOAT16 = 10,
  GLOWPLUG_FLOAT64 = 11,
  GLOWPLUG_UINT32 = 12,
  GLOWPLUG_UINT64 = 13,
  GLOWPLUG_BFLOAT16 = 16
};

enum glowplug_memory { GLOWPLUG_HOST = 0, GLOWPLUG_DEVICE = 1 /* the session's GPU */ };

typedef struct glowplug_string {
  const char* data;
  size_t size;
} glowplug_string;

typedef struct glowplug_option {
  const char* key;
  const char* value;
} glowplug_option;

/* An input or output as the model declares it. */
typedef struct glowplug_port {
  const char* name;
  const char* type;              /* "tensor(float)" */
  int32_t dtype;                 /* 0 if it is not declared */
  int32_t rank;                  /* -1 if it is not declared */
  const int64_t* shape;          /* -1 where the size is free */
  const char* const* axis_names; /* "" where an axis has none */
} glowplug_port;

/* A dense row-major array, aligned to its element. */
typedef struct glowplug_tensor {
  const char* name;
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;
  const void* data;
  int32_t memory;
} glowplug_tensor;

/* A wanted output. Glowplug allocates it if `buffer` is NULL. Otherwise it must fit into `capacity` bytes there. */
typedef struct glowplug_output {
  const char* name;
  void* buffer;
  size_t capacity;
  int32_t memory;
} glowplug_output;

typedef struct glowplug_call {
  const glowplug_tensor* inputs;
  size_t input_count;
  const glowplug_output* outputs; /* with none, all come back in host memory */
  size_t output_count;
  /* Optional. It is asked before each segment and each turn of a loop, and ends the call by giving other than 0. */
  int (*should_stop)(void* context);
  void* context;
} glowplug_call;

const char* glowplug_version(void);
/* Logs to stderr from this level up: 0 verbose, 1 info, 2 warning (the default), 3 error, 4 fatal. */
glowplug_error* glowplug_set_log_level(int32_t level);

int32_t glowplug_error_get_code(const glowplug_error* error);
const char* glowplug_error_get_message(const glowplug_error* error);
void glowplug_error_free(glowplug_error* error);

glowplug_error* glowplug_session_from_file(const char* path, const glowplug_option* options, size_t option_count,
                                           glowplug_session** session);
/* Copies the bytes. */
glowplug_error* glowplug_session_from_bytes(const void* model, size_t size, const glowplug_option* options,
                                            size_t option_count, glowplug_session** session);
void glowplug_session_free(glowplug_session* session);

/* What these four give lives as long as the session. */
const glowplug_port* glowplug_session_inputs(const glowplug_session* session, size_t* count);
const glowplug_port* glowplug_session_outputs(const glowplug_session* session, size_t* count);
const char* glowplug_session_device_name(const glowplug_session* session);
/* The model's metadata_props entry, or NULL. */
const char* glowplug_session_metadata(const glowplug_session* session, const char* key);
int glowplug_session_is_on_gpu(const glowplug_session* session);

/* Inputs must be complete when it is called, and outputs are when it returns. */
glowplug_error* glowplug_session_run(const glowplug_session* session, const glowplug_call* call,
                                     glowplug_result** result);

/* The outputs, in the order asked for. They live as long as the result, which may outlive its session. */
const glowplug_tensor* glowplug_result_tensors(const glowplug_result* result, size_t* count);
void glowplug_result_free(glowplug_result* result);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
