// The names of the error codes that the simulator returns.
#include <cuda.h>

namespace {

struct ErrorRow {
  CUresult code;
  const char *name, *description;
};

#define ERROR_ROW(code, description) {code, #code, description}
constexpr ErrorRow errors[] = {
    ERROR_ROW(CUDA_SUCCESS, "no error"),
    ERROR_ROW(CUDA_ERROR_INVALID_VALUE, "invalid argument"),
    ERROR_ROW(CUDA_ERROR_OUT_OF_MEMORY, "out of memory"),
    ERROR_ROW(CUDA_ERROR_NOT_INITIALIZED, "initialization error"),
    ERROR_ROW(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR_ROW(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"),
    ERROR_ROW(CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid"),
    ERROR_ROW(CUDA_ERROR_INVALID_CONTEXT, "invalid device context"),
    ERROR_ROW(CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image can run on the device"),
    ERROR_ROW(CUDA_ERROR_INVALID_PTX, "a PTX compilation failed"),
    ERROR_ROW(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "the PTX version is too new"),
    ERROR_ROW(CUDA_ERROR_FILE_NOT_FOUND, "file not found"),
    ERROR_ROW(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"),
    ERROR_ROW(CUDA_ERROR_ILLEGAL_STATE, "not possible in the present state"),
    ERROR_ROW(CUDA_ERROR_NOT_FOUND, "named symbol not found"),
    ERROR_ROW(CUDA_ERROR_NOT_READY, "device not ready"),
    ERROR_ROW(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR_ROW(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch"),
    ERROR_ROW(CUDA_ERROR_CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR_ROW(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "the memory is already registered"),
    ERROR_ROW(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
    ERROR_ROW(CUDA_ERROR_ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
    ERROR_ROW(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    ERROR_ROW(CUDA_ERROR_INVALID_ADDRESS_SPACE, "the address is in the wrong state space"),
    ERROR_ROW(CUDA_ERROR_LAUNCH_FAILED, "the launch failed"),
    ERROR_ROW(CUDA_ERROR_NOT_SUPPORTED, "operation not supported"),
    ERROR_ROW(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "not permitted while a stream is capturing"),
    ERROR_ROW(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture"),
    ERROR_ROW(CUDA_ERROR_STREAM_CAPTURE_MERGE, "two captures would be merged"),
    ERROR_ROW(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
    ERROR_ROW(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "the capture has unjoined work"),
    ERROR_ROW(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a capture depends on uncaptured work"),
    ERROR_ROW(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the default stream would depend on a capture"),
    ERROR_ROW(CUDA_ERROR_CAPTURED_EVENT, "the event was recorded during a capture"),
    ERROR_ROW(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
    ERROR_ROW(CUDA_ERROR_UNKNOWN, "unknown error"),
};

CUresult look_up(CUresult code, const char *ErrorRow::*field, const char **result) {
  if (!result) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *result = nullptr;
  for (const ErrorRow &row : errors) {
    *result = row.code == code ? row.*field : *result;
  }
  return *result ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

} // namespace

CUresult cuGetErrorName(CUresult code, const char **name) {
  return look_up(code, &ErrorRow::name, name);
}

CUresult cuGetErrorString(CUresult code, const char **description) {
  return look_up(code, &ErrorRow::description, description);
}
