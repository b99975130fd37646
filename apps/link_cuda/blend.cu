// The hand-written device code that the pipelines call.

__constant__ float blend_weight = 0.5f;
__device__ unsigned blend_calls;

extern "C" __device__ float blend(float a, float b) {
  atomicAdd(&blend_calls, 1);
  return a + blend_weight * (b - a);
}
