# What `cpack` makes: a .deb, a tarball, and of a static binary also a wheel.
set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "tpu-config maintainers <maintainers@tpu-config.invalid>"
    CACHE STRING "The Maintainer field of the .deb")
set(CPACK_PACKAGE_DESCRIPTION
"Runs commands, scripts and built-in recipes on the workers of a Google Cloud
TPU pod, or on any machines that ssh reaches, and reports each worker's own
outcome. A TPU is reached through gcloud, which is installed separately.")
string(TOLOWER "${PROJECT_NAME}-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}"
       CPACK_PACKAGE_FILE_NAME)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_DIR}/package_contents.cmake")
set(CPACK_TPU_CONFIG_STATIC ${TPU_CONFIG_STATIC})

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "openssh-client, rsync")
# git lists the files of an uploaded checkout. gcloud is in Google's repository, and --hosts does without it.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS git)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, google-cloud-cli")
if(NOT TPU_CONFIG_STATIC)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()

if(TPU_CONFIG_STATIC)
  list(APPEND CPACK_GENERATOR External)
  set(CPACK_EXTERNAL_ENABLE_STAGING ON)
  set(CPACK_EXTERNAL_PACKAGE_SCRIPT "${CMAKE_CURRENT_LIST_DIR}/wheel/build.cmake")
endif()

include(CPack)
