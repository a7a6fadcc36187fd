#pragma once

#include <string_view>

#include "binding/host.hpp"

namespace dlops::python {

// `op` is the name of an op's struct, and `fields` has its fields. `scope` is "policy,math", where
// an empty name stands for the process's setting.

void run_op(const Host& host, std::string_view op, std::string_view scope, const nb::dict& fields);
Explanation explain_op(const Host& host, std::string_view op, std::string_view scope,
                       const nb::dict& fields);

}  // namespace dlops::python
