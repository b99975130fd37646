// Stages alternate between the host and the device, with explicit copies and a buffer that stays there.
#include "Halide.h"
#include "check.h"

using namespace Halide;
using namespace Halide::Internal;

int main() {
  const Target target = get_jit_target_from_environment();
  if (!host_supports_target_device(target)) {
    return 1;
  }
  ImageParam input(Int(32), 2);
  Var x, y, xi, yi;
  Func first, second, third;
  first(x, y) = input(x, y) + 1;
  second(x, y) = first(x, y) * 2;
  third(x, y) = second(x, y) - x;
  first.compute_root();
  second.compute_root();
  Buffer<int> ping = noise_image<int>({12, 10}), pong(12, 10);
  bool good = true;
  if (target.has_gpu_feature()) {
    first.gpu_tile(x, y, xi, yi, 4, 4);
    first.in().copy_to_host().compute_root();
    second.in().copy_to_device().compute_root();
    third.gpu_tile(x, y, xi, yi, 4, 4);
    ping.copy_to_device(target);
    const DeviceAPI api = get_default_device_api_for_target(target);
    good &= holds("the input is on the device",
                  ping.raw_buffer()->device_interface == get_device_interface_for_device_api(api, target));
  }

  input.set(ping);
  third.realize(pong, target);
  good &= holds("the result stays where it is made", pong.device_dirty() == target.has_gpu_feature());
  input.set(pong);
  third.realize(ping, target);
  ping.copy_to_host();
  good &= matches<int>("twice", ping, [](int i, int j) { return ((noise(i, j) + 1) * 2 - i + 1) * 2 - i; });

  ping.device_free();
  pong.device_free();
  JITSharedRuntime::release_all();
  return good ? 0 : 1;
}
