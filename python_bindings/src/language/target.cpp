// The machine to compile for, and the one that pipelines run on.
#include "arrays/launch.h"
#include "bindings.h"
#include "sylvite/target_queries.h"

namespace sylvite::python {
namespace {

void bind_runtime(nb::module_ &module) {
  using Info = sylvite_device_info_t;
  nb::class_<Info>(module, "DeviceInfo", "A GPU, or the simulator.")
      .def_prop_ro(
          "name", [](const Info &self) { return std::string(self.name); }, "Its model.")
      .def_prop_ro(
          "is_simulated", [](const Info &self) { return self.is_simulated != 0; }, "Whether it is the simulator.")
      .def_ro("compute_capability", &Info::compute_capability, "Such as 90, on an H100.")
      .def_ro("sm_count", &Info::sm_count, "How many multiprocessors it has.")
      .def_ro("max_shared_bytes_per_block", &Info::max_shared_bytes_per_block, "The most that a schedule may use.");
  add_function(
      module, "get_device_info", "The GPU that this thread now uses. Raises RuntimeError if there is none.", [] {
        Info info{};
        call_runtime(on_host, [&](const sylvite_context_t *quiet) { return sylvite_get_device_info(quiet, &info); });
        return info;
      });
  add_function(module, "release_unused_device_allocations", "Frees the pooled temporaries of that GPU.", [] {
    call_runtime(on_host,
                 [](const sylvite_context_t *quiet) { return sylvite_release_unused_device_allocations(quiet); });
  });
  add_function(
      module, "set_num_threads", "Sets how many threads run parallel loops, and returns the previous count.",
      [](uint16_t count) { return sylvite_set_num_threads(count); }, "count"_a, WithoutGil());
  add_function(module, "get_num_threads", "How many threads run parallel loops.", sylvite_get_num_threads);
  add_function(module, "memoization_cache_set_size",
               "Limits the bytes that memoized Funcs keep. 0 restores the default.", sylvite_memoization_cache_set_size,
               "bytes"_a);
  add_function(module, "memoization_cache_evict", "Forgets the results that were stored with this eviction key.",
               sylvite_memoization_cache_evict, "eviction_key"_a);
}

} // namespace

void bind_target(nb::module_ &module) {
  using Features = const std::vector<Target::Feature> &;
  nb::class_<Target> type(module, "Target",
                          "The machine to compile for, such as Target('host-cuda'). Wherever one is taken, its text "
                          "serves too, and None means the environment's.");
  type.def(nb::init<>()).def(nb::init<const Target &>(), "text"_a);
  type.def(nb::init<Target::OS, Target::Arch, int, Features>(), "os"_a, "arch"_a, "bits"_a, "features"_a = nb::tuple());
  type.def_rw("os", &Target::os, "The operating system.").def_rw("arch", &Target::arch, "The instruction set.");
  type.def_rw("bits", &Target::bits, "The width of an address.");
  type.def_rw("processor_tune", &Target::processor_tune, "It changes nothing here.");
  type.def(nb::init<Target::OS, Target::Arch, int, Target::Processor, Features>(), "os"_a, "arch"_a, "bits"_a,
           "processor_tune"_a, "features"_a = nb::tuple());
  type.def("__repr__", &Target::to_string);
  type.def("__eq__", [](const Target &self, nb::handle other) {
    return instance<Target>(other) && *instance<Target>(other) == self;
  });
  type.attr("__hash__") = nb::none();
  add_function(type, "validate_target_string", "Whether this text is a target.", Target::validate_target_string,
               "text"_a);
  add_method(type, "to_string", "Its text.", &Target::to_string);
  add_method(type, "has_unknowns", "Whether it lacks an operating system or architecture.", &Target::has_unknowns);
  add_method(type, "has_feature", "Whether it has this feature.", &Target::has_feature, "feature"_a);
  add_method(type, "features_any_of", "Whether it has any of these.", &Target::features_any_of, "features"_a);
  add_method(type, "features_all_of", "Whether it has all of these.", &Target::features_all_of, "features"_a);
  add_method(type, "set_feature", "Adds or removes a feature.", &Target::set_feature, "feature"_a, "value"_a = true);
  add_method(type, "set_features", "Adds or removes several.", &Target::set_features, "features"_a, "value"_a = true);
  add_method(type, "with_feature", "A copy with this feature.", &Target::with_feature, "feature"_a);
  add_method(type, "without_feature", "A copy without this feature.", &Target::without_feature, "feature"_a);
  add_method(type, "has_gpu_feature", "Whether it names a GPU.", &Target::has_gpu_feature);
  add_method(type, "supported", "Whether Sylvite can compile for it.", &Target::supported);
  add_method(type, "supports_type", "Whether it computes with this type.", &Target::supports_type, "type"_a,
             "device"_a = DeviceAPI::None);
  add_method(type, "supports_device_api", "Whether it can run loops there.", &Target::supports_device_api, "device"_a);
  add_method(type, "get_required_device_api", "The kind of GPU that it names.", &Target::get_required_device_api);
  add_method(
      type, "natural_vector_size", "How many values of a type fill one of the host's vector registers.",
      [](const Target &self, Type element) { return self.natural_vector_size(element); }, "type"_a);
  add_method(type, "has_large_buffers", "Whether buffers may exceed 2 GB.", &Target::has_large_buffers);
  add_method(type, "maximum_buffer_size", "In bytes.", &Target::maximum_buffer_size);
  add_method(type, "get_cuda_capability_lower_bound", "The lowest capability named; 75 if none is; -1 without CUDA.",
             &Target::get_cuda_capability_lower_bound);

  add_function(module, "get_host_target", "This machine's CPU.", get_host_target);
  add_function(module, "get_target_from_environment", "For ahead-of-time code: SYLVITE_TARGET, else the host.",
               get_target_from_environment);
  add_function(module, "get_jit_target_from_environment", "For code that runs now: SYLVITE_JIT_TARGET, else the host.",
               get_jit_target_from_environment);
  add_function(module, "target_arch_is", "An Expr: whether the pipeline is compiled for this instruction set.",
               target_arch_is, "arch"_a);
  add_function(module, "target_os_is", "An Expr: whether it is compiled for this operating system.", target_os_is,
               "os"_a);
  add_function(module, "target_has_feature", "An Expr: whether its target has this feature.", target_has_feature,
               "feature"_a);
  add_function(module, "target_bits", "An Expr: the width of its target's addresses.", target_bits);
  add_function(
      module, "target_natural_vector_size", "An Expr: its target's natural_vector_size.",
      +[](Type element) { return target_natural_vector_size(element); }, "type"_a);
  bind_runtime(module);
}

} // namespace sylvite::python
