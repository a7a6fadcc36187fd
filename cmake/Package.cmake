# The install rules, the files that find_package(dlops) reads, and CPack.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(dlops_config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/dlops")
configure_package_config_file(cmake/dlopsConfig.cmake.in dlopsConfig.cmake
  INSTALL_DESTINATION "${dlops_config_dir}")
write_basic_package_version_file(dlopsConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS dlops EXPORT dlopsTargets)
install(DIRECTORY include/dlops DESTINATION include)
install(EXPORT dlopsTargets NAMESPACE dlops:: DESTINATION "${dlops_config_dir}")
install(FILES "${PROJECT_BINARY_DIR}/dlopsConfig.cmake"
              "${PROJECT_BINARY_DIR}/dlopsConfigVersion.cmake" DESTINATION "${dlops_config_dir}")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/dlops")

# A build has one CPack configuration, and it is the top project's.
if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_CONTACT "The dlops developers")
  set(CPACK_PACKAGE_VENDOR dlops)
  set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/\\.git/" "^${PROJECT_SOURCE_DIR}/build[^/]*/" "_cache/" "/__pycache__/")
  set(CPACK_VERBATIM_VARIABLES ON)
  include(CPack)
endif()
