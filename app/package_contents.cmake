# Run by CPack on the installed files, just before it packs them.
set(root "${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}")
set(doc "${root}/share/doc/tpu-config")

# The notices of the code that is compiled in, as the build machine's Debian packages give them.
# Boost's licence and the GCC runtime's ask for none in a binary.
set(libraries libfmt-dev libtomlplusplus-dev nlohmann-json3-dev)
file(MAKE_DIRECTORY "${doc}/third-party")
if(CPACK_TPU_CONFIG_STATIC)
  list(APPEND libraries libyaml-cpp-dev libc6-dev)
  file(COPY_FILE /usr/share/common-licenses/LGPL-2.1 "${doc}/third-party/LGPL-2.1")
endif()
foreach(library IN LISTS libraries)
  file(COPY_FILE "/usr/share/doc/${library}/copyright" "${doc}/third-party/${library}.txt")
endforeach()
execute_process(COMMAND dpkg-query --show ${libraries} OUTPUT_VARIABLE versions COMMAND_ERROR_IS_FATAL ANY)
file(WRITE "${doc}/third-party/README"
"The binary contains code from these packages, whose notices are beside this file:

${versions}")
if(CPACK_TPU_CONFIG_STATIC)
  file(APPEND "${doc}/third-party/README" "
libc6-dev is the GNU C Library, under the LGPL 2.1; `apt-get source glibc` fetches its source. To link
tpu-config with another version of it, build tpu-config from its source as docs/install.md describes.
")
endif()

if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()

# The rest is Debian's policy. Its zsh does not search site-functions below /usr.
file(RENAME "${root}/share/zsh/site-functions" "${root}/share/zsh/vendor-completions")
file(REMOVE "${doc}/LICENSE")
file(WRITE "${doc}/copyright"
"Copyright 2026 The tpu-config authors

Licensed under the Apache License, Version 2.0: /usr/share/common-licenses/Apache-2.0
The notices of the libraries in the binary are in third-party/.
")
string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE "${doc}/changelog"
"tpu-config (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * Version ${CPACK_PACKAGE_VERSION}. The git history lists its changes.

 -- ${CPACK_PACKAGE_CONTACT}  ${date}
")
execute_process(COMMAND gzip -9n "${doc}/changelog" "${root}/share/man/man1/tpu-config.1"
                COMMAND_ERROR_IS_FATAL ANY)
if(CPACK_TPU_CONFIG_STATIC)
  file(WRITE "${root}/share/lintian/overrides/tpu-config"
"# One package serves every release of Debian and Ubuntu.
tpu-config: statically-linked-binary
")
endif()
