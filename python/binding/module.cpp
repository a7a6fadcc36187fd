// dlops._core. python/dlops/_core.pyi has its types.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "binding/ops.hpp"
#include "dlops/dlops.hpp"

namespace dlops::python {

namespace {

/// The classes are in Python, where they can derive from the built-in exceptions too.
void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](const char* type, const Error& error, auto... details) {
    const nb::object kind = nb::module_::import_("dlops._errors").attr(type);
    PyErr_SetObject(kind.ptr(), kind(error.what(), details...).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const IndexError& error) {
    raise("BadIndexError", error, error.position(), error.value(), error.limit());
  } catch (const InvalidArgument& error) {
    raise("InvalidArgumentError", error);
  } catch (const Unsupported& error) {
    raise("UnsupportedError", error);
  } catch (const OutOfMemory& error) {
    raise("OutOfMemoryError", error);
  } catch (const VerificationError& error) {
    raise("VerificationError", error);
  } catch (const DeviceError& error) {
    raise("DeviceError", error);
  }
}

void bind_settings(nb::module_& module) {
  module.def("version", &version)
      .def("numerics_version", &numerics_version, "Equal versions give equal Safe results.")
      .def("set_policy", [](std::string_view name) { set_policy(parse_policy(name)); })
      .def("process_policy", [] { return to_string(current_policy()); })
      .def("set_math", [](std::string_view name) { set_math(parse_math(name)); })
      .def("process_math", [] { return to_string(current_math()); })
      .def("set_verification", &set_verification)
      .def("save_tuning", &save_tuning)
      .def("load_tuning", &load_tuning)
      .def("clear_tuning", &clear_tuning);
}

void bind_options(nb::module_& module) {
  nb::enum_<Activation>(module, "Activation")
      .value("relu", Activation::relu)
      .value("gelu", Activation::gelu)
      .value("gelu_tanh", Activation::gelu_tanh)
      .value("tanh", Activation::tanh)
      .value("sigmoid", Activation::sigmoid);
  nb::enum_<BagMode>(module, "BagMode")
      .value("sum", BagMode::sum)
      .value("mean", BagMode::mean)
      .value("max", BagMode::max);
  nb::enum_<Norm>(module, "Norm")
      .value("l2", Norm::l2)
      .value("l1", Norm::l1)
      .value("max", Norm::max);
  nb::enum_<Reduction>(module, "Reduction")
      .value("none", Reduction::none)
      .value("sum", Reduction::sum)
      .value("mean", Reduction::mean);
}

/// The arguments of dlops.DeviceHealth.
nb::dict health_of(std::optional<int> gpu) {
  const DeviceHealth health = device_health(gpu ? device_at(*gpu) : best_device());
  const auto counts = [](const ErrorCounts& errors) {
    return nb::make_tuple(errors.corrected, errors.uncorrected);
  };
  nb::dict fields;
  fields["ecc_enabled"] = health.ecc_enabled;
  fields["ecc_enabled_after_reboot"] = health.ecc_enabled_after_reboot;
  fields["since_driver_load"] = counts(health.since_driver_load);
  fields["lifetime"] = counts(health.lifetime);
  if (const auto& rows = health.remapped_rows) {
    fields["remapped_rows"] =
        nb::make_tuple(rows->corrected, rows->uncorrected, rows->pending, rows->failed);
  }
  fields["notes"] = health.notes;
  return fields;
}

/// The arguments of dlops.Explanation, for an op that has run.
nb::dict fields_of(const Explanation& explanation) {
  const KernelInfo& chosen = explanation.chosen.value();
  nb::dict passed_over;
  for (const auto& [kernel, reason] : explanation.passed_over) passed_over[kernel.c_str()] = reason;
  nb::dict fields;
  fields["op"] = explanation.op;
  fields["device"] = to_string(explanation.device);
  fields["policy"] = to_string(explanation.policy);
  fields["kernel"] = chosen.name;
  fields["guarantee"] = to_string(chosen.guarantee);
  fields["math"] = to_string(chosen.math);
  fields["plan"] = explanation.plan;
  fields["passed_over"] = passed_over;
  fields["text"] = to_string(explanation);
  return fields;
}

void bind_host(nb::module_& module) {
  nb::class_<Host>(module, "Host")
      .def("run", &run_op)
      .def("prefer_huge_pages", &Host::prefer_huge_pages)
      .def("explain",
           [](const Host& host, std::string_view op, std::string_view scope,
              const nb::dict& fields) { return fields_of(explain_op(host, op, scope, fields)); })
      .def(
          "check", [](const Host& host, int gpu) { host.framework().check(device_at(gpu)); },
          nb::call_guard<nb::gil_scoped_release>());
  // Never destroyed, since the framework's streams may be gone by then.
  module.def(
      "attach",
      [](nb::handle tensor_type, nb::callable allocate, nb::callable threads) {
        return new Host(tensor_type, std::move(allocate), std::move(threads));
      },
      nb::rv_policy::reference);
}

}  // namespace

}  // namespace dlops::python

NB_MODULE(_core, module) {
  nanobind::set_leak_warnings(false);  // the Host is left on purpose
  nanobind::register_exception_translator(dlops::python::translate_error);
  dlops::python::bind_settings(module);
  dlops::python::bind_options(module);
  dlops::python::bind_host(module);
  module.def("device_health", &dlops::python::health_of, nanobind::arg("gpu").none());
}
