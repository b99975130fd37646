// Programs and generated objects that are already built rely on all of this, so none of it may change.
#include "runtime/call/ahead_of_time.h"
#include "runtime/harness.h"
#include "runtime/linkage.h"
#include "sylvite/runtime/generated.h"

#include <sstream>

namespace sylvite::test {
namespace {

static_assert(offsetof(sylvite_context_t, custom_trace) == 48 && offsetof(sylvite_device_info_t, is_simulated) == 140);
static_assert(sizeof(sylvite_filter_argument_t) == 24 && offsetof(sylvite_filter_metadata_t, name) == 24);
static_assert(offsetof(sylvite_trace_event_t, dimensions) == 48 && sizeof(Buffer<>) == 120);
static_assert(sizeof(sylvite_rt_call) == 512 && sizeof(sylvite_rt_argument) == 24 && sizeof(sylvite_rt_module) == 40);
static_assert(sizeof(sylvite_rt_ptx) == 16 && sizeof(sylvite_rt_kernel) == 16 && sizeof(sylvite_rt_tensor_tile) == 40);
static_assert(sizeof(sylvite_rt_linkage) == 56 && sizeof(sylvite_rt_link_input) == 32 && sizeof(sylvite_rt_slot) == 40);
static_assert(sizeof(sylvite_rt_table) == 32 && sizeof(sylvite_rt_table_use) == 32);
static_assert(sizeof(sylvite_rt_target) == 24 && sizeof(sylvite_rt_embedded) == 40);

TEST(FrozenAbi, NoFunctionGoesAway) {
  std::istringstream names(R"(
    buffer_get_flag buffer_set_flag set_error_handler set_custom_print set_custom_malloc set_custom_free
    set_custom_trace error print malloc free last_error set_num_threads get_num_threads cuda_device_interface
    device_malloc device_free copy_to_device copy_to_host device_sync device_wrap_native device_detach_native
    release_unused_device_allocations get_device_info set_stream_handler init_context find_variable read_variable
    write_variable write_profile
    rt_begin rt_end rt_fail rt_print rt_trace rt_finish_extern_stage rt_check_buffers rt_check_overlap rt_host_address
    rt_device_address rt_host_malloc rt_host_free rt_device_malloc rt_device_free rt_buffer_malloc rt_buffer_free
    rt_parallel_for rt_load_module rt_launch rt_sm_count rt_encode_tensor_map rt_table_address rt_lock_tables
    rt_unlock_tables rt_choose_target rt_embedded_buffer)");
  for (std::string name; names >> name;) {
    EXPECT_NE(dlsym(RTLD_DEFAULT, ("sylvite_" + name).c_str()), nullptr) << name;
  }
}

TEST(FrozenAbi, AContextThatThisRuntimeCannotHonourIsRefused) {
  constexpr int misuse = sylvite_error_code_generic_error;
  TestModule module;
  Buffer<int> buffer = ramp(4);
  sylvite_context_t newer = quiet_context(), half = quiet_context();
  newer.reserved[std::size(newer.reserved) - 1] = &newer;
  half.custom_free = [](void *, void *) {};
  EXPECT_TRUE(failed_with(add(module, buffer, buffer, 1, &newer), misuse, "newer Sylvite runtime"));
  EXPECT_TRUE(failed_with(buffer.copy_to_device(nullptr, &newer), misuse, "Zero the context"));
  EXPECT_TRUE(failed_with(add(module, buffer, buffer, 1, &half), misuse, "Set both or neither"));
  EXPECT_TRUE(is_ramp(buffer, 0));
  const sylvite_context_t quiet = quiet_context();
  EXPECT_TRUE(failed_with(sylvite_get_device_info(&quiet, nullptr), misuse, "is null"));
}

TEST(FrozenAbi, ATraceHandlerCanPassEventsToThePreviousOne) {
  const sylvite_trace_t previous = sylvite_set_custom_trace(nullptr);
  ASSERT_NE(previous, nullptr);
  sylvite_trace_event_t event{};
  event.func = "f";
  event.event = sylvite_trace_produce;
  testing::internal::CaptureStdout();
  previous(nullptr, &event);
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "Produce f.0()\n");
}

} // namespace
} // namespace sylvite::test
