/* Uses the runtime from C, and shows that it finds the simulator beside itself. */
#include <sylvite/runtime/abi.h>

#include <stdio.h>

int main(void) {
  sylvite_device_info_t device;
  if (sylvite_get_device_info(NULL, &device) != sylvite_error_code_success) {
    return 1;
  }
  printf("The device is %s\n", device.name);
  return device.is_simulated ? 0 : 1;
}
