# The extension, and the folder `dlops` of a wheel. pip configures this through pyproject.toml.
dlops_require(Python python3-dev 3.10 COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS)
dlops_join(_core binding.cpp binding/host.cpp binding/module.cpp binding/ops.cpp)
target_include_directories(_core PRIVATE .)
target_link_libraries(_core PRIVATE dlops::dlops)
dlops_compile_options(_core)

# A wheel holds no links, so the library has one name. It finds its dependencies beside itself.
set_property(TARGET dlops PROPERTY VERSION)
set_property(TARGET dlops PROPERTY SOVERSION)
get_property(vendor_folders TARGET dlops PROPERTY INSTALL_RPATH)
set_property(TARGET dlops PROPERTY INSTALL_RPATH "$ORIGIN" ${vendor_folders})
set_property(TARGET _core PROPERTY INSTALL_RPATH "$ORIGIN/lib")
# So that another libdlops on LD_LIBRARY_PATH does not come first.
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)
install(TARGETS _core LIBRARY DESTINATION dlops COMPONENT python)
install(TARGETS dlops LIBRARY DESTINATION dlops/lib COMPONENT python)
install(CODE "set(library \"$<TARGET_FILE:dlops>\")" COMPONENT python)
install(SCRIPT bundle.cmake COMPONENT python)
